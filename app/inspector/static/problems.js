// What a person is told when the server refuses something, or warns of it.

import { t } from "./i18n.js";
import { DATE_ORDERS, IMPORT_OPTIONS } from "./labels.js";

const MESSAGE_BY_STATUS = {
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

/** An error whose `message` is in plain words and translated, and whose `detail` is the server's English text. */
export function failure(status, body) {
  const error = new Error(
    knownRewording(body?.detail ?? "") ?? MESSAGE_BY_STATUS[status] ?? t("The server ran into a problem."),
  );
  return Object.assign(error, { status, detail: body?.detail });
}

// The server words its warnings and refusals for programmers, in English. Those that ordinary use meets are reworded here.
const REWORDED = [
  [/^Not everything fitted/, () => t("Not everything fitted in the budget.")],
  [/(\d+) .*did not fit in max_tokens/, (count) => t("There is more than fits here. Left out: at least {0}.", count)],
  [
    /^The profile has not yet taken in the last (\d+)/,
    (count) => t("The profile is catching up. Messages to go: {0}.", count),
  ],
  [/still waiting to be embedded/, () => t("Some messages cannot be found by meaning yet, only by their words.")],
  [/^No embedding model is set/, () => t("No embedding model is set, so only keywords are searched.")],
  [/^Only the agent can fill/, () => t("This kind of answer needs a chat model, so only quotes are shown.")],
  [/: has its newest message first/, () => t("The file has its newest message first, and was read from its end.")],
  [
    /: (\d+) messages have no time/,
    (count) => t("Messages with no time: {0}. Each takes the time of the one before, or of the import.", count),
  ],
  [
    /: is not UTF-8, and was read as (\S+)\. /,
    (encoding) => t("The file was read as {0}. If its text looks wrong, give its encoding in its options.", encoding),
  ],
  [
    /^This is a chat between people \((.*)\), and it/,
    (names) =>
      t(
        "Which of these is you: {0}? Give that as your name in the chat, or none of it will enter your profile. If it is already imported, undo that first.",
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
  [
    /^Nobody of the name given speaks here, so (.*) counts/,
    (name) => t("Nobody of your name speaks here, so {0} counts as another person.", name),
  ],
  [
    /already stored, and keeps its first/,
    () => t("Some of it is already stored, and stays as it was. To store it differently, undo its first import."),
  ],
  [
    /is neither JSON nor CSV with a header/,
    () => t("No messages were recognised. If this is a table, name its column with the text in the options below."),
  ],
  [
    /its text seems to lie in '(.*)', which/,
    (name) => t("The text may be in “{0}”. Name the column with the text, and any reply, below.", name),
  ],
  [
    /its speaker seems to lie in '(.*)', which/,
    (name) => t("The speaker may be in “{0}”. Name the column with the speaker below, or type “none”.", name),
  ],
  [
    /its time seems to lie in '(.*)', which/,
    (name) => t("The time may be in “{0}”. Name the column with the time below, or type “none”.", name),
  ],
  [/^timezone: /, () => t("That is not a known time zone. Give one such as Europe/London or Asia/Shanghai.")],
  [/^max_tokens: is too few/, () => t("That budget is too small even for the newest message.")],
  [/^schema: not a JSON Schema/, () => t("That is not a valid JSON Schema.")],
  [/^content\.([^:]+): /, (name) => t("“{0}” does not fit the schema.", name)],
];

function knownRewording(text) {
  const [pattern, say] = REWORDED.find(([candidate]) => candidate.test(text)) ?? [];
  return pattern && say(pattern.exec(text)[1]);
}

/** Rewords one of the server's sentences for a person who is no programmer. */
export const reworded = (text) => knownRewording(text) ?? withoutFlags(text);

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
