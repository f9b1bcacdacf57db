import { go, link, linkTo } from "../address.js";
import { eventReader, failure, get, headers, request, url, userPath, write } from "../api.js";
import { fill, h } from "../dom.js";
import { moment, number, t } from "../i18n.js";
import { action, card, dialog, facts, field, heading, problem, table, warnings } from "../widgets.js";

export default function data({ user }) {
  return [
    heading(t("Data"), t("Bring history in, take it out, or erase it.")),
    h(
      "div.columns",
      importing(user),
      h(
        "div.stack",
        card(
          t("Export"),
          h("p.muted", t("Every message, and every version of working memory and notes, as JSON Lines.")),
          h(
            "div.row",
            action(t("Download"), () => download(user), "plain"),
          ),
        ),
        card(
          t("Erase"),
          h("p.muted", t("Removes all of this user's data. It cannot be undone.")),
          h(
            "div.row",
            action(t("Erase {0}…", user), () => erase(user), "danger"),
          ),
        ),
      ),
    ),
  ];
}

function importing(user) {
  const outcome = h("div.stack", { "aria-live": "polite" });
  const options = h(
    "form.fields",
    { onsubmit: (event) => event.preventDefault() },
    field(t("Dates such as 02/03"), "date_order", "", {
      options: [
        ["", t("Automatic")],
        ["dmy", t("Day first")],
        ["mdy", t("Month first")],
      ],
    }),
    field(t("Zone of plain times"), "timezone", "", { placeholder: "UTC" }),
    h("label.row.muted", h("input", { type: "checkbox", name: "dry_run", value: "true" }), t("Only preview")),
  );
  async function take(files) {
    const chosen = Object.fromEntries(new FormData(options));
    fill(outcome);
    for (const file of files) {
      const place = outcome.appendChild(h("div.stack.tight"));
      const show = (text, value, max) =>
        fill(place, h("p.loading", `${file.name}: ${text}`), h("progress", { value, max, "aria-label": text }));
      await upload(file, chosen, show).then(
        (report) => fill(place, reported(file, report)),
        (error) => fill(place, problem(error)),
      );
    }
  }
  const input = h("input", {
    type: "file",
    multiple: true,
    hidden: true,
    onchange: () => take([...input.files]).then(() => (input.value = "")),
  });
  const over = (event) => {
    event.preventDefault();
    zone.classList.toggle("over", event.type === "dragover");
    if (event.type === "drop") take([...event.dataTransfer.files]);
  };
  const zone = h(
    "div.drop.stack.tight",
    { ondragover: over, ondragleave: over, ondrop: over },
    h("p", t("Drop a file here")),
    h("p.muted", t("A ChatGPT, Claude or Quoth export, JSON Lines or CSV. A repeat adds only what is missing.")),
    h("button", { onclick: () => input.click() }, t("Choose files")),
    input,
  );
  return card(t("Import into {0}", user), zone, options, outcome);
}

/** With XMLHttpRequest, since fetch does not tell how far an upload is. */
async function upload(file, options, show) {
  const address = url(userPath("/import"), { ...options, filename: file.name.slice(0, 255) });
  show(t("Uploading"), 0, 1);
  await get(userPath("/messages"), { page_size: 1 }); // Asks for a key, if one is needed, before the file is sent.
  const events = eventReader((step) => show(t("Messages: {0}", step.messages), step.bytes_read, step.bytes_total));
  const call = new XMLHttpRequest();
  let read = 0;
  await new Promise((resolve, reject) => {
    const take = () => {
      try {
        if (call.status !== 200)
          return call.readyState === call.DONE && reject(failure(call.status, JSON.parse(call.responseText)));
        events.take(call.responseText.slice(read, (read = call.responseText.length)));
        return call.readyState === call.DONE && resolve();
      } catch (error) {
        return reject(error);
      }
    };
    call.open("POST", address);
    for (const header of Object.entries(headers({ Accept: "text/event-stream" }))) call.setRequestHeader(...header);
    call.upload.onprogress = (event) => show(t("Uploading"), event.loaded, event.total);
    Object.assign(call, {
      onprogress: take,
      onload: take,
      onerror: () => reject(new Error(t("The server cannot be reached."))),
    });
    call.send(file);
  });
  return events.finish();
}

function reported(file, report) {
  const title = report.dry_run
    ? t("A preview of {0}. Nothing was stored.", file.name)
    : t("{0} was imported.", file.name);
  const preview = report.preview.map(({ ts, role, content }) => [ts && moment(ts), t(role), content]);
  return [
    h(
      report.failed ? "p.notice.warn" : "p.notice.good",
      title,
      " ",
      !report.dry_run && h("a", { href: linkTo("history") }, t("History")),
    ),
    facts([
      [t("Format"), report.formats.join(", ")],
      [t("New messages"), number(report.inserted)],
      [t("Already there"), number(report.ignored)],
      [t("New versions"), report.revisions_inserted > 0 && number(report.revisions_inserted)],
      [t("Bad records"), number(report.failed)],
    ]),
    Object.entries(report.skipped).map(([reason, count]) => h("p.muted", t("Left out {0}: {1}", count, reason))),
    warnings(report.warnings),
    report.dry_run && preview.length > 0 && table([t("Time"), t("Role"), t("Content")], preview),
    report.failed > 0 &&
      table(
        [t("Place"), t("Problem")],
        report.problems.map((each) => [`${each.file}, ${each.position}`, each.message]),
      ),
  ];
}

async function download(user) {
  const address = URL.createObjectURL(await (await request(userPath("/export"))).blob());
  h("a", { href: address, download: `quoth-${user}.jsonl` }).click();
  setTimeout(() => URL.revokeObjectURL(address), 60_000);
}

async function erase(user) {
  const path = userPath();
  const check = ({ typed }) => {
    if (typed !== user) throw new Error(t("That is not this user's id."));
  };
  const typed = field(t("Type the user's id to confirm"), "typed", "", { size: "whole" });
  if (
    await dialog(
      t("Erase {0}…", user),
      t("Removes all of this user's data. It cannot be undone."),
      t("Erase"),
      [typed],
      check,
    )
  ) {
    await write("DELETE", path);
    go(link({ view: "recall" }));
  }
}
