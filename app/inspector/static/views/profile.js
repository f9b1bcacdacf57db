// The profile: what the user has said about themselves, by topic.

import { get, userPath } from "../api.js";
import { h } from "../dom.js";
import { day, t } from "../i18n.js";
import { TOPICS } from "../labels.js";
import { sourceLink } from "../messages.js";
import { messageActions } from "../removal.js";
import { card, empty, heading, load, warnings } from "../widgets.js";

// This is far more than a context takes, so that a person sees every line that a context could include.
const MAX_TOKENS = 4000;

export default function profile() {
  const lead = t(
    "What is remembered about this person, in their own words. Retract a message to stop its use, or erase it for good.",
  );
  return [heading(t("Profile"), lead), load(topicCards)];
}

async function topicCards() {
  const { topics, warnings: serverWarnings } = await readProfile(MAX_TOKENS);
  const line = (item) =>
    h(
      "div.item",
      h("p.text", item.quote),
      h("div.row.spread", h("span.muted", sourceLink(item, t("Said on {0}", day(item.ts)))), messageActions(item)),
    );
  const cards = topics.map(([title, items]) => card(title, h("div.stack.tight", items.map(line))));
  return [warnings(serverWarnings), cards.length ? h("div.columns", cards) : card("", nothingLasting())];
}

/** Reads each topic's title with its lines. Without `max_tokens`, it gives as many lines as a context takes. */
export async function readProfile(max_tokens) {
  const { items, warnings: serverWarnings } = await get(userPath("/profile"), { max_tokens });
  const topics = Object.entries(TOPICS).map(([name, title]) => [title, items.filter(({ topic }) => topic === name)]);
  return { topics: topics.filter(([, lines]) => lines.length), warnings: serverWarnings };
}

export const nothingLasting = () => empty(t("Nothing lasting has been said yet, such as a home, a job or an allergy."));
