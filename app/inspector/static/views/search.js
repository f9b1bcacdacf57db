// One query in the three searches side by side, with the reasons for each rank.

import { ask } from "../api.js";
import { h } from "../dom.js";
import { field, queryForm } from "../forms.js";
import { t } from "../i18n.js";
import { label, ROLES, SIGNALS } from "../labels.js";
import { messageItem } from "../messages.js";
import { card, empty, endOfDay, folded, heading, load, timezone, warnings } from "../widgets.js";

const HITS_SHOWN = 10;
const REASONS_SHOWN = 5;
const MAX_TERMS = 50;
const MAX_MARKS = 200;
const COMMON_WORDS = new Set(
  (
    "a about am an and are as at be can did do does for have how i in is it me my of on or should that the to was " +
    "we what when where which who why with you 我 的 了 吗 是 什么 我的 是什 我们 怎么"
  ).split(" "),
);

export default function search(state) {
  const fields = [
    field(t("Query"), "q", state.q, { size: "wide", required: true, autofocus: true }),
    field(t("Role"), "role", state.role, { options: { "": t("Any"), ...ROLES } }),
    field(t("As of"), "as_of", state.as_of, { type: "date", max: "9999-12-31" }),
  ];
  return [
    heading(t("Search"), t("Find messages, and see why they rank as they do. Recall uses the first of these lists.")),
    card("", queryForm(t("Search"), fields)),
    state.q && results(state),
  ];
}

function results({ user, q, role, as_of }) {
  async function hits(route, options) {
    const request = { user_id: user, query_text: q, filter: { role }, as_of: endOfDay(as_of), ...options };
    const found = await ask(`v1/messages/${route}`, request);
    const items = found.items.map((hit, index) =>
      messageItem(hit, { spans: wordSpans(hit.content, q), more: hit.explain && reasons(hit.explain, index === 0) }),
    );
    return [
      warnings(found.warnings ?? []),
      items.length ? h("div.stack.tight", items) : empty(t("Nothing was found.")),
    ];
  }
  const column = (title, route, options) =>
    card(
      title,
      load(() => hits(route, options)),
    );
  return h(
    "div.columns.three",
    column(t("Best overall"), "search", { top_k: HITS_SHOWN, explain: true, timezone: timezone() }),
    column(t("By keywords alone"), "lexical_search", { page_size: HITS_SHOWN }),
    column(t("By meaning alone"), "semantic_search", { top_k: HITS_SHOWN }),
  );
}

/** Finds the query's words in `text`, with any English ending. This only approximates how the server matches. */
function wordSpans(text, query) {
  const uncommon = (terms) => terms.filter((term) => !COMMON_WORDS.has(term)).slice(0, MAX_TERMS);
  // Chinese has no spaces, so each pair of neighbouring characters is a term, and so is a character that stands alone.
  const chinesePairs = [...query.matchAll(/(?=(\p{sc=Han}{2}|(?<!\p{sc=Han})\p{sc=Han}))/gu)].map((match) => match[1]);
  const words = uncommon(query.toLowerCase().match(/(?:(?!\p{sc=Han})[\p{L}\p{N}]){2,}/gu) ?? []);
  const stems = words.map((word) => word.replace(/(?<=.{3})(?:ing|ed|ies|es|e|s|y)$/, ""));
  const stemsWithEndings = stems.map(
    (stem) => `(?<![a-z\\d])${stem}(?:[a-z]?(?:ing|ed)|ies|ied|es|e|s|y)?(?![a-z\\d])`,
  );
  const terms = [...stemsWithEndings, ...uncommon(chinesePairs)];
  if (!terms.length) return [];
  const found = [...text.matchAll(new RegExp(terms.join("|"), "giu"))].slice(0, MAX_MARKS);
  return found.map((match) => [match.index, match.index + match[0].length]);
}

/** The signals' shares of a score, added up by group. */
function reasons(shares, isOpen) {
  const groups = new Map();
  for (const [signal, share] of Object.entries(shares)) {
    const [group] = signal.split(".");
    groups.set(group, (groups.get(group) ?? 0) + share);
  }
  const largest = [...groups].sort((one, other) => Math.abs(other[1]) - Math.abs(one[1])).slice(0, REASONS_SHOWN);
  const row = ([group, share]) => {
    const style = { width: `${(100 * Math.abs(share)) / Math.abs(largest[0][1])}%` };
    const bar = h(share < 0 ? "i.against" : "i", { style });
    return h("div.signal", h("span", label(SIGNALS, group)), bar, h("span", share < 0 ? t("against") : t("for")));
  };
  return Object.assign(folded(t("Why it ranks here"), largest.filter(([, share]) => share).map(row)), { open: isOpen });
}
