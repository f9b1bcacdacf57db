import { refresh } from "../address.js";
import { ask, get, userPath } from "../api.js";
import { h } from "../dom.js";
import { day, number, t } from "../i18n.js";
import { marked, quotes } from "../messages.js";
import {
  action,
  card,
  chip,
  empty,
  endOfDay,
  field,
  folded,
  heading,
  json,
  load,
  paged,
  queryForm,
  suggestions,
  table,
  warnings,
} from "../widgets.js";

export default function context(state) {
  const fields = [
    field(t("Conversation"), "conversation", state.conversation, {
      list: "conversations",
      placeholder: t("The latest"),
    }),
    field(t("Query"), "q", state.q, { size: "wide" }),
    field(t("Token budget"), "max_tokens", state.max_tokens, { type: "number", min: 1, placeholder: t("Automatic") }),
    field(t("As of"), "as_of", state.as_of, { type: "date" }),
    suggestions("conversations", userPath("/conversations"), "conversation_id"),
  ];
  return [
    heading(t("Context"), t("Exactly what /v1/context would send to a model before its turn.")),
    card("", queryForm(t("Build"), fields)),
    load(() => built(state)),
  ];
}

async function built({ conversation, q, max_tokens, as_of }) {
  const latest = async () =>
    (await get(userPath("/conversations"), { page_size: 1 })).items[0]?.conversation_id ?? null;
  const conversation_id = conversation ?? (await latest());
  // Looking must not count as a use of the notes.
  const body = {
    conversation_id,
    query: q,
    max_tokens: max_tokens && Number(max_tokens),
    as_of: endOfDay(as_of),
    notes: { count_use: false },
  };
  const result = await ask("v1/context", body);
  const observe = () => ask("v1/context", { ...body, observations: true, wait_ms: 2000 }).then(refresh);
  const isObserved = result.sections.some(({ name }) => name === "observations");
  const prompt = [
    result.messages.length ? h("div.stack.tight", result.messages.map(chatMessage)) : empty(t("No messages.")),
    result.tools.length > 0 && folded(t("tools"), json(result.tools)),
    folded(t("The request"), json(body)),
  ];
  const observations = isObserved
    ? paged(
        userPath("/observations"),
        { conversation_id },
        observation,
        t("None yet. They are made as the conversation grows."),
      )
    : [
        h("p.muted", t("This conversation is not observed. Observing it may call the chat model.")),
        action(t("Start observing"), observe),
      ];
  return h(
    "div.columns",
    card(conversation_id ? t("The prompt for {0}", conversation_id) : t("The prompt"), prompt),
    h("div.stack", budget(result), card(t("Observations"), observations)),
  );
}

function chatMessage({ role, content, ...rest }) {
  return h(
    `article.item.message.${role}`,
    h("strong.muted", t(role)),
    marked(content ?? ""),
    Object.keys(rest).length > 0 && json(rest),
  );
}

function budget({ sections, tokens, max_tokens, warnings: said }) {
  const shown = sections
    .map((each, at) => ({ ...each, background: `var(--c${at % 8})` }))
    .filter((each) => each.tokens || each.cut);
  const parts = shown.map(({ name, tokens: own, background }) =>
    h("span", { title: t(name), style: { background, width: `${(100 * own) / tokens}%` } }),
  );
  const rows = shown.map(({ name, background, ...counts }) => [
    [h("span.swatch", { style: { background } }), t(name)],
    ...[counts.tokens, counts.included, counts.cut].map(number),
  ]);
  return card(
    t("{0} of {1} tokens", tokens, max_tokens),
    h("div.budget", { role: "img", "aria-label": t("Tokens") }, parts),
    table([t("Section"), t("Tokens"), t("Included"), t("Cut")], rows),
    warnings(said),
  );
}

function observation({ kind, mode, active, ts, text, citations }) {
  return h(
    "div.item",
    h("div.row.muted", day(ts), chip(t(kind)), chip(t(mode)), !active && chip(t("prepared"))),
    mode !== "extractive" && h("p.text", text),
    quotes(citations),
  );
}
