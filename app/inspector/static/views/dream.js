// A dry run of a dream, which can then be carried out.

import { linkTo, refresh } from "../address.js";
import { ask, userPath, write } from "../api.js";
import { h } from "../dom.js";
import { t } from "../i18n.js";
import { action, card, chip, empty, table, warnings } from "../widgets.js";

const SHOWN = 20;

const noteLink = (note, text) => h("a", { href: linkTo("notes", { note }) }, text.slice(0, 160));

export default async function dream() {
  const { light, deep, rem, warnings: said } = await ask(userPath("/notes:dream"), { dry_run: true });
  const run = action(t("Dream now"), () => write("POST", userPath("/notes:dream")).then(refresh), "primary");
  const summary = t(
    "A preview: nothing has changed. Staged: {0}. To promote: {1}.",
    light.staged,
    deep.promoted.length,
  );
  const duplicates = light.duplicates.map(({ keep, note_ids, content }) =>
    h("p", chip(`×${note_ids.length}`), " ", noteLink(keep, content)),
  );
  return [
    card("", h("div.row.spread", h("p", summary), run), warnings(said)),
    card(
      t("Deep: promoted at a score of {0}", deep.threshold),
      deep.candidates.length ? scores(deep) : empty(t("No notes.")),
    ),
    h(
      "div.columns",
      card(t("Light: duplicates"), duplicates.length ? duplicates : empty(t("Nothing was found."))),
      card(
        t("REM: proposed reflections"),
        rem.proposals.length ? rem.proposals.map(proposal) : empty(t("Nothing was found.")),
      ),
    ),
  ];
}

function scores({ weights, candidates }) {
  const names = Object.keys(weights);
  const rows = candidates
    .slice(0, SHOWN)
    .map(({ note_id, content, score, signals, promoted, held_back }) => [
      chip(score.toFixed(2), promoted && "good"),
      ...names.map((name) => signals[name].toFixed(2)),
      [noteLink(note_id, content), held_back && h("p.muted", held_back)],
    ]);
  return table([t("score"), ...names.map((name) => `${t(name)} ×${weights[name]}`), t("Note")], rows);
}

function proposal({ reason, note }) {
  const accept = () => write("POST", userPath("/notes"), note).then(refresh);
  const sources = note.sources.map((id, at) => noteLink(id, `[${at + 1}]`));
  return h(
    "div.item",
    h("p.text", note.content),
    h("p.row.muted", reason, sources),
    action(t("Accept as a note"), accept),
  );
}
