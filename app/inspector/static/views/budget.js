// How a context spent its tokens, and what each section left out.

import { linkTo } from "../address.js";
import { get, segment, unless404, userPath } from "../api.js";
import { h } from "../dom.js";
import { number, t } from "../i18n.js";
import { OMISSIONS, SECTIONS } from "../labels.js";
import { sourceLink } from "../messages.js";
import { card, chip, folded, load, table, warnings } from "../widgets.js";

const MESSAGE_SECTIONS = ["profile", "semantic_recall", "last_messages"];
const NOTE_SECTIONS = ["rules", "note_index", "notes"];
const EXCERPT_LENGTH = 160;

export default function budget({ sections, tokens, max_tokens, warnings: serverWarnings }) {
  const shown = sections
    .map((section, index) => ({ ...section, background: `var(--c${index})` }))
    .filter((section) => section.tokens || section.omitted_total);
  const part = ({ name, tokens: sectionTokens, background }) =>
    sectionTokens > 0 &&
    h("span", { title: SECTIONS[name], style: { background, width: `${(100 * sectionTokens) / max_tokens}%` } });
  const row = ({ name, background, tokens: sectionTokens, included, omitted_total }) => [
    [h("span.swatch", { style: { background } }), SECTIONS[name]],
    ...[sectionTokens, included, omitted_total].map(number),
  ];
  const title = t("{0} of {1} tokens", tokens, max_tokens);
  return card(
    title,
    h("div.budget", { role: "img", "aria-label": title }, shown.map(part)),
    shown.length > 0 && table([t("Section"), t("Tokens"), t("Included"), t("Left out")], shown.map(row)),
    shown.filter((section) => section.omitted_total).map(omissions),
    warnings(serverWarnings),
  );
}

/** Lists what a section left out. A context gives only ids, so the texts are read when the list is opened. */
function omissions({ name, omitted, omitted_total, omitted_counts }) {
  const totals = Object.entries(omitted_counts).map(([reason, count]) => chip(t("{0}: {1}", OMISSIONS[reason], count)));
  const item = async ({ id, reason }) => h("div.item", await excerpt(name, id), h("span.muted", OMISSIONS[reason]));
  const items = async () => [
    await Promise.all(distinct(omitted).map(item)),
    omitted_total > omitted.length && h("p.muted", t("And {0} more.", omitted_total - omitted.length)),
  ];
  const list = h("div.stack.tight");
  const details = folded(
    t("Left out of “{0}”: {1}", SECTIONS[name], omitted_total),
    h("div.stack.tight", h("p.row", totals), list),
  );
  details.addEventListener("toggle", () => load(items, list), { once: true });
  return details;
}

async function excerpt(section, id) {
  const text = async (kind) =>
    (await unless404(get(userPath(`/${kind}/${segment(id)}`))))?.content.slice(0, EXCERPT_LENGTH);
  if (MESSAGE_SECTIONS.includes(section))
    return sourceLink({ message_id: id }, (await text("messages")) || t("No text"));
  if (NOTE_SECTIONS.includes(section))
    return h("a", { href: linkTo("notes", { note: id }) }, (await text("notes")) ?? t("No text"));
  return h("span", SECTIONS[section]);
}

/** Lists each message once for a reason, since several lines of the profile can come from one message. */
const distinct = (omitted) => [
  ...new Map(omitted.map((omission) => [omission.reason + omission.id, omission])).values(),
];
