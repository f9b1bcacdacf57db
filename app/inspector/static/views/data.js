// Importing, exporting and erasing a user's data.

import { current, refresh } from "../address.js";
import { request, userPath } from "../api.js";
import { h } from "../dom.js";
import { action, field, form } from "../forms.js";
import { t } from "../i18n.js";
import { ImportJob, importsOf, onImportChange } from "../imports.js";
import { optionsForm, SHARED_OPTIONS } from "../options.js";
import { eraseImport, eraseUser } from "../removal.js";
import { card, heading, timezone } from "../widgets.js";

// Each user's import options. They are kept here so that, like the imports, they outlast a change of view.
const chosenOptions = new Map();

export default function data({ user }) {
  return [
    heading(t("Data"), t("Bring history in, take it out, or erase it.")),
    importCard(user),
    h("div.columns.three", exportCard(user), undoCard(user), eraseCard(user)),
  ];
}

const optionsOf = (user) => chosenOptions.get(user) ?? { timezone: timezone() };

function importCard(user) {
  const storeAll = () => previewed().forEach((job) => job.store());
  const previewed = () => importsOf(user).filter((job) => job.state === "previewed");
  const all = action(t("Import all that are previewed"), storeAll, "primary");
  const offerAll = () => (all.hidden = previewed().length < 2);
  offerAll();
  onImportChange(offerAll);
  const list = h("div.stack", ...importsOf(user).map((job) => job.element));
  return card(t("Import into {0}", user), dropZone(), sharedOptions(user), h("div.row", all), list);
}

function dropZone() {
  function take(files) {
    document.activeElement.blur(); // A drop moves no focus, and a user's id that is still being typed applies on blur.
    const { user } = current();
    for (const file of files) new ImportJob(user, file, optionsOf(user));
    refresh();
  }
  const input = h("input", { type: "file", multiple: true, hidden: true, onchange: () => take([...input.files]) });
  const over = (event) => {
    event.preventDefault();
    zone.classList.toggle("over", event.type === "dragover");
    if (event.type === "drop") take([...event.dataTransfer.files]);
  };
  const zone = h(
    "div.drop.stack.tight",
    { ondragover: over, ondragleave: over, ondrop: over },
    h("p", t("Drop files here. You see a preview before anything is stored.")),
    h("p.muted", t("Exports of ChatGPT, Claude, Gemini, DeepSeek, WeChat, WhatsApp and others, or any JSON or CSV.")),
    h("button", { onclick: () => input.click() }, t("Choose files")),
    input,
  );
  return zone;
}

/** A change previews every waiting file again, so that what is stored is always what was previewed. */
function sharedOptions(user) {
  return optionsForm(SHARED_OPTIONS, optionsOf(user), (options) => {
    chosenOptions.set(user, options);
    for (const job of importsOf(user)) if (job.isDryRun) job.preview(options);
  });
}

function exportCard(user) {
  async function download() {
    const address = URL.createObjectURL(await (await request(userPath("/export", user))).blob());
    h("a", { href: address, download: `quoth-${user}.jsonl` }).click();
    setTimeout(() => URL.revokeObjectURL(address), 60_000);
  }
  return card(
    t("Export"),
    h("p.muted", t("Every message, and every version of working memory and notes, as JSON Lines.")),
    h("div.row", action(t("Download"), download, "plain")),
  );
}

function undoCard(user) {
  const id = field(t("Import id"), "import_id", "", {
    size: "wide",
    required: true,
    pattern: "\\s*[0-9a-fA-F\\-]{32,36}\\s*",
  });
  return card(
    t("Undo an earlier import"),
    h("p.muted", t("Erases what one import added. Its id is in its report.")),
    form(t("Undo…"), [id], ({ import_id }) => eraseImport(user, import_id.trim())),
  );
}

function eraseCard(user) {
  async function erase() {
    if (await eraseUser(user)) importsOf(user).forEach((job) => job.remove());
  }
  return card(
    t("Erase"),
    h("p.muted", t("Removes all of this user's data. To erase one conversation or message, open History.")),
    h("div.row", action(t("Erase {0}…", user), erase, "danger")),
  );
}
