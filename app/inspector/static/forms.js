// Buttons, fields, forms and dialogs.

import { go, linkWith } from "./address.js";
import { h } from "./dom.js";
import { hasDraftOnScreen } from "./drafts.js";
import { t } from "./i18n.js";
import { announce, problem } from "./widgets.js";

let shownAddress = null;

/** Called when a view is drawn. From a change of address until then, the old view's controls do nothing. */
export const markShown = () => (shownAddress = location.hash);

/** Runs `work` once at a time. Its error is shown beside `control`, and what was typed stays. */
async function attempt(control, work) {
  if (control.ariaDisabled === "true" || location.hash !== shownAddress) return;
  control.ariaDisabled = "true";
  control.shownProblem?.remove();
  try {
    await work();
  } catch (error) {
    if (error.name === "AbortError") return;
    control.shownProblem = problem(error);
    if (control.isConnected) control.after(control.shownProblem);
    else document.querySelector("#outcome").replaceChildren(control.shownProblem);
  } finally {
    control.ariaDisabled = null;
  }
}

export function action(label, work, kind = "small") {
  const button = h(`button.${kind}`, { type: "button", onclick: () => attempt(button, work) }, label);
  return button;
}

/** An input with its label. `rows` makes it a textarea, and `options`, which maps values to labels, a select. */
export function field(label, name, value, { size, options, rows, ...attributes } = {}) {
  const choice = ([key, text]) => Object.assign(h("option", text), { value: key });
  const control = options
    ? h("select", { name }, Object.entries(options).map(choice))
    : h(rows ? "textarea" : "input", { name, rows, autocomplete: "off", ...attributes });
  if (value || !options) control.value = value ?? "";
  return h(size ? `label.field.${size}` : "label.field", label, control);
}

/** A field that chooses the user or conversation. It applies when it loses focus, so it matches the data shown. */
export function scopeField(label, name, value, attributes, apply = (typed) => go(linkWith({ [name]: typed }))) {
  function onchange(event) {
    if (hasDraftOnScreen()) {
      announce(t("What you typed was not saved. It is kept where you typed it: go back to see it."), { tone: "warn" });
    }
    apply(event.target.value.trim());
  }
  // Choosing one of the field's suggestions applies it at once.
  const oninput = (event) => event.inputType === "insertReplacementText" && onchange(event);
  return field(label, name, value, { ...attributes, onchange, oninput });
}

export function form(label, fields, submit, draft) {
  const button = h("button.primary", { name: "submit" }, label);
  const onsubmit = (event) => {
    event.preventDefault();
    attempt(button, () => submit(Object.fromEntries(new FormData(event.target))));
  };
  const element = h("form.fields", { onsubmit }, fields, button);
  draft?.attach(element);
  return element;
}

/** A form whose values become the address. */
export const queryForm = (label, ...fields) => form(label, fields, (values) => go(linkWith(values)));

/** Resolves to the form's values, or to null if it is cancelled. */
export function dialog(title, text, label, fields = [], check = () => {}) {
  return new Promise((resolve) => {
    let answer = null;
    const body = form(label, fields, (values) => {
      check(values);
      answer = values;
      box.close();
    });
    const cancel = { type: "button", autofocus: !fields.length, onclick: () => box.close() };
    body.append(h("button", cancel, t("Cancel")));
    const onclose = () => {
      box.remove();
      resolve(answer);
    };
    const box = h("dialog", { "aria-label": title, onclose }, h("div.stack", h("h2", title), h("p.text", text), body));
    document.body.append(box);
    box.showModal();
  });
}
