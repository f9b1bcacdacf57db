import { ask } from "../api.js";
import { h } from "../dom.js";
import { t } from "../i18n.js";
import { messageItem } from "../messages.js";
import {
  card,
  chip,
  empty,
  endOfDay,
  field,
  folded,
  heading,
  load,
  queryForm,
  timezone,
  warnings,
} from "../widgets.js";

const HITS = 10;
const SIGNALS = 8;

export default function search(state) {
  const fields = [
    field(t("Query"), "q", state.q, { size: "wide", required: true, autofocus: true }),
    field(t("Role"), "role", state.role, { options: [["", t("Any")], "user", "assistant", "system", "tool"] }),
    field(t("As of"), "as_of", state.as_of, { type: "date" }),
  ];
  return [
    heading(t("Search"), t("The two plain searches, beside the ranking that recall uses.")),
    card("", queryForm(t("Search"), fields)),
    state.q && results(state),
  ];
}

function results({ user, q, role, as_of }) {
  const column = (title, route, options, render) =>
    card(
      title,
      load(async () => {
        const found = await ask(`v1/messages/${route}`, {
          user_id: user,
          query_text: q,
          filter: { role },
          as_of: endOfDay(as_of),
          ...options,
        });
        const items = found.items.map((hit, at) =>
          messageItem(hit, { spans: wordSpans(hit.content, q), ...render(hit, found, at) }),
        );
        return [
          warnings(found.warnings ?? []),
          items.length ? h("div.stack.tight", items) : empty(t("Nothing was found.")),
        ];
      }),
    );
  const badge = (name, score) => chip(`${name} ${score.toFixed(2)}`);
  return h(
    "div.columns.three",
    column(t("Ranked"), "search", { top_k: HITS, explain: true, timezone: timezone() }, (hit, _, at) => ({
      badge: badge(t("score"), hit.score),
      more: Object.assign(signals(hit.explain), { open: at === 0 }),
    })),
    column(t("Lexical"), "lexical_search", { page_size: HITS }, (hit, found, at) => ({
      badge: badge("BM25", found.scores[at].score),
      spans: found.highlights[at].snippets.map((text) => [
        hit.content.indexOf(text),
        hit.content.indexOf(text) + text.length,
      ]),
    })),
    column(t("Semantic"), "semantic_search", { top_k: HITS }, (hit) => ({
      badge: badge(t("cosine"), hit.semantic_score),
    })),
  );
}

/** Where the query's longer words, or its pairs of Chinese characters, occur. A guide for the eye, not the score. */
function wordSpans(text, query) {
  const pairs = [...query.matchAll(/(?=(\p{sc=Han}{2}))/gu)].map((match) => match[1]);
  const words = (query.match(/[\p{sc=Latin}\p{N}]{4,}/gu) ?? []).filter(
    (word) => !/^(what|when|where|which|does|have|with|that|about)$/i.test(word),
  );
  if (!pairs.length && !words.length) return [];
  const found = text.matchAll(new RegExp([...words, ...pairs].slice(0, 50).join("|"), "giu"));
  return [...found].slice(0, 200).map((match) => [match.index, match.index + match[0].length]);
}

function signals(shares) {
  const sorted = Object.entries(shares).sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
  const rest = sorted.slice(SIGNALS).reduce((sum, [, share]) => sum + share, 0);
  const rows = [...sorted.slice(0, SIGNALS), [t("all others"), rest]];
  const most = Math.max(...rows.map(([, share]) => Math.abs(share)), 1e-9);
  const bar = (share) => h(share < 0 ? "i.against" : "i", { style: { width: `${(100 * Math.abs(share)) / most}%` } });
  return folded(
    t("Signals"),
    rows.map(([name, share]) => h("div.signal", h("span", name), bar(share), h("span", share.toFixed(2)))),
  );
}
