// Sends a file to be imported, and follows its progress.

import { eventReader, headers, request, url, userPath } from "./api.js";
import { t } from "./i18n.js";
import { failure } from "./problems.js";

/** Resolves to the import's report. `showProgress` is given a text, the work done and the work in all. */
export async function upload(user, file, options, showProgress) {
  const address = url(userPath("/import", user), { ...options, filename: file.name.slice(0, 255) });
  showProgress(t("Uploading"), 0, 1);
  // This asks for a key, if one is needed, before the file is sent.
  await request(url(userPath("/messages", user), { page_size: 1 }));
  const events = eventReader((step) =>
    showProgress(t("Messages: {0}", step.messages), step.bytes_read, step.bytes_total),
  );
  await post(address, file, events, showProgress);
  return events.finish();
}

/** Sends `file`, and feeds the answer to `events`. It uses XMLHttpRequest, since fetch reports no upload progress. */
function post(address, file, events, showProgress) {
  return new Promise((resolve, reject) => {
    const call = new XMLHttpRequest();
    let charactersRead = 0;
    function readAnswer() {
      const isDone = call.readyState === call.DONE;
      try {
        if (call.status === 200) {
          events.take(call.responseText.slice(charactersRead));
          charactersRead = call.responseText.length;
          if (isDone) resolve();
        } else if (isDone) {
          reject(failure(call.status, JSON.parse(call.responseText)));
        }
      } catch (error) {
        reject(error);
      }
    }
    call.open("POST", address);
    for (const header of Object.entries(headers({ accept: "text/event-stream" }))) call.setRequestHeader(...header);
    call.upload.onprogress = (event) => showProgress(t("Uploading"), event.loaded, event.total);
    call.onprogress = readAnswer;
    call.onload = readAnswer;
    call.onerror = () => reject(new Error(t("The server cannot be reached.")));
    call.send(file);
  });
}
