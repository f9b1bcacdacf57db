// The list of notes, with tabs for their graph and for tidying them.

import { linkTo, linkWith } from "../address.js";
import { ask, get, userPath } from "../api.js";
import { h } from "../dom.js";
import { field, queryForm } from "../forms.js";
import { t } from "../i18n.js";
import { NOTE_STATUSES } from "../labels.js";
import { paged } from "../lists.js";
import { shortened } from "../messages.js";
import { card, chip, empty, heading, load, warnings } from "../widgets.js";
import dream from "./dream.js";
import graph from "./graph.js";
import { chosenNote, newNote, noteChips } from "./note.js";

const MAX_RESULTS = 50;

export default function notes(state) {
  const tab = ([name, title]) =>
    h("a", { href: linkTo("notes", { tab: name }), "aria-current": (state.tab ?? "") === name && "page" }, title);
  const tabs = Object.entries({ "": t("List"), graph: t("Graph"), dream: t("Tidy up") }).map(tab);
  return [
    heading(t("Notes"), t("Conclusions that a caller chose to store. Quoth never writes one by itself.")),
    h("div.row.spread", h("nav", { "aria-label": t("Notes") }, tabs), load(counts)),
    body(state),
  ];
}

function body(state) {
  if (state.tab === "graph") return load(graph);
  if (state.tab === "dream") return load(dream);
  return h("div.columns", list(state), state.note ? chosenNote(state.note) : newNote());
}

async function counts() {
  const { total, open_conflicts, warnings: serverWarnings } = await get(userPath("/notes:status"));
  const href = linkTo("notes", { status: "conflict" });
  const conflicts = open_conflicts > 0 && h("a.chip.bad", { href }, t("Open conflicts: {0}", open_conflicts));
  return [h("div.row", chip(t("Notes: {0}", total)), conflicts), warnings(serverWarnings)];
}

function list({ q, status, note: chosen }) {
  const item = (note) =>
    h(
      "a.item",
      { href: linkWith({ note: note.note_id }), "aria-current": note.note_id === chosen && "true" },
      h("span.text", shortened(note.content)),
      h("span.row", noteChips(note)),
    );
  async function found() {
    const request = { query_text: q, status, top_k: MAX_RESULTS, count_use: false };
    const { items, warnings: serverWarnings } = await ask(userPath("/notes:search"), request);
    return [
      warnings(serverWarnings),
      items.length === MAX_RESULTS && h("p.muted", t("These are the best {0}. There may be more.", MAX_RESULTS)),
      items.length ? h("div.stack.tight", items.map(item)) : empty(t("Nothing was found.")),
    ];
  }
  const filters = [
    field(t("Query"), "q", q, { type: "search" }),
    field(t("Status"), "status", status, { options: { "": t("Current"), ...NOTE_STATUSES, all: t("All") } }),
  ];
  const results = q ? load(found) : paged(userPath("/notes"), { status, page_size: 20 }, item, t("No notes."));
  return card("", queryForm(t("Search"), filters), h("div.scrolling", results));
}
