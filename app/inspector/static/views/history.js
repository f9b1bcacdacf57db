// The log of messages, by time and by conversation, or one message among its neighbours.

import { linkTo, linkWith } from "../address.js";
import { get, userPath, write } from "../api.js";
import { fill, h } from "../dom.js";
import { action } from "../forms.js";
import { day, t } from "../i18n.js";
import { paged } from "../lists.js";
import { conversationName, inConversation, messageItem } from "../messages.js";
import { eraseConversation, messageActions } from "../removal.js";
import { card, heading, load, problem } from "../widgets.js";
import chart from "./chart.js";

const POLL_MS = 1500;

export default function history(state) {
  const title = heading(
    t("History"),
    t("Everything that was said, as it was written. A message can be retracted or erased, and never edited."),
  );
  if (state.message) return [title, source(state)];
  const query = { conversation_id: state.conversation, since: state.since, until: state.until };
  return [title, activity(query), h("div.columns.aside", conversations(state.conversation), messages(query))];
}

function activity(query) {
  const clear = h("a", { href: linkWith({ since: "", until: "" }) }, t("Clear the range"));
  return card(
    "",
    h("div.row.spread", h("h2", t("Activity")), (query.since || query.until) && clear),
    load(async () => chart(await get(userPath("/activity"), { ...query, buckets: innerWidth < 820 ? 30 : 60 }))),
    load(embedding),
  );
}

function conversations(chosen) {
  const item = (id, ...parts) =>
    h("a.item", { href: linkWith({ conversation: id }), "aria-current": id === chosen && "true" }, parts);
  const conversation = ({ conversation_id: id, title, messages: count, last_ts }) =>
    item(
      id,
      h("bdi", { title: id }, conversationName({ conversation_id: id, title })),
      h("span.muted", `${t("Messages: {0}", count)} · ${day(last_ts)}`),
    );
  const list = paged(userPath("/conversations"), { page_size: 20 }, conversation, t("No conversations."));
  return card(t("Conversations"), item(undefined, t("All messages")), h("div.scrolling", list));
}

function messages(query) {
  const conversation = query.conversation_id;
  const listing = { ...query, order: conversation ? "asc" : "desc", include_retracted: true };
  const item = (message) => messageItem(message, { more: messageActions(message) });
  const erase = conversation && action(t("Erase this conversation…"), () => eraseConversation(conversation));
  return card(
    "",
    h("div.row.spread", h("h2", t("Messages")), erase),
    paged(userPath("/messages"), listing, item, t("No messages.")),
  );
}

function source({ message, start, end }) {
  const around = load(async () => {
    const list = await inConversation({ message_id: message, start: start ?? 0, end }, 10, { actions: messageActions });
    setTimeout(() => list.querySelector("[aria-current]").scrollIntoView({ block: "center" }));
    return list;
  });
  return card(
    "",
    h("div.row.spread", h("h2", t("In its conversation")), h("a", { href: linkTo("history") }, t("All messages"))),
    around,
  );
}

async function embedding() {
  const place = h("div.stack.tight");
  async function update() {
    const { enabled, messages, embeddings, pending, failed, error } = await get(userPath("/embeddings/status"));
    const retry = () => write("POST", userPath("/embeddings/enqueue")).then(update);
    const text = enabled
      ? t("Searchable by meaning: {0} of {1}", embeddings, messages)
      : t("No embedding model is set, so only keywords are searched.");
    fill(
      place,
      h("div.row.muted", text, failed > 0 && action(t("Retry {0} that failed", failed), retry)),
      enabled &&
        pending > 0 &&
        h("progress", { value: embeddings, max: messages, "aria-label": t("Searchable by meaning") }),
      enabled && error && h("p.notice.warn", error),
    );
    if (enabled && pending)
      setTimeout(() => place.isConnected && update().catch((error) => fill(place, problem(error))), POLL_MS);
  }
  await update();
  return place;
}
