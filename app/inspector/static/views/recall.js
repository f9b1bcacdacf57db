// A question, the claims that answer it, and the steps that found them.

import { linkWith } from "../address.js";
import { get, stream } from "../api.js";
import { claimList } from "../claims.js";
import { h } from "../dom.js";
import { field, queryForm } from "../forms.js";
import { moment, number, t } from "../i18n.js";
import { label, MODES, RECALL_STATUSES, ROLES, SKILLS, STEPS } from "../labels.js";
import { inConversation } from "../messages.js";
import { card, chip, endOfDay, facts, folded, heading, json, load, timezone, warnings } from "../widgets.js";

const SKILL_CREATOR = "retrieval-skill-creator"; // It guides a coding agent, and answers no question.
const ONE_COLUMN = "(max-width: 820px)";

export default function recall(state) {
  const question = field(t("Question"), "q", state.q, { size: "wide", required: true, autofocus: true });
  const asOf = field(t("As of"), "as_of", state.as_of, { type: "date", max: "9999-12-31" });
  return [
    heading(t("Recall"), t("Ask about what was said. Every claim carries a quote that the server has checked.")),
    card("", queryForm(t("Ask"), question, skillField(state.skill), asOf)),
    state.q ? run(state) : examples(),
  ];
}

function skillField(chosen) {
  const options = { "": t("Automatic"), ...(chosen && { [chosen]: label(SKILLS, chosen) }) };
  const skill = field(t("Kind of answer"), "skill", chosen, { options });
  function offer({ items }) {
    const others = items.filter(({ name }) => name !== chosen && name !== SKILL_CREATOR);
    skill.control.append(...others.map(({ name }) => h("option", { value: name }, label(SKILLS, name))));
  }
  get("v1/skills").then(offer, () => {}); // A recall reports the failure.
  return skill;
}

function examples() {
  const questions = [t("What did we talk about?"), t("What do I like to eat?"), t("What are my plans?")];
  return h("p.row.muted", t("Try:"), ...questions.map((q) => h("a", { href: linkWith({ q }) }, q)));
}

function run(state) {
  const steps = h("ol.steps.stack.tight", { "aria-live": "polite" });
  const source = h("div.stack");
  const outcome = load(async () => {
    const began = performance.now();
    const body = { question: state.q, skill: state.skill, as_of: endOfDay(state.as_of), timezone: timezone() };
    steps.replaceChildren();
    const result = await stream("v1/recall", body, (done) => steps.append(step(done)));
    const view = claimsCard(result, quoteButtons(source, body.as_of), performance.now() - began);
    view.querySelector("button.item")?.click();
    return view;
  });
  return h("div.columns", h("div.stack", outcome), h("div.stack", source, card(t("Steps"), steps)));
}

/** Makes the buttons that open a quote in `source`, which on a phone moves to just below the one that was tapped. */
function quoteButtons(source, as_of) {
  let opened = null;
  return (citation, parts, isWeak) => {
    function onclick(event) {
      if (opened) opened.ariaCurrent = null;
      opened = Object.assign(button, { ariaCurrent: "true" });
      if (matchMedia(ONE_COLUMN).matches) button.after(source);
      source.classList.toggle("uncertain", isWeak);
      load(async () => {
        const messages = await inConversation(citation, 2, { as_of });
        // The page moves for a person's click, and not when the best quote opens by itself.
        if (event.isTrusted) setTimeout(() => messages.querySelector("mark")?.scrollIntoView({ block: "nearest" }));
        return card(t("In its conversation"), messages);
      }, source);
    }
    const button = h("button", { onclick }, parts);
    return button;
  };
}

function step({ tool, arguments: given, hits, error, ms }) {
  const counts = [hits.length > 0 && t("Messages: {0}", hits.length), t("{0} ms", Math.round(ms))];
  const query = given.query ?? given.query_text;
  return h(
    "li",
    h("div.row.spread", h("span", label(STEPS, tool)), h("span.muted", counts.filter(Boolean).join(" · "))),
    typeof query === "string" && h("p.muted", `“${query}”`),
    error && folded(t("This step failed"), error),
  );
}

function claimsCard(result, quoteButton, ms) {
  const status = result.status !== "ok" && chip(RECALL_STATUSES[result.status], "warn");
  return card(
    "",
    h("div.row", h("h2", t("What was said")), status, chip(MODES[result.mode])),
    warnings(result.warnings),
    result.answer && h("p.answer.text", result.answer),
    claimList(result, quoteButton),
    result.data !== null && folded(t("Structured result"), json(result.data)),
    result.claims.length > 0 && folded(t("The text for a prompt"), h("pre", result.memory_view)),
    limits(result, ms),
  );
}

function limits({ limits: bounds, usage }, ms) {
  const { since, until } = bounds.time_range;
  return folded(
    t("Limits and cost"),
    facts([
      [t("Time"), t("{0} ms", Math.round(ms))],
      [t("View tokens"), `${number(usage.view_tokens)} / ${number(bounds.max_tokens)}`],
      [t("Model calls"), number(usage.model_calls)],
      [t("Model tokens"), number(usage.total_tokens)],
      [t("Messages considered"), number(bounds.messages_considered)],
      [t("Searchable by meaning"), `${number(bounds.coverage.embedded)} / ${number(bounds.coverage.messages)}`],
      [t("Role"), bounds.role && ROLES[bounds.role]],
      [t("Since"), since && moment(since)],
      [t("Until"), until && moment(until)],
      [t("As of"), bounds.as_of && moment(bounds.as_of)],
    ]),
  );
}
