import { get, userPath } from "../api.js";
import { h } from "../dom.js";
import { day, t } from "../i18n.js";
import { TOPICS } from "../labels.js";
import { sourceLink } from "../messages.js";
import { messageActions } from "../removal.js";
import { card, empty, heading, load, warnings } from "../widgets.js";

const MAX_TOKENS = 4000; // Far more than a context takes, so that a person sees what one might come to hold.

export default function profile() {
  const lead = t(
    "What is remembered about this person, in their own words. Retract a message to stop its use, or erase it for good.",
  );
  return [heading(t("Profile"), lead), load(topicCards)];
}

async function topicCards() {
  const { topics, warnings: said } = await readProfile(MAX_TOKENS);
  const line = (item) =>
    h(
      "div.item",
      h("p.text", item.quote),
      h("div.row.spread", h("span.muted", sourceLink(item, t("Said on {0}", day(item.ts)))), messageActions(item)),
    );
  const cards = topics.map(([title, items]) => card(title, h("div.stack.tight", items.map(line))));
  return [warnings(said), cards.length ? h("div.columns", cards) : card("", nothingLasting())];
}

/** Each topic's title, with its lines. By default, as many as a context takes. */
export async function readProfile(max_tokens) {
  const { items, warnings: said } = await get(userPath("/profile"), { max_tokens });
  const topics = Object.entries(TOPICS).map(([name, title]) => [title, items.filter(({ topic }) => topic === name)]);
  return { topics: topics.filter(([, lines]) => lines.length), warnings: said };
}

export const nothingLasting = () => empty(t("Nothing lasting has been said yet, such as a home, a job or an allergy."));
