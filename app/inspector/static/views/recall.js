import { linkWith } from "../address.js";
import { get, stream } from "../api.js";
import { h } from "../dom.js";
import { moment, number, t } from "../i18n.js";
import { inConversation, speaker } from "../messages.js";
import {
  card,
  chip,
  empty,
  endOfDay,
  facts,
  field,
  folded,
  heading,
  json,
  load,
  queryForm,
  timezone,
  warnings,
} from "../widgets.js";

const TONES = { ok: "good", partial: "warn", no_evidence: "warn" };

export default function recall(state) {
  const skill = field(t("Skill"), "skill", state.skill, {
    options: [["", t("Automatic")], ...(state.skill ? [state.skill] : [])],
  });
  const offer = ({ items }) => items.filter(({ name }) => name !== state.skill).map(({ name }) => h("option", name));
  get("v1/skills").then(
    (skills) => skill.control.append(...offer(skills)),
    () => {},
  ); // A recall reports the failure.
  const question = field(t("Question"), "q", state.q, { size: "wide", required: true, autofocus: true });
  return [
    heading(t("Recall"), t("Ask about what was said. Every claim carries a quote that the server has checked.")),
    card("", queryForm(t("Ask"), question, skill, field(t("As of"), "as_of", state.as_of, { type: "date" }))),
    state.q ? run(state) : examples(),
  ];
}

function examples() {
  const questions = [t("What did we talk about?"), t("What do I like to eat?"), t("What are my plans?")];
  return h(
    "p.row.muted",
    t("Try:"),
    questions.map((q) => h("a", { href: linkWith({ q }) }, q)),
  );
}

function run(state) {
  const steps = h("ol.steps.stack.tight", { "aria-live": "polite" });
  const trace = card(t("Steps"), steps);
  const source = h("div.stack");
  const outcome = load(async () => {
    const began = performance.now();
    const body = { question: state.q, skill: state.skill, as_of: endOfDay(state.as_of), timezone: timezone() };
    steps.replaceChildren();
    const result = await stream("v1/recall", body, (each) => steps.append(step(each)));
    const open = (citation) =>
      load(async () => card(t("In its conversation"), await inConversation(citation, 3, body.as_of)), source);
    return [view(result, open), limits(result, performance.now() - began)];
  });
  return h("div.columns", h("div.stack", outcome), h("div.stack", source, trace));
}

function step({ tool, arguments: given, hits, error, ms }) {
  const said = Object.entries(given).map(
    ([name, value]) => `${name}: ${typeof value === "string" ? value : JSON.stringify(value)}`,
  );
  const counts = [hits.length > 0 && t("hits: {0}", hits.length), t("{0} ms", Math.round(ms))]
    .filter(Boolean)
    .join(" · ");
  return h(
    "li",
    h("div.row.spread", h("code", tool), h("span.muted", counts)),
    h("p.muted", said.join(", ")),
    error && h("p.notice.warn", error),
  );
}

function view(result, open) {
  const messages = new Map(result.evidence.map((message) => [message.message_id, message]));
  const buttons = [];
  function quote(citation, match) {
    const message = messages.get(citation.message_id);
    const onclick = () => {
      for (const each of buttons) each.ariaCurrent = each === button ? "true" : null;
      open(citation);
    };
    const button = h(
      "button.item",
      { onclick },
      h("span.text", `“${citation.quote}”`),
      h("span.muted", `${speaker(message)} · ${moment(message.ts)}`),
      match === "weak" && h("span.muted", t("Only possibly relevant")),
    );
    buttons.push(button);
    return button;
  }
  // An extractive claim has a rank, and its text is only its quotes. The best comes first, and so is opened.
  const byRank = result.claims.toSorted((one, other) => one.rank - other.rank);
  const claims = byRank.map(({ text, citations, match, rank }) =>
    h(
      "div.stack.tight",
      !rank && text !== citations[0].quote && h("p.text", text),
      citations.map((citation) => quote(citation, match)),
    ),
  );
  buttons[0]?.click();
  return card(
    "",
    h(
      "div.row",
      h("h2", t("Claims")),
      chip(t(result.status), TONES[result.status]),
      chip(t(result.mode)),
      chip(result.skill),
    ),
    warnings(result.warnings),
    result.answer && h("p.answer.text", result.answer),
    claims.length ? h("div.stack.tight", claims) : empty(result.memory_view || t("No claim could be made.")),
    claims.length > 0 && result.notes.map((note) => h("p.text", chip(t("Stored note")), ` ${note.content}`)),
    result.data !== null && folded(t("Structured result"), json(result.data)),
    claims.length > 0 && folded(t("The text for a prompt"), h("pre", result.memory_view)),
  );
}

function limits({ limits: bounds, usage }, ms) {
  const { since, until } = bounds.time_range;
  return card(
    t("Limits and cost"),
    facts([
      [t("Time"), t("{0} ms", Math.round(ms))],
      [t("View tokens"), `${number(usage.view_tokens)} / ${number(bounds.max_tokens)}`],
      [t("Model calls"), number(usage.model_calls)],
      [t("Model tokens"), number(usage.total_tokens)],
      [t("Messages considered"), number(bounds.messages_considered)],
      [t("Embedded"), `${number(bounds.coverage.embedded)} / ${number(bounds.coverage.messages)}`],
      [t("Role"), bounds.role && t(bounds.role)],
      [t("Since"), since && moment(since)],
      [t("Until"), until && moment(until)],
      [t("As of"), bounds.as_of && moment(bounds.as_of)],
    ]),
  );
}
