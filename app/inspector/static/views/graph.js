// The relations between the newest notes, drawn.

import { linkTo } from "../address.js";
import { get, userPath } from "../api.js";
import { h } from "../dom.js";
import { t } from "../i18n.js";
import { RELATIONS } from "../labels.js";
import { card, chip, empty, warnings } from "../widgets.js";

const WIDTH = 1100;
const HEIGHT = 440;
const MARGIN = 110;
const MAX_NODES = 150;
const MAX_LABELLED_NODES = 40;
const LAYOUT_ROUNDS = 250;

export default async function graph() {
  const {
    nodes,
    edges,
    node_count,
    edge_count,
    warnings: serverWarnings,
  } = await get(userPath("/notes:graph"), { limit: MAX_NODES });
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
  const drawing = h(nodes.length > MAX_LABELLED_NODES ? "svg.graph.crowded" : "svg.graph", {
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
  return card(
    "",
    h("div.row.spread", h("p.muted", counts), legend),
    warnings(serverWarnings),
    h("div.scroll", drawing),
  );
}

function dot({ note_id, content, status, tier }, { x, y }) {
  const anchor = document.createElementNS("http://www.w3.org/2000/svg", "a");
  const characters = [...content.slice(0, 80)];
  const labelLength = /\p{sc=Han}/u.test(content) ? 14 : 28;
  // The `href` property of an SVG link is read-only, so the attribute is set.
  anchor.setAttribute("href", linkTo("notes", { note: note_id }));
  anchor.classList.add(status);
  anchor.append(
    h("title", content.slice(0, 300)),
    h("circle", { cx: x, cy: y, r: tier === "L2" ? 8 : 11 }),
    h(
      "text",
      { x, y: y + 26 },
      characters.slice(0, labelLength).join("") + (characters.length > labelLength ? "…" : ""),
    ),
  );
  return anchor;
}

/** Gives each note a point. It starts from a spiral and not at random, so the same graph is always drawn the same. */
function layOut(nodes, edges) {
  const places = new Map(nodes.map(({ note_id }, index) => [note_id, onSpiral(index)]));
  const points = [...places.values()];
  const relatedPairs = edges.map(({ from_id, to_id }) => [places.get(from_id), places.get(to_id)]);
  for (let round = 0; round < LAYOUT_ROUNDS; round++) {
    // The steps shrink in each round, so that the points come to rest.
    applyForces(points, relatedPairs, 0.15 * (1 - round / LAYOUT_ROUNDS));
  }
  stretch(points, "x", WIDTH, MARGIN);
  stretch(points, "y", HEIGHT, MARGIN / 2.5);
  return places;
}

function onSpiral(index) {
  const radius = Math.sqrt(index + 1);
  const angle = 2.4 * index; // The golden angle, which spreads points evenly.
  return { x: radius * Math.cos(angle), y: radius * Math.sin(angle) };
}

/** All notes repel each other, related ones attract, and the centre keeps unrelated ones from drifting away. */
function applyForces(points, relatedPairs, strength) {
  const repulsion = (distance) => strength / distance ** 2;
  const attraction = (distance) => strength * Math.min(0, 1.2 / distance - 1);
  points.forEach((point, index) => points.slice(0, index).forEach((other) => pushApart(point, other, repulsion)));
  for (const [from, to] of relatedPairs) pushApart(from, to, attraction);
  for (const point of points) pushApart(point, { x: 0, y: 0 }, () => -0.6 * strength);
}

/** Moves both points by a share of the distance between them. A negative force pulls them together. */
function pushApart(one, other, forceAt) {
  const dx = one.x - other.x;
  const dy = one.y - other.y;
  const share = Math.max(-0.3, Math.min(0.3, forceAt(Math.hypot(dx, dy) + 0.01)));
  one.x += dx * share;
  one.y += dy * share;
  other.x -= dx * share;
  other.y -= dy * share;
}

/** Scales the points along one axis to fill the drawing. */
function stretch(points, axis, size, margin) {
  const values = points.map((point) => point[axis]);
  const least = Math.min(...values);
  const range = Math.max(...values) - least;
  for (const point of points) {
    point[axis] = range ? margin + ((size - 2 * margin) * (point[axis] - least)) / range : size / 2;
  }
}
