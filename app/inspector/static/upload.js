// Sends a file to be imported, and follows its progress.

import { eventReader, headers, request, url, userPath } from "./api.js";
import { t } from "./i18n.js";
import { failure } from "./problems.js";

/** With XMLHttpRequest, since fetch does not tell how far an upload is. */
export async function upload(user, file, options, show) {
  const address = url(userPath("/import", user), { ...options, filename: file.name.slice(0, 255) });
  show(t("Uploading"), 0, 1);
  // This asks for a key, if one is needed, before the file is sent.
  await request(url(userPath("/messages", user), { page_size: 1 }));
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
    for (const header of Object.entries(headers({ accept: "text/event-stream" }))) call.setRequestHeader(...header);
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
