// Taking things out of a user's memory: retracting, which can be undone, and erasing, which cannot.

import { current, goLater, link, linkWith, refresh } from "./address.js";
import { get, segment, unless404, userPath, write } from "./api.js";
import { h } from "./dom.js";
import { discardDrafts } from "./drafts.js";
import { action, dialog, field } from "./forms.js";
import { t } from "./i18n.js";
import { shortened } from "./messages.js";
import { announce } from "./widgets.js";

const announceErased = (user, { messages }) => announce(t("Messages erased for {0}: {1}.", user, messages));

export function messageActions({ message_id, retracted }) {
  const path = userPath("/messages");
  const change = (verb) => write("POST", `${path}:${verb}`, { message_ids: [message_id] }).then(refresh);
  const reinstate = () => change("reinstate").then(() => announce(t("The message is remembered again.")));
  async function retract() {
    await change("retract");
    const button = action(t("Undo"), reinstate);
    announce(t("The message is retracted. It stays in the log, and is no longer used."), { button });
  }
  return h(
    "div.row.actions",
    retracted ? action(t("Reinstate"), reinstate) : action(t("Retract"), retract),
    action(t("Erase…"), () => eraseMessage(`${path}/${segment(message_id)}`)),
  );
}

async function eraseMessage(path) {
  const [{ user, message: opened }, proceed] = [current(), goLater()];
  const next = opened ? link({ view: "history", user }) : linkWith({});
  // A line of the profile is only part of a message, so the person is shown what else would go.
  const message = await unless404(get(path));
  const excerpt = message ? `\n\n“${shortened(message.content)}”` : "";
  if (!(await dialog(t("Erase this message?"), t("The whole message is erased for good.") + excerpt, t("Erase"))))
    return;
  announceErased(user, await write("DELETE", path));
  proceed(next);
}

export async function eraseConversation(conversation) {
  const [{ user }, proceed, next] = [current(), goLater(), linkWith({ conversation: "" })];
  const path = userPath(`/conversations/${segment(conversation)}`);
  const { messages } = await get(path);
  const text = t("Its messages ({0}) and its working memory are erased for good.", messages);
  if (!(await dialog(t("Erase this conversation?"), text, t("Erase")))) return;
  announceErased(user, await write("DELETE", path));
  proceed(next);
}

/** Resolves to what was erased, or to null if the person cancels. */
export async function eraseImport(user, import_id) {
  const erase = (dry_run) => write("DELETE", userPath("/messages", user), undefined, { import_id, dry_run });
  const { messages, notes } = await erase(true);
  if (!messages && !notes) throw new Error(t("Nothing of that import is stored for {0}.", user));
  const text = t("What it added to {0} is erased. Messages: {1}. Notes: {2}.", user, messages, notes);
  if (!(await dialog(t("Undo this import?"), text, t("Erase")))) return null;
  const erased = await erase(false);
  announceErased(user, erased);
  return erased;
}

export async function eraseUser(user) {
  const proceed = goLater();
  const check = ({ typed }) => {
    if (typed !== user) throw new Error(t("That is not this user's id."));
  };
  const typed = field(t("Type the user's id to confirm"), "typed", "", { size: "whole" });
  const text = t("Removes all of this user's data. It cannot be undone.");
  if (!(await dialog(t("Erase {0}…", user), text, t("Erase"), [typed], check))) return false;
  announceErased(user, await write("DELETE", userPath("", user)));
  discardDrafts(user);
  proceed(link({ view: "data", user }));
  return true;
}
