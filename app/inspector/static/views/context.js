// The context that a model would be sent for a conversation, and that conversation's observations.

import { refresh } from "../address.js";
import { ask, get, userPath, write } from "../api.js";
import { h } from "../dom.js";
import { action, field, queryForm, scopeField } from "../forms.js";
import { day, t } from "../i18n.js";
import { MODES, OBSERVATION_KINDS, ROLES } from "../labels.js";
import { conversationSuggestions, paged } from "../lists.js";
import { conversationName, marked, quotes } from "../messages.js";
import { card, chip, empty, endOfDay, folded, heading, json, load, timezone } from "../widgets.js";
import budget from "./budget.js";

export default function context(state) {
  const conversation = { list: "conversations", placeholder: t("The latest") };
  const fields = [
    scopeField(t("Conversation"), "conversation", state.conversation, conversation, () => request.requestSubmit()),
    field(t("Query"), "q", state.q, { size: "wide" }),
    field(t("Token budget"), "max_tokens", state.max_tokens, { type: "number", min: 1, placeholder: t("Automatic") }),
    field(t("As of"), "as_of", state.as_of, { type: "date", max: "9999-12-31" }),
    conversationSuggestions(userPath("/conversations")),
  ];
  const request = queryForm(t("Build"), fields);
  return [
    heading(t("Context"), t("Exactly what a model would be sent before its turn, and what was left out.")),
    card("", request),
    load(() => buildContext(state)),
  ];
}

async function buildContext({ conversation, q, max_tokens, as_of }) {
  const latest = conversation ? null : (await get(userPath("/conversations"), { page_size: 1 })).items[0];
  const body = {
    conversation_id: conversation ?? latest?.conversation_id ?? null,
    query: q,
    max_tokens: max_tokens && Number(max_tokens),
    as_of: endOfDay(as_of),
    timezone: timezone(),
    notes: { count_use: false }, // Looking must not count as a use of the notes.
  };
  const result = await ask("v1/context", body);
  const name = latest ? conversationName(latest) : conversation;
  const prompt = card(
    name ? t("The prompt for {0}", name) : t("The prompt"),
    result.messages.length ? h("div.stack.tight", result.messages.map(chatMessage)) : empty(t("No messages.")),
    result.tools.length > 0 && folded(t("Tools"), json(result.tools)),
    folded(t("The request"), json(body)),
  );
  const isObserved = result.sections.some((section) => section.name === "observations");
  return h("div.columns", h("div.stack", budget(result), observations(body, isObserved)), prompt);
}

function chatMessage({ role, content, ...rest }) {
  return h(
    `article.item.message.${role}`,
    h("strong.muted", ROLES[role]),
    marked(content ?? ""),
    Object.keys(rest).length > 0 && folded(t("Attached data"), json(rest)),
  );
}

function observations(body, isObserved) {
  const [path, query] = [userPath("/observations"), { conversation_id: body.conversation_id }];
  const start = () => ask("v1/context", { ...body, observations: true, wait_ms: 2000 }).then(refresh);
  const stop = () => write("DELETE", path, undefined, query).then(refresh);
  const about = t(
    "Dated notes that stand in for the older part of a long conversation. Making them may call the chat model.",
  );
  return card(
    t("Observations"),
    h("p.muted", about),
    isObserved ? action(t("Stop observing, and drop them"), stop) : action(t("Start observing"), start),
    isObserved && paged(path, query, observation, t("None yet. They are made as the conversation grows.")),
  );
}

function observation({ kind, mode, active, ts, text, citations }) {
  return h(
    "div.item",
    h("div.row.muted", day(ts), chip(OBSERVATION_KINDS[kind]), chip(MODES[mode]), !active && chip(t("Not in use yet"))),
    mode !== "extractive" && h("p.text", text),
    quotes(citations),
  );
}
