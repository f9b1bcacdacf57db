// The relations between the newest notes, drawn.

import { linkTo } from "../address.js";
import { get, userPath } from "../api.js";
import { h } from "../dom.js";
import { t } from "../i18n.js";
import { RELATIONS } from "../labels.js";
import { card, chip, empty, warnings } from "../widgets.js";

const [WIDTH, HEIGHT, MARGIN] = [1100, 440, 110];
const [NODES, LABELLED, ROUNDS] = [150, 40, 250];

export default async function graph() {
  const {
    nodes,
    edges,
    node_count,
    edge_count,
    warnings: said,
  } = await get(userPath("/notes:graph"), { limit: NODES });
  if (!nodes.length) return card("", empty(t("No notes.")));
  const places = layOut(nodes, edges);
  const arrow = h(
    "marker",
    { id: "arrow", viewBox: "0 0 10 10", refX: 19, refY: 5, markerWidth: 5, markerHeight: 5, orient: "auto" },
    h("path", { d: "M0 0 10 5 0 10z" }),
  );
  const lines = edges.toReversed().map(({ type, from_id, to_id, reason }) => {
    const [from, to] = [places.get(from_id), places.get(to_id)];
    return h(`line.${type}`, { x1: from.x, y1: from.y, x2: to.x, y2: to.y }, h("title", reason));
  });
  const drawing = h(nodes.length > LABELLED ? "svg.graph.crowded" : "svg.graph", {
    viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
    role: "group",
    "aria-label": t("Graph"),
  });
  drawing.append(arrow, ...lines, ...nodes.map((note) => dot(note, places.get(note.note_id))));
  const counts =
    t("Notes: {0}. Relations: {1}.", node_count, edge_count) +
    (nodes.length < node_count ? ` ${t("The newest {0} are drawn.", nodes.length)}` : "");
  const legend = h(
    "div.row",
    chip(RELATIONS.same_topic),
    chip(`${RELATIONS.causal} →`, "warn"),
    chip(RELATIONS.contradiction, "bad"),
  );
  return card("", h("div.row.spread", h("p.muted", counts), legend), warnings(said), h("div.scroll", drawing));
}

function dot({ note_id, content, status, tier }, { x, y }) {
  const anchor = document.createElementNS("http://www.w3.org/2000/svg", "a");
  const characters = [...content.slice(0, 80)];
  const most = /\p{sc=Han}/u.test(content) ? 14 : 28;
  // The attribute, since `href` of an SVG link is no plain property.
  anchor.setAttribute("href", linkTo("notes", { note: note_id }));
  anchor.classList.add(status);
  anchor.append(
    h("title", content.slice(0, 300)),
    h("circle", { cx: x, cy: y, r: tier === "L2" ? 8 : 11 }),
    h("text", { x, y: y + 26 }, characters.slice(0, most).join("") + (characters.length > most ? "…" : "")),
  );
  return anchor;
}

/** Notes repel each other and edges pull. It starts from a spiral, so the same graph is always drawn the same. */
function layOut(nodes, edges) {
  const spiral = (at) => ({ x: Math.sqrt(at + 1) * Math.cos(2.4 * at), y: Math.sqrt(at + 1) * Math.sin(2.4 * at) });
  const places = new Map(nodes.map(({ note_id }, at) => [note_id, spiral(at)]));
  const points = [...places.values()];
  for (let round = 0; round < ROUNDS; round++) {
    const heat = 0.15 * (1 - round / ROUNDS);
    const push = (a, b, force) => {
      const [dx, dy] = [a.x - b.x, a.y - b.y];
      const step = Math.max(-0.3, Math.min(0.3, heat * force(Math.hypot(dx, dy) + 0.01)));
      [a.x, a.y, b.x, b.y] = [a.x + dx * step, a.y + dy * step, b.x - dx * step, b.y - dy * step];
    };
    points.forEach((a, at) => points.slice(0, at).forEach((b) => push(a, b, (distance) => 1 / distance ** 2)));
    for (const { from_id, to_id } of edges)
      push(places.get(from_id), places.get(to_id), (distance) => Math.min(0, 1.2 / distance - 1));
    for (const point of points) push(point, { x: 0, y: 0 }, () => -0.6);
  }
  for (const [axis, size, margin] of [
    ["x", WIDTH, MARGIN],
    ["y", HEIGHT, MARGIN / 2.5],
  ]) {
    const values = points.map((point) => point[axis]);
    const [least, range] = [Math.min(...values), Math.max(...values) - Math.min(...values)];
    for (const point of points)
      point[axis] = range ? margin + ((size - 2 * margin) * (point[axis] - least)) / range : size / 2;
  }
  return places;
}
