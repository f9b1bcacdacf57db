// The pieces that views share.

import { go, linkWith } from "./address.js";
import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { t } from "./i18n.js";

export const heading = (title, lead) => h("div", h("h1", title), h("p.muted", lead));
export const card = (title, ...children) => h("section.card.stack", title && h("h2", title), children);
export const chip = (text, tone) => h(tone ? `span.chip.${tone}` : "span.chip", text);
export const empty = (text) => h("p.empty", text);
export const warnings = (list) => list.map((text) => h("p.notice.warn", text));
export const json = (value) => h("pre", { tabindex: 0 }, JSON.stringify(value, null, 2));
export const folded = (title, ...children) => h("details", h("summary", title), children);
export const problem = (error) => h("p.notice.bad", { role: "alert" }, error.message);

export function facts(pairs) {
  const given = pairs.filter(([, value]) => value || value === 0);
  return h(
    "dl.facts",
    given.map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );
}

export function table(headers, rows) {
  const head = h(
    "tr",
    headers.map((name) => h("th", { scope: "col" }, name)),
  );
  return h(
    "div.scroll",
    h(
      "table",
      head,
      rows.map((cells) =>
        h(
          "tr",
          cells.map((cell) => h("td", cell)),
        ),
      ),
    ),
  );
}

/** Shows that `build` is at work, and then its result or its error. Of several calls, the last wins. */
export function load(build, place = h("div.stack")) {
  const loading = h("p.loading", { role: "status" }, t("Loading…"));
  const show = (content) => loading.parentNode === place && fill(place, content);
  fill(place, loading);
  Promise.resolve()
    .then(build)
    .then(show, (error) => {
      if (error.name !== "AbortError")
        show([problem(error), h("button.small", { onclick: () => load(build, place) }, t("Try again"))]);
    });
  return place;
}

/** Runs `work` once at a time. Its error is shown beside `control`, and what was typed stays. */
async function attempt(control, work) {
  if (control.ariaDisabled === "true") return;
  control.ariaDisabled = "true";
  control.shownProblem?.remove();
  try {
    await work();
  } catch (error) {
    if (error.name !== "AbortError") control.after((control.shownProblem = problem(error)));
  } finally {
    control.ariaDisabled = null;
  }
}

export function action(label, work, kind = "small") {
  const button = h(`button.${kind}`, { type: "button", onclick: () => attempt(button, work) }, label);
  return button;
}

export function field(label, name, value, { size, options, rows, ...attributes } = {}) {
  const choices = options?.map((each) => (Array.isArray(each) ? each : [each, t(each)]));
  const control = choices
    ? h(
        "select",
        { name },
        choices.map(([key, text]) => Object.assign(h("option", text), { value: key })),
      )
    : h(rows ? "textarea" : "input", { name, rows, autocomplete: "off", ...attributes });
  if (value || !choices) control.value = value ?? "";
  return h(size ? `label.field.${size}` : "label.field", label, control);
}

export function form(label, fields, submit) {
  const button = h("button.primary", { name: "submit" }, label);
  const onsubmit = (event) => {
    event.preventDefault();
    attempt(button, () => submit(Object.fromEntries(new FormData(event.target))));
  };
  return h("form.fields", { onsubmit }, fields, button);
}

/** A form whose values become the address. */
export const queryForm = (label, ...fields) => form(label, fields, (values) => go(linkWith(values)));

/** A list that reads one page at a time. */
export function paged(path, query, render, nothing) {
  const list = h("div.stack.tight");
  const more = action(t("Show more"), async () => (await add())?.focus());
  let cursor;
  async function add() {
    const page = await get(path, { ...query, cursor });
    const items = page.items.map(render);
    list.append(...items);
    more.hidden = !(cursor = page.next_cursor);
    return items[0] && Object.assign(items[0], { tabIndex: items[0].href ? 0 : -1 });
  }
  return load(async () => ((await add()) ? [list, more] : empty(nothing)));
}

/** Suggestions for an input whose `list` is `id`. Any other value can still be typed. */
export function suggestions(id, path, key) {
  const list = h("datalist", { id });
  const offer = (page) =>
    fill(
      list,
      page.items.map((item) => h("option", { value: item[key] })),
    );
  get(path, { page_size: 200 }).then(offer, () => {}); // The view's own reads report a failure.
  return list;
}

/** Resolves to the form's values, or to null if it is cancelled. */
export function dialog(title, text, label, fields = [], check = () => {}) {
  return new Promise((resolve) => {
    let answer = null;
    const body = form(label, fields, (values) => {
      check(values);
      answer = values;
      box.close();
    });
    body.append(h("button", { type: "button", onclick: () => box.close() }, t("Cancel")));
    const onclose = () => {
      box.remove();
      resolve(answer);
    };
    const box = h("dialog", { "aria-label": title, onclose }, h("div.stack", h("h2", title), h("p", text), body));
    document.body.append(box);
    box.showModal();
  });
}

/** The end of a day on this browser's clock, for `as_of`. */
export const endOfDay = (date) => (date ? new Date(`${date}T23:59:59.999`).toISOString() : undefined);
export const timezone = () => Intl.DateTimeFormat().resolvedOptions().timeZone;
