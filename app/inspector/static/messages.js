// Showing messages, and places in them.

import { linkTo } from "./address.js";
import { get, segment, userPath } from "./api.js";
import { fill, h } from "./dom.js";
import { moment, t } from "./i18n.js";
import { ROLES } from "./labels.js";
import { chip, folded, json } from "./widgets.js";

const CHARACTERS_BEFORE_MARK = 300;
const CHARACTERS_SHOWN = 900;
const EXCERPT_LENGTH = 300;
const GENERATED_ID = /[0-9a-f]{8}-[0-9a-f-]{27}|[0-9a-f]{24}/i;

/** Turns the API's offset, in code points, into a string index. An emoji takes two places in a JavaScript string. */
function offset(text, codePoints) {
  let at = 0;
  for (let seen = 0; seen < codePoints && at < text.length; seen++) at += text.codePointAt(at) > 0xffff ? 2 : 1;
  return at;
}

export const shortened = (text) => (text.length > EXCERPT_LENGTH ? `${text.slice(0, EXCERPT_LENGTH)}…` : text);

const citedSpan = (text, { start, end }) => [offset(text, Number(start)), offset(text, Number(end))];

/** Text with `spans` marked. A long one shows the part around the first, until all is asked for. */
export function marked(text, spans = []) {
  const from = text.length > CHARACTERS_SHOWN ? Math.max(0, (spans[0]?.[0] ?? 0) - CHARACTERS_BEFORE_MARK) : 0;
  const to = Math.max(from + CHARACTERS_SHOWN, spans[0]?.[1] ?? 0);
  const body = h("div.text", pieces(text, spans, from, to));
  const showAll = (event) => {
    fill(body, pieces(text, spans, 0, text.length));
    Object.assign(body, { tabIndex: -1 }).focus({ preventScroll: true });
    event.target.remove();
  };
  return [
    body,
    (from > 0 || to < text.length) &&
      h("button.small", { onclick: showAll }, t("Show all {0} characters", text.length)),
  ];
}

function pieces(text, spans, from, to) {
  const parts = [from > 0 && "…"];
  let at = from;
  for (const [start, end] of spans) {
    if (start < at || end > to) continue;
    parts.push(text.slice(at, start), h("mark", text.slice(start, end)));
    at = end;
  }
  return [...parts, text.slice(at, to), to < text.length && "…"];
}

export function conversationName({ conversation_id, title }) {
  return title ?? (GENERATED_ID.test(conversation_id) ? t("Untitled conversation") : conversation_id);
}

export function speaker({ name, role, meta, third_party }) {
  const who = meta?.third_party || third_party ? t("Another person") : ROLES[role];
  return name ? t("{0} ({1})", name, who) : who;
}

export function sourceLink({ message_id, start, end }, ...children) {
  return h("a", { href: linkTo("history", { message: message_id, start, end }) }, children);
}

export const quotes = (citations) =>
  citations.map((citation) => h("div.quote.text.muted", sourceLink(citation, citation.quote)));

export function messageItem(message, { spans, isCurrent, badge, more } = {}) {
  const details = { ...(message.meta && { meta: message.meta }), ...message.extra };
  const retracted = message.retracted && chip(t("Retracted"), "warn");
  return h(
    `article.item.message.${message.role}${message.retracted ? ".weak" : ""}`,
    { "aria-current": isCurrent && "true" },
    h("div.row.muted", badge, h("strong", speaker(message)), sourceLink(message, moment(message.ts)), retracted),
    marked(message.content, spans),
    Object.keys(details).length > 0 && folded(t("Attached data"), json(details)),
    more,
  );
}

/** A cited message among its neighbours, with the quote marked. `actions` gives the cited one its buttons. */
export async function inConversation(citation, reach, { as_of, actions } = {}) {
  const query = { before: reach, after: reach, scope: "conversation", as_of, include_retracted: Boolean(actions) };
  const { items } = await get(userPath(`/messages/${segment(citation.message_id)}/neighbors`), query);
  const list = items.map((message) => {
    const isCurrent = message.message_id === citation.message_id;
    const spans = isCurrent && citation.end ? [citedSpan(message.content, { start: 0, ...citation })] : [];
    return messageItem(message, { spans, isCurrent, more: isCurrent && actions?.(message) });
  });
  const conversation = items[0]?.conversation_id;
  const whole = conversation && h("a", { href: linkTo("history", { conversation }) }, t("Open the whole conversation"));
  return h("div.stack.tight", list, whole);
}
