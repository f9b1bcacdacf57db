// The history of working memory or of a note: comparing versions, and going back to one.

import { refresh } from "./address.js";
import { write } from "./api.js";
import { difference } from "./difference.js";
import { fill, h } from "./dom.js";
import { action } from "./forms.js";
import { moment, t } from "./i18n.js";
import { OPERATIONS } from "./labels.js";
import { paged } from "./lists.js";
import { quotes } from "./messages.js";
import { announce, card, chip } from "./widgets.js";

export const asText = (content) =>
  typeof content === "string" ? content : content ? JSON.stringify(content, null, 2) : "";

/** `describe` gives a revision as text, with every field that can differ. */
export function versions(path, query, describe) {
  const comparison = h("div.stack.tight");
  let newest;
  let chosen = [];

  function compare(revision, box) {
    chosen = box.checked ? [...chosen, { revision, box }] : chosen.filter((ticked) => ticked.box !== box);
    if (chosen.length > 2) chosen.shift().box.checked = false;
    if (!chosen.length) return fill(comparison);
    const [older, newer] = [chosen[0].revision, chosen[1]?.revision ?? newest].sort(
      (one, other) => one.version - other.version,
    );
    const title = h("p.muted", t("From version {0} to version {1}", older.version, newer.version));
    return fill(comparison, title, h("pre", difference(describe(older), describe(newer))));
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
          chip(OPERATIONS[revision.operation]),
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

/** What an editor says above a draft: that it is not saved, and what changed elsewhere since it was begun. */
export function draftNotice(draft, stored) {
  if (!draft.exists) return null;
  const discard = action(t("Discard my changes"), () => {
    draft.discard();
    refresh();
  });
  const base = draft.outdatedBase;
  if (base === null) return h("div.notice.warn.row.spread", t("Your changes are not saved yet."), discard);
  return h(
    "div.notice.warn.stack.tight",
    { role: "alert" },
    t("This was changed elsewhere, as shown here. Your text is kept below, and saving it replaces that change."),
    h("pre", difference(base, stored)),
    discard,
  );
}

/** Saves a draft. If the stored version has moved on, the view is drawn again, with that change above the draft. */
export async function saveDraft(draft, save) {
  try {
    await draft.saveWith(save);
    announce(t("Saved"));
  } catch (error) {
    if (error.status !== 409) throw error;
    announce(t("Nothing was saved, because it had been changed elsewhere."), { tone: "warn" });
  }
  refresh();
}
