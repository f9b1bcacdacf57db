// The report of an import, or of its preview.

import { h } from "./dom.js";
import { moment, number, t } from "./i18n.js";
import { FORMATS, label, PHRASES } from "./labels.js";
import { speaker } from "./messages.js";
import { reworded } from "./problems.js";
import { facts, table, warnings } from "./widgets.js";

const MAX_PROBLEMS = 20;

export function importReport(report, hasNew) {
  const summary = summarise(report, hasNew);
  const isClean = hasNew && !report.failed;
  const preview = report.preview.map((message) => [
    message.ts && moment(message.ts),
    speaker(message),
    message.content,
  ]);
  const problems = report.problems
    .slice(0, MAX_PROBLEMS)
    .map(({ file, position, message }) => [`${file}, ${position}`, reworded(message)]);
  const skipped = ([reason, count]) => h("p.muted", t("Left out {0}: {1}", count, label(PHRASES, reason)));
  const body = [
    h(isClean ? (report.dry_run ? "p.notice" : "p.notice.good") : "p.notice.warn", summary),
    counts(report),
    Object.entries(report.skipped).map(skipped),
    warnings(report.warnings),
    report.dry_run && preview.length > 0 && table([t("Time"), t("Speaker"), t("Content")], preview),
    problems.length > 0 && table([t("Place"), t("Problem")], problems),
  ];
  return { summary, body };
}

function summarise({ dry_run, ignored, revisions_ignored, failed }, hasNew) {
  if (!hasNew)
    return ignored + revisions_ignored ? t("There is nothing new in it.") : t("No message in it could be stored.");
  if (dry_run) return t("A preview: nothing is stored yet. Check the speakers and the times.");
  return failed ? t("Imported, except for the records listed.") : t("Imported.");
}

function counts(report) {
  const ifAny = (count) => count > 0 && number(count);
  return facts([
    [t("Format"), report.formats.map((format) => label(FORMATS, format)).join(", ")],
    [t("New messages"), number(report.inserted)],
    [t("Already there"), ifAny(report.ignored)],
    [t("New versions"), ifAny(report.revisions_inserted)],
    [t("Secrets masked"), ifAny(report.masked)],
    [t("Bad records"), ifAny(report.failed)],
    [t("Import id"), !report.dry_run && report.import_id],
  ]);
}
