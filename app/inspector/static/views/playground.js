// A chat, with what is remembered beside it. Without a chat model, messages are stored and get no reply.

import { go, linkTo, linkWith } from "../address.js";
import { ask, get, hasKey, once, randomId, userPath, write } from "../api.js";
import { claimList } from "../claims.js";
import { fill, h } from "../dom.js";
import { Draft } from "../drafts.js";
import { action, field, form } from "../forms.js";
import { t } from "../i18n.js";
import { messageItem, sourceLink } from "../messages.js";
import { card, empty, folded, heading, load, timezone, warnings } from "../widgets.js";
import { nothingLasting, readProfile } from "./profile.js";

const FIRST_CONVERSATION = "playground";
const MESSAGES_SHOWN = 30;
const POLL_MS = 1500;

let poll = null;

export default function playground({ user, conversation = FIRST_CONVERSATION }) {
  const transcript = h("div.stack.tight.scrolling.transcript");
  const [recalled, profile] = [h("div.stack"), h("div.stack.tight")];
  async function update() {
    const query = { conversation_id: conversation, order: "desc", page_size: MESSAGES_SHOWN };
    const { items } = await get(userPath("/messages", user), query);
    fill(transcript, items.length ? items.toReversed().map((message) => messageItem(message)) : opening());
    transcript.scrollTop = transcript.scrollHeight;
    const lastFromUser = items.find(({ role }) => role === "user");
    load(() => related(lastFromUser, conversation), recalled);
    load(() => profileLines(profile), profile);
  }
  const restart = action(t("New conversation"), () =>
    go(linkWith({ conversation: `${FIRST_CONVERSATION}-${randomId()}` })),
  );
  const chat = card(
    "",
    h("div.row.spread", h("h2", t("Chat as {0}", user)), restart),
    transcript,
    load(update),
    composer(user, conversation, () => transcript.isConnected && update()),
    otherWaysToAdd(user),
  );
  return [
    heading(t("Playground"), t("Tell Quoth some things, then ask about them, and see what it remembers.")),
    h(
      "div.columns",
      chat,
      h("div.stack", card(t("Remembered for the last message"), recalled), card(t("Profile"), profile)),
    ),
  ];
}

const opening = () => empty(t("Try “I am allergic to peanuts”, and then “What snack should I bring?”"));

function composer(user, conversation_id, onSent) {
  const [path, draft] = [userPath("/turns:chat", user), new Draft(`chat:${conversation_id}`)];
  const outcome = h("div.stack.tight");
  // Enter also ends the choice of a word in a Chinese input method, and must not send then.
  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
    event.preventDefault();
    element.requestSubmit();
  }
  const box = field(t("Message or question"), "content", "", {
    size: "wide",
    rows: 2,
    required: true,
    autofocus: true,
    onkeydown,
  });
  async function send({ content }) {
    if (!content.trim()) return;
    const body = { conversation_id, content, timezone: timezone() };
    const turn = await draft.saveWith(() =>
      once([path, body], (message_id) => write("POST", path, { ...body, message_id })),
    );
    // What was typed while the reply was on its way stays.
    if (box.control.value.startsWith(content)) box.control.value = box.control.value.slice(content.length);
    box.control.dispatchEvent(new Event("input", { bubbles: true }));
    const noModel =
      turn.stored && turn.reply === null && h("p.muted", t("Stored. No chat model is set, so there is no reply."));
    fill(outcome, noModel, warnings(turn.warnings));
    await onSent();
  }
  const element = form(t("Send"), [box], send, draft);
  return [element, outcome];
}

async function related(message, conversation_id) {
  if (!message?.content.trim()) return empty(t("Earlier lines that bear on your message appear here."));
  const question = message.content.slice(0, 1000);
  const result = await ask("v1/recall", { question, conversation_id, mode: "extractive", timezone: timezone() });
  return [
    claimList(result, (citation, parts) => sourceLink(citation, parts)),
    result.claims.length > 0 && h("a", { href: linkTo("search", { q: question }) }, t("Why these?")),
  ];
}

/** A message joins the profile once it is embedded, so the profile is read again until all are. */
async function profileLines(place) {
  const { enabled, pending } = await get(userPath("/embeddings/status"));
  const { topics } = await readProfile();
  const readAgain = () =>
    place.isConnected &&
    profileLines(place).then(
      (lines) => fill(place, lines),
      () => {},
    );
  clearTimeout(poll);
  if (enabled && pending) poll = setTimeout(readAgain, POLL_MS);
  const topic = ([title, items]) => [
    h("p.muted", title),
    items.map((item) => h("div.quote.text", sourceLink(item, item.quote))),
  ];
  return topics.length ? topics.map(topic) : nothingLasting();
}

function otherWaysToAdd(user) {
  const item = JSON.stringify({ role: "user", content: t("I am allergic to peanuts.") });
  const address = new URL(userPath("/messages:batch", user), location.href).href.replaceAll("'", "%27");
  // The key itself stays off the screen.
  const lines = [
    `curl '${address}'`,
    hasKey() && '-H "Authorization: Bearer $QUOTH_API_KEY"',
    `-d '{"items": [${item}]}'`,
  ];
  return folded(
    t("Other ways to add messages"),
    h("p", h("a", { href: linkTo("data") }, t("Import your history from another app"))),
    h("pre", lines.filter(Boolean).join(" \\\n  ")),
  );
}
