// The frame around the views: navigation, the choice of user, and the key.

import { current, go, link, linkTo } from "./address.js";
import { forgetKey, get, hasKey, leaveView, onMissingKey } from "./api.js";
import { fill, h } from "./dom.js";
import { discardDrafts, hasDrafts } from "./drafts.js";
import { dialog, field, markShown, scopeField } from "./forms.js";
import { language, switchLanguage, t } from "./i18n.js";
import { hasRunningImports, showImportsElsewhere } from "./imports.js";
import { suggest } from "./lists.js";
import context from "./views/context.js";
import data from "./views/data.js";
import history from "./views/history.js";
import memory from "./views/memory.js";
import notes from "./views/notes.js";
import playground from "./views/playground.js";
import profile from "./views/profile.js";
import recall from "./views/recall.js";
import search from "./views/search.js";
import { empty, load } from "./widgets.js";

const VIEWS = new Map([
  ["playground", { title: t("Playground"), build: playground }],
  ["recall", { title: t("Recall"), build: recall }],
  ["profile", { title: t("Profile"), build: profile }],
  ["history", { title: t("History"), build: history }],
  ["search", { title: t("Search"), build: search }],
  ["context", { title: t("Context"), build: context }],
  ["memory", { title: t("Working memory"), build: memory }],
  ["notes", { title: t("Notes"), build: notes }],
  ["data", { title: t("Data"), build: data }],
]);
const FIRST_USER = "me";

const main = document.querySelector("main");
const updateHeader = buildHeader();
let shownView = null;
let keyDialog = null;

/**
 * Builds the header once, and returns a function that updates it. Clicking a tab also applies a user id that was being
 * typed, and that click would be lost if the header were then built again.
 */
function buildHeader() {
  function switchUser(user) {
    go(link({ view: current().view, user }));
    // The tabs must link to the new user at once, because one can be clicked before the view is drawn.
    updateHeader(current());
  }
  const userField = scopeField(t("User"), "user", "", { list: "users" }, switchUser);
  const users = h("datalist", { id: "users" });
  const tabs = new Map([...VIEWS].map(([name, { title }]) => [name, h("a", title)]));
  const signOut = h("button.small", { onclick: forgetEverything }, t("Forget key"));
  const otherLanguage = h("button.small", { onclick: switchLanguage }, language === "en" ? "中文" : "English");
  fill(
    document.querySelector("header"),
    h("span.brand", h("img", { src: "inspector/icon.svg", alt: "", width: 26, height: 26 }), "Quoth"),
    h("nav", { "aria-label": t("Views") }, [...tabs.values()]),
    h("div.row", userField, users, otherLanguage, signOut, h("a.muted", { href: "docs" }, "API")),
  );
  return ({ view, user }) => {
    if (userField.control.dataset.applied !== user) userField.control.value = user ?? "";
    userField.control.dataset.applied = user;
    signOut.hidden = !hasKey();
    for (const [name, tab] of tabs)
      Object.assign(tab, { href: linkTo(name), ariaCurrent: name === view ? "page" : null });
    if (user) suggest(users, "v1/users", ({ user_id }) => h("option", { value: user_id }));
  };
}

async function forgetEverything() {
  if (hasDrafts() && !(await dialog(t("Forget key"), t("Text that is not saved will be lost."), t("Continue")))) return;
  discardDrafts();
  forgetKey();
  location.reload();
}

async function content(state) {
  if (!state.user) {
    const [first] = (await get("v1/users", { page_size: 1 })).items;
    return location.replace(link({ ...state, user: first?.user_id ?? FIRST_USER }));
  }
  if (!VIEWS.has(state.view)) return empty(t("There is no such view."));
  const [title, ...rest] = VIEWS.get(state.view).build(state);
  return [title, state.view !== "playground" && unknownUserNotice(state.user), rest];
}

function unknownUserNotice(user) {
  const place = h("div.stack");
  const text = t("Nothing is stored for “{0}”. Check the spelling, or store something to create this user.", user);
  const show = ({ items }) => items[0]?.user_id !== user && fill(place, h("p.notice.warn", text));
  get("v1/users", { prefix: user, page_size: 1 }).then(show, () => {}); // The view's own reads report a failure.
  return place;
}

/** Draws the view of the current address. Its elements are all new, so focus is restored by the control's name. */
async function render() {
  const state = current();
  const focused = state.view === shownView && main.contains(document.activeElement) && document.activeElement.name;
  leaveView();
  document.title = `${VIEWS.get(state.view)?.title ?? ""} · Quoth`;
  updateHeader(state);
  markShown();
  showImportsElsewhere();
  fill(
    main,
    load(() => content(state)),
  );
  await new Promise((resolve) => setTimeout(resolve)); // The view's controls are added in a later task.
  const target = focused ? main.querySelector(`[name="${CSS.escape(focused)}"]`) : main.querySelector("[autofocus]");
  if (target || shownView) (target ?? main).focus({ preventScroll: true });
  shownView = state.view;
}

onMissingKey((wasRefused) => {
  const text = wasRefused
    ? t("That key was refused.")
    : t("This service needs an API key. It is kept only in this tab.");
  const key = field(t("API key"), "key", "", { type: "password", size: "whole", required: true });
  keyDialog ??= dialog(t("API key"), text, t("Continue"), [key]).finally(() => (keyDialog = null));
  return keyDialog.then((values) => values?.key.trim());
});
document.documentElement.lang = language;
addEventListener("hashchange", render);
addEventListener("beforeunload", (event) => (hasDrafts() || hasRunningImports()) && event.preventDefault());
render();
