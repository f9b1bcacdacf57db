// A dry run of a dream, which can then be carried out. The page calls it tidying up.

import { linkTo, refresh } from "../address.js";
import { ask, userPath, write } from "../api.js";
import { h } from "../dom.js";
import { action } from "../forms.js";
import { t } from "../i18n.js";
import { label, PHRASES, PROMOTION_SIGNALS } from "../labels.js";
import { announce, card, chip, empty, folded, table, warnings } from "../widgets.js";

const SCORES_SHOWN = 20;

const noteLink = (note, text) => h("a", { href: linkTo("notes", { note }) }, text.slice(0, 160));

export default async function dream() {
  const [path, notesPath] = [userPath("/notes:dream"), userPath("/notes")];
  const { light, deep, rem, warnings: serverWarnings } = await ask(path, { dry_run: true });
  const duplicates = light.duplicates.map(({ keep, note_ids, content }) =>
    h("p", chip(`×${note_ids.length}`), " ", noteLink(keep, content)),
  );
  const proposals = rem.proposals.map((proposed) => proposal(notesPath, proposed));
  const listOf = (items) => (items.length ? items : empty(t("Nothing was found.")));
  return [
    warnings(serverWarnings),
    promotions(path, light.staged, deep),
    h(
      "div.columns",
      card(
        t("Duplicates"),
        h("p.muted", t("They are only listed. Delete any that you do not want.")),
        listOf(duplicates),
      ),
      card(
        t("Themes"),
        h("p.muted", t("Three or more notes on one subject can be gathered into a new note.")),
        listOf(proposals),
      ),
    ),
  ];
}

function promotions(path, staged, deep) {
  async function run() {
    const { promoted } = (await write("POST", path)).deep;
    announce(t("Notes made long-term: {0}. Nothing else was changed.", promoted.length));
    refresh();
  }
  const chosen = deep.candidates.filter(({ promoted }) => promoted);
  const count = deep.promoted.length;
  return card(
    t("Notes that have earned a place in every context"),
    h(
      "p.muted",
      t(
        "Notes that are often useful become long-term. Looked at, as changed or used in the last 30 days: {0}.",
        staged,
      ),
    ),
    chosen.map(({ note_id, content }) => h("p", noteLink(note_id, content))),
    count
      ? h("div.row", action(t("Make these long-term ({0})", count), run, "primary"))
      : empty(t("No note is due at present.")),
    deep.candidates.length > 0 && folded(t("Scores: a note needs {0}", deep.threshold), scores(deep)),
  );
}

function scores({ weights, candidates }) {
  const names = Object.keys(weights);
  const rows = candidates
    .slice(0, SCORES_SHOWN)
    .map(({ note_id, content, score, signals, promoted, held_back }) => [
      chip(score.toFixed(2), promoted && "good"),
      ...names.map((name) => signals[name].toFixed(2)),
      [noteLink(note_id, content), held_back && h("p.muted", label(PHRASES, held_back))],
    ]);
  return table([t("Score"), ...names.map((name) => PROMOTION_SIGNALS[name]), t("Note")], rows);
}

function proposal(path, { note }) {
  const accept = () => write("POST", path, note).then(refresh);
  const sources = note.sources.map((id, index) => noteLink(id, `[${index + 1}]`));
  return h(
    "div.item",
    h("p.text", note.content),
    h("p.row.muted", t("From notes"), sources),
    action(t("Accept as a note"), accept),
  );
}
