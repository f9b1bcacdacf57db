// The pieces that views share.

import { fill, h } from "./dom.js";
import { t } from "./i18n.js";
import { reworded } from "./problems.js";

export const heading = (title, lead) => h("div", h("h1", title), h("p.muted", lead));
export const card = (title, ...children) => h("section.card.stack", title && h("h2", title), children);
export const chip = (text, tone) => h(tone ? `span.chip.${tone}` : "span.chip", text);
export const empty = (text) => h("p.empty", text);
export const warnings = (list) => [...new Set(list.map(reworded))].map((text) => h("p.notice.warn", text));
export const json = (value) => h("pre", { tabindex: 0 }, JSON.stringify(value, null, 2));
export const folded = (title, ...children) => h("details", h("summary", title), children);

export function problem({ message, detail }) {
  return h("div.notice.bad", { role: "alert" }, message, detail && folded(t("What the server said"), detail));
}

export function facts(pairs) {
  const given = pairs.filter(([, value]) => value || value === 0);
  return h(
    "dl.facts",
    given.map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );
}

export function table(headers, rows) {
  const head = h("tr", ...headers.map((name) => h("th", { scope: "col" }, name)));
  const body = rows.map((cells) => h("tr", ...cells.map((cell) => h("td", cell))));
  return h("div.scroll", h("table", head, body));
}

/** Shows that `build` is at work, and then its result or its error. If calls share a `place`, the latest is shown. */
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

/** The end of a day on this browser's clock, for `as_of`. */
export function endOfDay(date) {
  if (!date) return undefined;
  const end = new Date(`${date}T23:59:59.999`);
  if (Number.isNaN(end.getTime())) throw new Error(t("That is not a date. Give the year in four digits."));
  return end.toISOString();
}

export const timezone = () => Intl.DateTimeFormat().resolvedOptions().timeZone;

/** Tells the outcome of an action. It stays through a change of view, until it is closed or another replaces it. */
export function announce(text, { tone = "good", button } = {}) {
  const place = document.querySelector("#outcome");
  const close = h("button.small", { onclick: () => fill(place) }, t("Close"));
  fill(place, h(`div.notice.${tone}.row.spread`, h("span", text), h("span.row", button, close)));
}
