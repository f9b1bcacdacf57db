// The frame around the views: navigation, the choice of user, and the key.

import { current, go, link, linkTo } from "./address.js";
import { forgetKey, get, hasKey, leaveView, onMissingKey } from "./api.js";
import { fill, h } from "./dom.js";
import { language, switchLanguage, t } from "./i18n.js";
import context from "./views/context.js";
import data from "./views/data.js";
import history from "./views/history.js";
import memory from "./views/memory.js";
import notes from "./views/notes.js";
import recall from "./views/recall.js";
import search from "./views/search.js";
import welcome from "./views/welcome.js";
import { dialog, empty, field, load, suggestions } from "./widgets.js";

const VIEWS = new Map([
  ["recall", [t("Recall"), recall]],
  ["history", [t("History"), history]],
  ["search", [t("Search"), search]],
  ["context", [t("Context"), context]],
  ["memory", [t("Working memory"), memory]],
  ["notes", [t("Notes"), notes]],
  ["data", [t("Data"), data]],
]);
const main = document.querySelector("main");
let shownView = null;
let asking = null;

function header({ view, user }) {
  const onsubmit = (event) => {
    event.preventDefault();
    go(link({ view, user: input.value.trim() }));
  };
  const oninput = (event) => event.inputType === "insertReplacementText" && onsubmit(event);
  const input = h("input", { name: "user", value: user, list: "users", autocomplete: "off", oninput });
  const tabs = [...VIEWS].map(([name, [title]]) =>
    h("a", { href: linkTo(name), "aria-current": name === view && "page" }, title),
  );
  const signOut = () => {
    forgetKey();
    location.reload();
  };
  return [
    h(
      "a.brand",
      { href: linkTo("recall") },
      h("img", { src: "inspector/icon.svg", alt: "", width: 26, height: 26 }),
      "Quoth",
    ),
    h("nav", { "aria-label": t("Views") }, tabs),
    h(
      "form.row",
      { onsubmit },
      h("label.row.muted", t("User"), input),
      user && suggestions("users", "v1/users", "user_id"),
      h("button.small", { type: "button", onclick: switchLanguage }, language === "en" ? "中文" : "English"),
      hasKey() && h("button.small", { type: "button", onclick: signOut }, t("Forget key")),
      h("a.muted", { href: "docs" }, "API"),
    ),
  ];
}

async function content(state) {
  if (!state.user) {
    const [first] = (await get("v1/users", { page_size: 1 })).items;
    return first ? location.replace(link({ ...state, user: first.user_id })) : welcome();
  }
  return VIEWS.get(state.view)?.[1](state) ?? empty(t("There is no such view."));
}

/** A view is built anew for each address, so the keyboard's place is carried over by name. */
async function render() {
  const state = current();
  const focused = state.view === shownView && main.contains(document.activeElement) && document.activeElement.name;
  leaveView();
  document.title = `${VIEWS.get(state.view)?.[0] ?? ""} · Quoth`;
  fill(document.querySelector("header"), header(state));
  fill(
    main,
    load(() => content(state)),
  );
  await new Promise((resolve) => setTimeout(resolve));
  const target = focused ? main.querySelector(`[name="${CSS.escape(focused)}"]`) : main.querySelector("[autofocus]");
  if (target || shownView) (target ?? main).focus({ preventScroll: true });
  shownView = state.view;
}

onMissingKey((wasRefused) => {
  const text = wasRefused
    ? t("That key was refused.")
    : t("This service needs an API key. It is kept only in this tab.");
  const key = field(t("API key"), "key", "", { type: "password", size: "whole", required: true });
  asking ??= dialog(t("API key"), text, t("Continue"), [key]).finally(() => (asking = null));
  return asking.then((values) => values?.key.trim());
});
document.documentElement.lang = language;
addEventListener("hashchange", render);
render();
