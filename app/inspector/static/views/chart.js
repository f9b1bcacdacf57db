// The chart of messages over time, which chooses a range.

import { go, linkWith } from "../address.js";
import { h } from "../dom.js";
import { moment, t } from "../i18n.js";
import { empty } from "../widgets.js";

/** Drag, or press the arrow keys with Shift and then Enter, to choose a range. */
export default function chart({ items }) {
  if (!items.length) return empty(t("No messages."));
  const highestCount = Math.max(...items.map(({ messages }) => messages));
  let anchor = null; // The index of the bar where the selection began.
  const rangeTo = (index) => ({ first: Math.min(anchor ?? index, index), last: Math.max(anchor ?? index, index) });
  function highlightTo(index) {
    const { first, last } = rangeTo(index);
    bars.forEach((bar, position) => bar.classList.toggle("chosen", position >= first && position <= last));
  }
  function chooseTo(index) {
    const { first, last } = rangeTo(index);
    go(linkWith({ since: items[first].since, until: items[last].until }));
  }
  function onKey(event, index) {
    if (event.key === "Enter") chooseTo(index);
    const nextIndex = index + { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    const nextBar = bars[nextIndex];
    if (!nextBar) return;
    anchor = event.shiftKey ? (anchor ?? index) : null;
    // Only one bar is a tab stop, so that Tab leaves the chart in one press.
    bars[index].tabIndex = -1;
    nextBar.tabIndex = 0;
    nextBar.focus();
    highlightTo(nextIndex);
  }
  const bars = items.map(({ since, messages }, index) => {
    const label = `${moment(since)} · ${t("Messages: {0}", messages)}`;
    const height = messages ? `max(3px, ${(100 * messages) / highestCount}%)` : "0";
    return h(
      "button",
      { title: label, "aria-label": label, tabindex: index ? -1 : 0, onkeydown: (event) => onKey(event, index) },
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
    onpointermove: (event) => plot.hasPointerCapture(event.pointerId) && highlightTo(barAt(event)),
    onpointerup: (event) => plot.hasPointerCapture(event.pointerId) && chooseTo(barAt(event)),
  };
  const plot = h("div.chart", { role: "group", "aria-label": t("Activity"), ...dragging }, bars);
  return h("div", plot, axis);
}

/** The last bar is open-ended unless a range is chosen. It is as wide as the others. */
function end(items) {
  const [last, previous = last] = items.toReversed();
  return last.until ?? 2 * Date.parse(last.since) - Date.parse(previous.since);
}
