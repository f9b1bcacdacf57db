// The chart of messages over time, which chooses a range.

import { go, linkWith } from "../address.js";
import { h } from "../dom.js";
import { moment, t } from "../i18n.js";
import { empty } from "../widgets.js";

/** Drag, or press the arrow keys with Shift and then Enter, to choose a range. */
export default function chart({ items }) {
  if (!items.length) return empty(t("No messages."));
  const most = Math.max(...items.map(({ messages }) => messages));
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
    const height = messages ? `max(3px, ${(100 * messages) / most}%)` : "0";
    return h(
      "button",
      { title: label, "aria-label": label, tabindex: at ? -1 : 0, onkeydown: (event) => move(event, at) },
      h("span", { style: { height } }),
    );
  });
  const hint = t("Drag to choose a range, or use Shift, the arrow keys and Enter.");
  const axis = h(
    "div.row.spread.muted",
    h("span", moment(items[0].since)),
    h("span.hint", hint),
    h("span", moment(end(items))),
  );
  function barAt({ clientX }) {
    const { left, width } = plot.getBoundingClientRect();
    return Math.min(bars.length - 1, Math.max(0, Math.floor((bars.length * (clientX - left)) / width)));
  }
  // The pointer is captured, so a drag that ends past an edge chooses up to that edge.
  const dragging = {
    onpointerdown(event) {
      plot.setPointerCapture(event.pointerId);
      anchor = barAt(event);
    },
    onpointermove: (event) => plot.hasPointerCapture(event.pointerId) && paint(barAt(event)),
    onpointerup: (event) => plot.hasPointerCapture(event.pointerId) && choose(barAt(event)),
  };
  const plot = h("div.chart", { role: "group", "aria-label": t("Activity"), ...dragging }, bars);
  return h("div", plot, axis);
}

/** The last bar is open-ended unless a range is chosen. It is as wide as the others. */
function end(items) {
  const [last, previous = last] = items.toReversed();
  return last.until ?? 2 * Date.parse(last.since) - Date.parse(previous.since);
}
