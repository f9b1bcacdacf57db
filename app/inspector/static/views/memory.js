import { refresh } from "../address.js";
import { get, unless404, userPath, write } from "../api.js";
import { h } from "../dom.js";
import { moment, t } from "../i18n.js";
import { asText, evidence, versions } from "../versions.js";
import { action, card, chip, field, folded, form, heading, load, queryForm, suggestions } from "../widgets.js";

export default function memory({ conversation }) {
  const [path, query] = [userPath("/working-memory"), { conversation_id: conversation }];
  const scope = field(t("Conversation"), "conversation", conversation, {
    size: "wide",
    list: "conversations",
    placeholder: t("None: the user's own"),
  });
  return [
    heading(t("Working memory"), t("A small document that is in every context. Each change is a version.")),
    card("", queryForm(t("Open"), scope, suggestions("conversations", userPath("/conversations"), "conversation_id"))),
    h(
      "div.columns",
      load(async () => editor(path, query, await unless404(get(path, query)))),
      versions(path, query),
    ),
  ];
}

function parsed(name, text) {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new Error(t("{0} is not valid JSON: {1}", name, error.message));
  }
}

function editor(path, query, stored) {
  const box = (label, name, value, rows) => field(label, name, asText(value), { size: "whole", rows, class: "code" });
  const shape = folded(
    t("Template and schema"),
    box(t("Markdown template"), "template", stored?.template, 3),
    box("JSON Schema", "schema", stored?.schema, 3),
  );
  shape.style.flexBasis = "100%";
  async function save(values) {
    const isJson = values.format === "json" || values.schema.trim();
    const body = {
      content: isJson ? parsed(t("Content"), values.content) : values.content,
      expected_version: stored?.version ?? 0,
    };
    // What was not touched is not sent, so that the template of an expired document stays.
    if (values.template !== asText(stored?.template)) body.template = values.template || null;
    if (values.schema !== asText(stored?.schema))
      body.schema = values.schema.trim() ? parsed("JSON Schema", values.schema) : null;
    await write("PUT", path, body, query);
    refresh();
  }
  const format = field(t("Format"), "format", stored?.format, {
    options: [
      ["markdown", "Markdown"],
      ["json", "JSON"],
    ],
  });
  const remove = () => write("DELETE", path, undefined, { ...query, expected_version: stored.version }).then(refresh);
  return card(
    "",
    h(
      "div.row",
      h("h2", stored ? t("Version {0}", stored.version) : t("There is none yet")),
      stored?.expires_at && chip(t("Expires {0}", moment(stored.expires_at)), "warn"),
      stored && action(t("Delete"), remove),
    ),
    form(t("Save"), [box(t("Content"), "content", stored?.content, 12), shape, format], save),
    stored && evidence(stored),
  );
}
