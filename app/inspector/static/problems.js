// What a person is told when the server refuses something, or warns of it.

import { t } from "./i18n.js";
import { DATE_ORDERS, IMPORT_OPTIONS } from "./labels.js";

const BY_STATUS = {
  401: t("That key was refused."),
  403: t("This key is not allowed to do that."),
  404: t("That is not there any more."),
  409: t("Something changed meanwhile, so nothing was done. Open the view again to see it."),
  413: t("That is too large."),
  422: t("That could not be accepted."),
  429: t("There are too many requests. Try again in a moment."),
  502: t("The model did not give a usable answer."),
  503: t("That is not available at the moment."),
  504: t("The model did not give a usable answer."),
};

/** The error's message is for anyone, and its `detail` is the server's own account, in English. */
export function failure(status, body) {
  const error = new Error(BY_STATUS[status] ?? t("The server ran into a problem."));
  return Object.assign(error, { status, detail: body?.detail });
}

// The server words its warnings for programmers, in English. Those that ordinary use meets are reworded here.
const REWORDED = [
  [/^Not everything fitted/, () => t("Not everything fitted in the budget.")],
  [/^(\d+) .*did not fit in max_tokens/, (count) => t("There is more than fits here. Left out: at least {0}.", count)],
  [
    /^The profile has not yet taken in the last (\d+)/,
    (count) => t("The profile is catching up. Messages to go: {0}.", count),
  ],
  [/^No embedding model is set/, () => t("No embedding model is set, so only keywords are searched.")],
  [/^Only the agent can fill/, () => t("This kind of answer needs a chat model, so only quotes are shown.")],
  [/: has its newest message first/, () => t("The file has its newest message first, and was read from its end.")],
  [
    /: (\d+) messages have no time/,
    (count) => t("Messages with no time: {0}. Each takes the time of the one before, or of the import.", count),
  ],
  [
    /: is not UTF-8, and was read as (\S+)\. /,
    (encoding) =>
      t("The file was read as {0}. If its text looks wrong, give its encoding under “More options”.", encoding),
  ],
  [
    /^This is a chat between people \((.*)\), and it/,
    (names) =>
      t(
        "Which of these is you: {0}? Give that as your name in the chat, or none of it will enter your profile.",
        names,
      ),
  ],
  [
    /^(.*) is taken to be the user\. /,
    (name) => t("{0} is taken to be you. If that is someone else, give your own name in the chat.", name),
  ],
  [
    /: the date (\S+) is ambiguous/,
    (date) => t("The date {0} can be read in more than one way. Choose the order of dates.", date),
  ],
  [
    /^me: nobody of that name speaks here\. The speakers are (.*)\.$/,
    (names) => t("Nobody of that name speaks in this chat. The speakers are: {0}.", names),
  ],
];

/** A sentence of the server's, for a person to read. */
export function reworded(text) {
  for (const [pattern, say] of REWORDED) {
    const found = pattern.exec(text);
    if (found) return say(found[1]);
  }
  return withoutFlags(text);
}

/** The server's advice names the flags of `quoth import`. On this page, each of them is a field. */
function withoutFlags(text) {
  const quoted = (option) => `“${IMPORT_OPTIONS[option]}”`;
  const fieldOf = (whole, name) => {
    const option = name.replaceAll("-", "_");
    return Object.hasOwn(IMPORT_OPTIONS, option) ? quoted(option) : whole;
  };
  return text
    .replace(/ \(\w+ over HTTP\)/g, "")
    .replace(/\b(?:dmy|mdy|ymd)\b/g, (order) => `“${DATE_ORDERS[order]}”`)
    .replace(/--([a-z-]+)(?: NAME)?/g, fieldOf)
    .replace(/^(\w+)(?=: )/, fieldOf);
}
