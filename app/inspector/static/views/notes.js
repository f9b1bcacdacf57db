import { go, linkTo, linkWith, refresh } from "../address.js";
import { ask, get, segment, unless404, userPath, write } from "../api.js";
import { h } from "../dom.js";
import { moment, t } from "../i18n.js";
import { evidence, versions } from "../versions.js";
import { action, card, chip, empty, field, form, heading, load, paged, queryForm, warnings } from "../widgets.js";
import dream from "./dream.js";
import graph from "./graph.js";

const TYPES = "identity preference goal project habit decision constraint relationship episode reflection".split(" ");
const STATUSES = ["active", "conflict", "archived", "rejected", "deleted", "all"];

const notePath = (id) => userPath(`/notes/${segment(id)}`);

export default function notes(state) {
  const tabs = [
    ["", t("List")],
    ["graph", t("Graph")],
    ["dream", t("Dream")],
  ].map(([tab, title]) =>
    h("a", { href: linkTo("notes", { tab }), "aria-current": (state.tab ?? "") === tab && "page" }, title),
  );
  return [
    heading(t("Notes"), t("Conclusions that a caller chose to store. Quoth never writes one by itself.")),
    h("div.row.spread", h("nav", { "aria-label": t("Notes") }, tabs), load(counts)),
    state.tab === "graph"
      ? load(graph)
      : state.tab === "dream"
        ? load(dream)
        : h("div.columns", list(state), side(state.note)),
  ];
}

async function counts() {
  const { total, open_conflicts, warnings: said } = await get(userPath("/notes:status"));
  const conflicts = h(
    "a.chip.bad",
    { href: linkTo("notes", { status: "conflict" }) },
    t("Open conflicts: {0}", open_conflicts),
  );
  return [h("div.row", chip(t("Notes: {0}", total)), open_conflicts > 0 && conflicts), warnings(said)];
}

function labels(note) {
  const status = note.status !== "active" && chip(t(note.status), note.status === "conflict" ? "bad" : "warn");
  return [status, chip(note.tier), note.type && chip(t(note.type)), note.tags.map((tag) => chip(`#${tag}`))];
}

function list({ q, status, note: chosen }) {
  const item = (note) =>
    h(
      "a.item",
      { href: linkWith({ note: note.note_id }), "aria-current": note.note_id === chosen && "true" },
      h("span.text", note.content.length > 300 ? `${note.content.slice(0, 300)}…` : note.content),
      h("span.row", labels(note)),
    );
  async function found() {
    const { items, warnings: said } = await ask(userPath("/notes:search"), { query_text: q, status, count_use: false });
    return [warnings(said), items.length ? h("div.stack.tight", items.map(item)) : empty(t("Nothing was found."))];
  }
  const filters = [
    field(t("Query"), "q", q, { type: "search" }),
    field(t("Status"), "status", status, { options: [["", t("Current")], ...STATUSES] }),
  ];
  return card(
    "",
    queryForm(t("Search"), filters),
    q ? load(found) : paged(userPath("/notes"), { status, page_size: 20 }, item, t("No notes.")),
  );
}

function editor(label, note, save) {
  const fields = [
    field(t("Content"), "content", note.content, { size: "whole", rows: 3, required: true }),
    field(t("Type"), "type", note.type, { options: [["", t("None")], ...TYPES] }),
    field(t("Tier"), "tier", note.tier ?? "L2", {
      options: [
        ["L0", t("L0: a rule")],
        ["L1", t("L1: long-term")],
        ["L2", t("L2: found by search")],
      ],
    }),
    field(t("Tags, with commas"), "tags", note.tags?.join(", ")),
  ];
  return form(label, fields, ({ type, tags, ...rest }) => {
    const typed = tags
      .split(/[,，]/)
      .map((tag) => tag.trim())
      .filter(Boolean);
    return save({ ...rest, type: type || null, tags: tags === note.tags?.join(", ") ? note.tags : typed });
  });
}

function side(id) {
  const create = async (body) =>
    go(linkWith({ note: (await write("POST", userPath("/notes"), { ...body, source: "user_explicit" })).note_id }));
  if (!id) return card(t("New note"), editor(t("Store"), {}, create));
  return load(async () => {
    const note = await unless404(get(notePath(id)));
    const top = h("div.row.spread", h("h2", t("Note")), h("a", { href: linkWith({ note: "" }) }, t("New note")));
    const body = note ? details(note) : empty(t("This note was deleted. Revert it to bring it back."));
    return [
      note?.conflicts_with.length > 0 && (await conflict(note)),
      card("", top, body),
      note &&
        card(
          t("Relations"),
          load(() => relations(id)),
        ),
      versions(notePath(id), {}),
    ];
  }, h("div.stack.chosen"));
}

function details(note) {
  const [path, expected_version] = [notePath(note.note_id), note.version];
  return [
    h("p.row.muted", labels(note), `${note.source} · ${t(note.confidence)} · ${moment(note.updated_at)}`),
    editor(t("Save"), note, (body) => write("PATCH", path, { ...body, expected_version }).then(refresh)),
    evidence(note),
    h(
      "div.row",
      action(t("Reinforce"), () => write("POST", `${path}:reinforce`).then(refresh)),
      action(t("Delete"), () => write("DELETE", path, undefined, { expected_version }).then(refresh)),
    ),
  ];
}

async function conflict(note) {
  const sides = [note, ...(await Promise.all(note.conflicts_with.map((id) => get(notePath(id)))))];
  // Always through the note on screen, so that only the notes in this card can be rejected.
  const resolve = (keep) => () => write("POST", `${notePath(note.note_id)}:resolve`, { keep }).then(refresh);
  const item = ({ note_id, content, source, updated_at }) =>
    h(
      "div.item",
      h("p.text", content),
      h(
        "div.row.muted",
        action(t("Keep this"), resolve(note_id)),
        `${source} · ${moment(updated_at)}`,
        note_id === note.suggested_winner && chip(t("suggested"), "good"),
      ),
    );
  return card(
    t("These conflict"),
    h("div.stack.tight", sides.map(item)),
    action(t("Keep all"), resolve("both")),
  );
}

async function relations(id) {
  const { items, warnings: said } = await get(`${notePath(id)}/related`, { limit: 20 });
  const item = (note) =>
    h(
      "a.item",
      { href: linkWith({ note: note.note_id }) },
      h("span.text", note.content.slice(0, 300)),
      note.relations.map(({ type, reason }) => h("span.muted", chip(t(type)), " ", reason)),
    );
  return [warnings(said), items.length ? h("div.stack.tight", items.map(item)) : empty(t("No relations."))];
}
