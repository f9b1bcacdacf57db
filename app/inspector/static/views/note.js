// One note: writing it, editing it, and settling its conflicts.

import { current, goLater, link, linkWith, refresh } from "../address.js";
import { get, once, segment, unless404, userPath, write } from "../api.js";
import { h } from "../dom.js";
import { Draft } from "../drafts.js";
import { action, field, form } from "../forms.js";
import { moment, t } from "../i18n.js";
import { CONFIDENCES, label, NOTE_SOURCES, NOTE_STATUSES, NOTE_TYPES, RELATIONS, TIERS } from "../labels.js";
import { draftNotice, evidence, saveDraft, versions } from "../versions.js";
import { card, chip, empty, load, warnings } from "../widgets.js";

const notePath = (id) => userPath(`/notes/${segment(id)}`);
const origin = (note) => [label(NOTE_SOURCES, note.source), moment(note.updated_at)].filter(Boolean).join(" · ");

export function noteChips({ status, tier, type, tags }) {
  const standing = status !== "active" && chip(NOTE_STATUSES[status], status === "conflict" ? "bad" : "warn");
  return [standing, chip(TIERS[tier]), type && chip(NOTE_TYPES[type]), tags.map((tag) => chip(`#${tag}`))];
}

function describe({ content, tier, type, tags }) {
  const fields = [
    [t("Use"), TIERS[tier]],
    [t("Type"), NOTE_TYPES[type] ?? t("None")],
    [t("Tags"), tags.join(", ")],
  ];
  return `${content}\n\n${fields.map((pair) => pair.join(": ")).join("\n")}`;
}

function editor(button, note, draft, save) {
  const shownTags = note.tags?.join(", ");
  const fields = [
    field(t("Content"), "content", note.content, { size: "whole", rows: 3, required: true }),
    field(t("Type"), "type", note.type, { options: { "": t("None"), ...NOTE_TYPES } }),
    field(t("Use"), "tier", note.tier ?? "L2", { options: TIERS }),
    field(t("Tags, with commas"), "tags", shownTags),
  ];
  const split = (tags) =>
    tags
      .split(/[,，、]/)
      .map((tag) => tag.trim())
      .filter(Boolean);
  // A stored tag may hold a comma, so untouched tags go back as they came.
  const submit = ({ type, tags, ...rest }) =>
    save({ ...rest, type: type || null, tags: tags === shownTags ? note.tags : split(tags) });
  return form(button, fields, submit, draft);
}

export function newNote() {
  const [path, draft, state] = [userPath("/notes"), new Draft("new-note"), current()];
  async function create(fields) {
    const proceed = goLater();
    const send = (note_id) => write("POST", path, { ...fields, note_id, source: "user_explicit" });
    const note = await draft.saveWith(() => once([path, fields], send));
    proceed(link({ ...state, note: note.note_id }));
  }
  const hint = t("A rule is in every context. A long-term note is listed in it. Others come up when they match.");
  return card(t("New note"), editor(t("Store"), {}, draft, create), h("p.muted", hint));
}

export function chosenNote(id) {
  return load(async () => {
    const note = await unless404(get(notePath(id)));
    const top = h("div.row.spread", h("h2", t("Note")), h("a", { href: linkWith({ note: "" }) }, t("New note")));
    return [
      note?.conflicts_with.length > 0 && (await conflict(note)),
      card("", top, note ? details(note) : empty(t("There is no such note. If it was deleted, revert it below."))),
      note &&
        card(
          t("Relations"),
          load(() => relations(id)),
        ),
      versions(notePath(id), {}, describe),
    ];
  }, h("div.stack.chosen"));
}

function details(note) {
  const [path, expected_version] = [notePath(note.note_id), note.version];
  const draft = new Draft(`note:${note.note_id}`, describe(note));
  const save = (fields) => saveDraft(draft, () => write("PATCH", path, { ...fields, expected_version }));
  return [
    h("p.row.muted", noteChips(note), `${CONFIDENCES[note.confidence]} · ${origin(note)}`),
    draftNotice(draft, describe(note)),
    editor(t("Save"), note, draft, save),
    evidence(note),
    h(
      "div.row",
      action(t("Reinforce"), () => write("POST", `${path}:reinforce`).then(refresh)),
      action(t("Delete"), () => write("DELETE", path, undefined, { expected_version }).then(refresh)),
    ),
  ];
}

/**
 * Keeping a note rejects every note that it conflicts with, so those outside this conflict are shown too. The request
 * names the versions shown, and the server refuses to reject a note that the person has not seen.
 */
async function conflict(note) {
  const path = notePath(note.note_id);
  const read = (ids) => Promise.all(ids.map((id) => get(notePath(id))));
  const sides = [note, ...(await read(note.conflicts_with))];
  const isSide = (id) => sides.some((side) => side.note_id === id);
  const outsiders = await read([...new Set(sides.flatMap((side) => side.conflicts_with))].filter((id) => !isSide(id)));
  const expected_versions = Object.fromEntries([...sides, ...outsiders].map((seen) => [seen.note_id, seen.version]));
  const resolve = (keep) => () => write("POST", `${path}:resolve`, { keep, expected_versions }).then(refresh);
  const item = (side) =>
    h(
      "div.item",
      h("p.text", side.content),
      outsiders
        .filter((other) => side.conflicts_with.includes(other.note_id))
        .map((other) => h("p.muted", t("Keeping it also rejects: {0}", other.content))),
      h(
        "div.row.muted",
        action(t("Keep this"), resolve(side.note_id)),
        origin(side),
        side.note_id === note.suggested_winner && chip(t("suggested"), "good"),
      ),
    );
  return card(t("These conflict"), h("div.stack.tight", sides.map(item)), action(t("Keep all"), resolve("both")));
}

async function relations(id) {
  const { items, warnings: serverWarnings } = await get(`${notePath(id)}/related`, { limit: 20 });
  const item = (note) =>
    h(
      "a.item",
      { href: linkWith({ note: note.note_id }) },
      h("span.text", note.content.slice(0, 300)),
      h("span.row", ...note.relations.map(({ type, reason }) => h("span.chip", { title: reason }, RELATIONS[type]))),
    );
  return [warnings(serverWarnings), items.length ? h("div.stack.tight", items.map(item)) : empty(t("No relations."))];
}
