// The claims of a recall, best first, with weak ones shown as weak.

import { h } from "./dom.js";
import { moment, t } from "./i18n.js";
import { speaker } from "./messages.js";
import { chip, empty } from "./widgets.js";

/** `frame` wraps the parts of one quote in a button or a link. */
export function claimList(result, frame) {
  const messages = new Map(result.evidence.map((message) => [message.message_id, message]));
  function quote(citation, isWeak) {
    const message = messages.get(citation.message_id);
    const strength = isWeak && chip(t("Only possibly relevant"), "warn");
    const origin = h("span.row.muted", `${speaker(message)} · ${moment(message.ts)}`, strength);
    const element = frame(citation, [h("span.text", `“${citation.quote}”`), origin], isWeak);
    element.classList.add("item", isWeak ? "weak" : "strong");
    return element;
  }
  // A claim with a rank is extractive. Its text only repeats its quotes, so it is not shown.
  const claim = ({ text, citations, match, rank }) => [
    !rank && text !== citations[0].quote && h("p.text", text),
    citations.map((citation) => quote(citation, (match ?? result.match) === "weak")),
  ];
  const claims = result.claims.toSorted((one, other) => one.rank - other.rank).map(claim);
  return [
    result.match === "weak" &&
      h("p.notice.warn", t("Nothing that was said clearly bears on this. These lines come closest.")),
    claims.length ? h("div.stack.tight", claims) : empty(t("Nothing that was said bears on this.")),
    result.notes.map((note) => h("p.text", chip(t("Stored note")), ` ${note.content}`)),
  ];
}
