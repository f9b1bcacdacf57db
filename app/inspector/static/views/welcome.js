// What an instance with no users shows.

import { go, link } from "../address.js";
import { segment, write } from "../api.js";
import { h } from "../dom.js";
import { t } from "../i18n.js";
import { card, field, form, heading } from "../widgets.js";

export default function welcome() {
  const curl = `curl ${new URL("v1/users/ada/messages:batch", location.href)} \\
  -d '{"items": [{"role": "user", "content": "I am allergic to peanuts."}]}'`;
  const fields = [
    field(t("User"), "user", "ada", { required: true }),
    field(t("Message"), "content", t("I am allergic to peanuts."), { size: "wide", required: true }),
  ];
  async function store({ user, content }) {
    await write("POST", `v1/users/${segment(user)}/messages:batch`, { items: [{ role: "user", content }] });
    go(link({ view: "history", user }));
  }
  return [
    heading(t("Nothing is remembered yet"), t("Quoth keeps what was said, and quotes it back with proof.")),
    card(
      t("Add the first message"),
      form(t("Store"), fields, store),
      h("p.muted", t("Or from a terminal:")),
      h("pre", curl),
    ),
    card(
      t("Bring your history"),
      h(
        "p",
        h("a", { href: link({ view: "data", user: "me" }) }, t("Import a ChatGPT or Claude export, or a CSV file")),
      ),
    ),
  ];
}
