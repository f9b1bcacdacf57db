import { go, linkTo, linkWith } from "../address.js";
import { get, userPath, write } from "../api.js";
import { fill, h } from "../dom.js";
import { day, moment, t } from "../i18n.js";
import { inConversation, messageItem } from "../messages.js";
import { action, card, empty, heading, load, paged, problem } from "../widgets.js";

const POLL_MS = 1500;

export default function history(state) {
  const { conversation, since, until } = state;
  const query = { conversation_id: conversation, since, until };
  const title = heading(t("History"), t("The log as it was written. Nothing in it ever changes."));
  if (state.message) return [title, source(state)];
  const order = conversation ? "asc" : "desc";
  const messages = paged(userPath("/messages"), { ...query, order }, (each) => messageItem(each), t("No messages."));
  const everything = h(
    "a.item",
    { href: linkWith({ conversation: "" }), "aria-current": !conversation && "true" },
    t("All messages"),
  );
  const conversations = paged(
    userPath("/conversations"),
    { page_size: 20 },
    (each) => conversationItem(each, conversation),
    t("No conversations."),
  );
  return [
    title,
    card(
      "",
      h(
        "div.row.spread",
        h("h2", t("Activity")),
        (since || until) && h("a", { href: linkWith({ since: "", until: "" }) }, t("Clear the range")),
      ),
      load(async () => chart(await get(userPath("/activity"), { ...query, buckets: innerWidth < 820 ? 30 : 60 }))),
      load(embedding),
    ),
    h(
      "div.columns.aside",
      card(t("Conversations"), h("div.stack.tight", everything, conversations)),
      card(t("Messages"), messages),
    ),
  ];
}

function source({ message, start, end }) {
  const around = load(async () => {
    const list = await inConversation({ message_id: message, start: start ?? 0, end }, 10);
    setTimeout(() => list.querySelector("[aria-current]").scrollIntoView({ block: "center" }));
    return list;
  });
  return card(
    "",
    h("div.row.spread", h("h2", t("In its conversation")), h("a", { href: linkTo("history") }, t("All messages"))),
    around,
  );
}

function conversationItem({ conversation_id, messages, last_ts }, chosen) {
  return h(
    "a.item",
    { href: linkWith({ conversation: conversation_id }), "aria-current": conversation_id === chosen && "true" },
    h("bdi", conversation_id),
    h("span.muted", `${t("Messages: {0}", messages)} · ${day(last_ts)}`),
  );
}

/** Drag, or press the arrow keys with Shift and then Enter, to choose a range. */
function chart({ items }) {
  if (!items.length) return empty(t("No messages."));
  const most = Math.max(...items.map((each) => each.messages));
  let anchor = null;
  const span = (at) => [Math.min(anchor ?? at, at), Math.max(anchor ?? at, at)];
  const paint = (at) =>
    bars.forEach((bar, index) => bar.classList.toggle("chosen", index >= span(at)[0] && index <= span(at)[1]));
  const choose = (at) => go(linkWith({ since: items[span(at)[0]].since, until: items[span(at)[1]].until }));
  function move(event, at) {
    const next = bars[at + { ArrowLeft: -1, ArrowRight: 1 }[event.key]];
    if (event.key === "Enter") choose(at);
    if (!next) return;
    anchor = event.shiftKey ? (anchor ?? at) : null;
    [bars[at].tabIndex, next.tabIndex] = [-1, 0];
    next.focus();
    paint(bars.indexOf(next));
  }
  const bars = items.map(({ since, messages }, at) => {
    const label = `${moment(since)} · ${t("Messages: {0}", messages)}`;
    const handlers = {
      onpointerdown: () => (anchor = at),
      onpointerenter: (event) => (event.buttons ? paint(at) : (anchor = null)),
      onpointerup: () => choose(at),
      onkeydown: (event) => move(event, at),
    };
    const height = messages ? `max(3px, ${(100 * messages) / most}%)` : "0";
    return h(
      "button",
      { title: label, "aria-label": label, tabindex: at ? -1 : 0, ...handlers },
      h("span", { style: { height } }),
    );
  });
  const hint = t("Drag to choose a range, or use Shift, the arrow keys and Enter.");
  const axis = h(
    "div.row.spread.muted",
    h("span", moment(items[0].since)),
    h("span.hint", hint),
    h("span", moment(items.at(-1).since)),
  );
  return h("div", h("div.chart", { role: "group", "aria-label": t("Activity") }, bars), axis);
}

async function embedding() {
  const place = h("div.stack.tight");
  async function update() {
    const { enabled, messages, embeddings, pending, failed, error } = await get(userPath("/embeddings/status"));
    const retry = () => write("POST", userPath("/embeddings/enqueue")).then(update);
    const text = enabled
      ? t("Embedded: {0} of {1}", embeddings, messages)
      : t("No embedding model is set, so only keywords are searched.");
    fill(
      place,
      h("div.row.muted", text, failed > 0 && action(t("Retry {0} that failed", failed), retry)),
      enabled && pending > 0 && h("progress", { value: embeddings, max: messages, "aria-label": t("Embedded") }),
      enabled && error && h("p.notice.warn", error),
    );
    if (enabled && pending)
      setTimeout(() => place.isConnected && update().catch((error) => fill(place, problem(error))), POLL_MS);
  }
  await update();
  return place;
}
