// Working memory: its editor and its versions.

import { refresh } from "../address.js";
import { get, unless404, userPath, write } from "../api.js";
import { h } from "../dom.js";
import { Draft } from "../drafts.js";
import { action, field, form, scopeField } from "../forms.js";
import { moment, t } from "../i18n.js";
import { parseTypedJson } from "../json.js";
import { conversationSuggestions } from "../lists.js";
import { asText, draftNotice, evidence, saveDraft, versions } from "../versions.js";
import { card, chip, folded, heading, load } from "../widgets.js";

export default function memory({ conversation }) {
  const [path, query] = [userPath("/working-memory"), { conversation_id: conversation }];
  const scope = scopeField(t("Conversation"), "conversation", conversation, {
    size: "wide",
    list: "conversations",
    placeholder: t("None: the user's own"),
  });
  const current = load(async () => editor(path, query, await unless404(get(path, query))));
  return [
    heading(t("Working memory"), t("A small document that is in every context. Each change is a version.")),
    card("", h("div.fields", scope, conversationSuggestions(userPath("/conversations")))),
    h("div.columns", current, versions(path, query, describe)),
  ];
}

function describe(revision) {
  const part = (name, value) => (value ? `\n\n${name}\n${asText(value)}` : "");
  return (
    asText(revision?.content) + part(t("Markdown template"), revision?.template) + part("JSON Schema", revision?.schema)
  );
}

function editor(path, query, stored) {
  const draft = new Draft(`memory:${query.conversation_id ?? ""}`, describe(stored));
  const box = (label, name, rows) => field(label, name, asText(stored?.[name]), { size: "whole", rows, class: "code" });
  const shape = folded(
    t("Template and schema"),
    box(t("Markdown template"), "template", 3),
    box("JSON Schema", "schema", 3),
  );
  const format = field(t("Format"), "format", stored?.format, { options: { markdown: "Markdown", json: "JSON" } });
  const save = (values) => saveDraft(draft, () => write("PUT", path, changes(values, stored), query));
  const remove = () => write("DELETE", path, undefined, { ...query, expected_version: stored.version }).then(refresh);
  const fields = form(t("Save"), [box(t("Content"), "content", 12), shape, format], save, draft);
  shape.open = Boolean(fields.elements.template.value || fields.elements.schema.value);
  return card(
    "",
    h(
      "div.row",
      h("h2", stored ? t("Version {0}", stored.version) : t("There is none yet")),
      stored?.expires_at && chip(t("Expires {0}", moment(stored.expires_at)), "warn"),
      stored && action(t("Delete"), remove),
    ),
    draftNotice(draft, describe(stored)),
    fields,
    stored && evidence(stored),
  );
}

/** The request's body. It leaves out untouched fields, so that a template or a schema can be saved with no content. */
function changes(values, stored) {
  const isChanged = (name) => values[name] !== asText(stored?.[name]).replace(/\r\n?/g, "\n");
  const body = { expected_version: stored?.version ?? 0 };
  if (isChanged("template")) body.template = values.template || null;
  if (isChanged("schema")) body.schema = values.schema.trim() ? parsed("JSON Schema", values.schema) : null;
  const isOnlyShape = ("template" in body || "schema" in body) && !isChanged("content");
  if (isOnlyShape) return body;
  const isJson = values.format === "json" || values.schema.trim();
  return { ...body, content: isJson ? parsed(t("Content"), values.content.trim() || "{}") : values.content };
}

function parsed(name, text) {
  try {
    return parseTypedJson(text);
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    const [, line] = /line (\d+)/.exec(error.message) ?? [];
    throw new Error(line ? t("{0} is not valid JSON, at line {1}.", name, line) : t("{0} is not valid JSON.", name));
  }
}
