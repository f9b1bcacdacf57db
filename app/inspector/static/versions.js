// The history of working memory or of a note: comparing versions, and going back to one.

import { refresh } from "./address.js";
import { write } from "./api.js";
import { fill, h } from "./dom.js";
import { moment, t } from "./i18n.js";
import { quotes } from "./messages.js";
import { action, card, chip, paged } from "./widgets.js";

const MOST_CELLS = 4_000_000;

export const asText = (content) =>
  typeof content === "string" ? content : content ? JSON.stringify(content, null, 2) : "";

export function versions(path, query) {
  const comparison = h("div.stack.tight");
  let newest;
  let chosen = [];

  function compare(revision, box) {
    chosen = box.checked ? [...chosen, { revision, box }] : chosen.filter((each) => each.box !== box);
    if (chosen.length > 2) chosen.shift().box.checked = false;
    if (!chosen.length) return fill(comparison);
    const [older, newer] = [chosen[0].revision, chosen[1]?.revision ?? newest].sort((a, b) => a.version - b.version);
    const title = h("p.muted", t("From version {0} to version {1}", older.version, newer.version));
    return fill(comparison, title, h("pre", difference(asText(older.content), asText(newer.content))));
  }

  function item(revision) {
    newest ??= revision;
    const box = h("input", { type: "checkbox", onchange: () => compare(revision, box) });
    const body = { version: revision.version, expected_version: newest.version };
    const revert = () => write("POST", `${path}:revert`, body, query).then(refresh);
    return h(
      "div.item",
      h(
        "div.row.spread",
        h(
          "label.row",
          box,
          t("Version {0}", revision.version),
          chip(t(revision.operation)),
          h("span.muted", moment(revision.updated_at)),
        ),
        revision !== newest && revision.operation !== "delete" && action(t("Revert to this"), revert),
      ),
      h("p.muted", asText(revision.content).slice(0, 140)),
      evidence(revision),
    );
  }

  const list = paged(`${path}/history`, { ...query, page_size: 20 }, item, t("No versions yet."));
  return card(
    t("Versions"),
    h("p.muted", t("Tick one version to compare it with the newest, or two to compare them.")),
    comparison,
    list,
  );
}

export function evidence(revision) {
  const lost = revision.erased_citations;
  return [quotes(revision.evidence), lost > 0 && h("p.muted", t("Citations lost to erasure: {0}", lost))];
}

/** By words, and by characters in Chinese. Very long texts are compared by lines. */
function difference(before, after) {
  const split = (pattern) => [before, after].map((text) => text.match(pattern) ?? []);
  const fits = ([a, b]) => a.length * b.length <= MOST_CELLS;
  const sides = [/[A-Za-z0-9]+|\s+|./gsu, /[^\n]*\n|[^\n]+/g].map(split).find(fits);
  if (!sides) return [h("del", before), h("ins", after)];
  const runs = [];
  for (const [kind, text] of edits(...sides)) {
    if (runs.at(-1)?.[0] === kind) runs.at(-1)[1] += text;
    else runs.push([kind, text]);
  }
  return runs.map(([kind, text]) => h(kind, text));
}

function* edits(a, b) {
  const shared = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      shared[i][j] = a[i] === b[j] ? shared[i + 1][j + 1] + 1 : Math.max(shared[i + 1][j], shared[i][j + 1]);
    }
  }
  for (let i = 0, j = 0; i < a.length || j < b.length;) {
    if (a[i] === b[j]) yield ["span", b[j++], i++];
    else if (j === b.length || (i < a.length && shared[i + 1][j] >= shared[i][j + 1])) yield ["del", a[i++]];
    else yield ["ins", b[j++]];
  }
}
