// Imports under way. Each keeps its user, its options and its report, whichever view is on screen.

import { current, link, refresh } from "./address.js";
import { fill, h } from "./dom.js";
import { action } from "./forms.js";
import { t } from "./i18n.js";
import { FILE_OPTIONS, optionsForm } from "./options.js";
import { reworded } from "./problems.js";
import { eraseImport } from "./removal.js";
import { importReport } from "./report.js";
import { upload } from "./upload.js";
import { folded, problem } from "./widgets.js";

const jobs = new Set();
let queue = Promise.resolve(); // One file at a time, in the order given.
let notifyView = () => {};

export const onImportChange = (listener) => (notifyView = listener);
export const importsOf = (user) => [...jobs].filter((job) => job.user === user);
export const hasRunningImports = () => [...jobs].some((job) => job.state === "running");

const isOnScreen = (job) => current().view === "data" && job.user === current().user;

/** A line above any other view, for each import that is running or whose outcome has not been seen. */
export function showImportsElsewhere() {
  for (const job of jobs) job.isSeen ||= isOnScreen(job) && job.state !== "running";
  const line = (job) =>
    h(
      "p.notice.row",
      h("a", { href: link({ view: "data", user: job.user }) }, t("{0}, for {1}", job.file.name, job.user)),
      job.summary,
    );
  fill(document.querySelector("#jobs"), [...jobs].filter((job) => !job.isSeen && !isOnScreen(job)).map(line));
  notifyView();
}

export class ImportJob {
  element = h("div.item.stack.tight");
  state = "running"; // It becomes "previewed", "refused" or "finished".
  summary = "";
  isSeen = false;
  isDryRun = true;
  #options = {};
  #body = h("div.stack.tight");
  #fileOptions = folded(
    t("Options for this file"),
    optionsForm(FILE_OPTIONS, {}, (options) => this.preview(options)),
  );
  #latestRun = 0;

  constructor(user, file, options) {
    Object.assign(this, { user, file });
    fill(this.element, h("strong", file.name), this.#body, this.#fileOptions);
    jobs.add(this);
    this.preview(options);
  }

  preview(options) {
    Object.assign(this.#options, options);
    this.#run(true);
  }

  /** Stores the file, with the same options as the preview on screen. */
  store() {
    this.#run(false);
  }

  #run(isDryRun) {
    const run = ++this.#latestRun;
    const options = { ...this.#options, dry_run: isDryRun };
    // Changing an option starts a new run, and an older run must not overwrite what the new one shows.
    const ifLatest =
      (show) =>
      (...values) =>
        run === this.#latestRun && show(...values);
    const progress = ifLatest((text, value, max) =>
      this.#show("running", text, h("p.loading", text), h("progress", { value, max, "aria-label": text })),
    );
    this.isDryRun = isDryRun;
    progress(t("Waiting"), 0, 1);
    queue = queue
      .then(ifLatest(() => upload(this.user, this.file, options, progress)))
      .then(ifLatest((report) => this.#report(report)))
      .catch(ifLatest((error) => this.#refuse(error)));
  }

  #report(report) {
    const hasNew = report.inserted + report.revisions_inserted > 0;
    const { summary, body } = importReport(report, hasNew);
    if (report.dry_run) {
      const store = hasNew && action(t("Import into {0}", this.user), () => this.store(), "primary");
      return this.#show(hasNew ? "previewed" : "refused", summary, body, this.#buttons(store));
    }
    const history = h("a", { href: link({ view: "history", user: this.user }) }, t("History"));
    const undo = hasNew && action(t("Undo this import…"), () => this.#undo(report.import_id));
    this.#show("finished", summary, body, this.#buttons(history, undo));
    return isOnScreen(this) && refresh();
  }

  /** The server's reason says how to mend the file, so it is shown even where the page has no translation of it. */
  #refuse({ message, detail }) {
    const summary = this.isDryRun
      ? t("This file was not imported.")
      : t("The import stopped. A repeat adds only what is missing.");
    const notice = problem({ message: `${summary} ${detail ? reworded(detail) : message}`, detail });
    this.isDryRun = true;
    this.#fileOptions.open = true;
    this.#show("refused", summary, notice, this.#buttons(action(t("Try again"), () => this.#run(true))));
  }

  async #undo(importId) {
    if (await eraseImport(this.user, importId)) this.remove();
  }

  remove() {
    jobs.delete(this);
    this.element.remove();
    showImportsElsewhere();
  }

  #buttons(...first) {
    return h(
      "div.row",
      first,
      action(t("Close"), () => this.remove()),
    );
  }

  #show(state, summary, ...content) {
    Object.assign(this, { state, summary, isSeen: false });
    fill(this.#body, content);
    this.#fileOptions.hidden = !this.isDryRun;
    showImportsElsewhere();
  }
}
