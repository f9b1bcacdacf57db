/** The client, and the routes that are not plain JSON. */

import { ConnectionFailed } from "./errors.js";
import { failureFrom } from "./failures.js";
import { Routes } from "./routes.js";
import type { CallOptions, Route } from "./transport.js";
import type { Arguments, Schemas } from "./types.js";

const EVENTS = "text/event-stream";
const RECALL: Route = { method: "POST", path: "/v1/recall", repeatable: true, user: "header", hasBody: true };
const EXPORT: Route = { method: "GET", path: "/v1/users/{user_id}/export", repeatable: true, user: "path" };
const IMPORT: Route = { method: "POST", path: "/v1/users/{user_id}/import", repeatable: true, user: "path" };

type Event<Step, Result> = { event: "step"; data: Step } | { event: "result"; data: Result };

export class Quoth extends Routes {
  /** Each step of a recall as it happens, and last its result. */
  async *streamRecall(userId: string, args: Arguments<"recall">, options?: CallOptions) {
    const body = await this.stream(RECALL, userId, args, { ...options, accept: EVENTS });
    yield* eventsOf<Schemas["Step"], Schemas["RecallResult"]>(body);
  }

  /** The user's whole record, as JSON Lines. */
  exportUser(userId: string, options?: CallOptions): Promise<ReadableStream<Uint8Array>> {
    return this.stream(EXPORT, userId, {}, options);
  }

  /** A repeat adds only what is missing. In Node, `fs.openAsBlob` gives a file without reading it into memory. */
  async importFile(userId: string, file: Blob, args: ImportArguments = {}, options?: CallOptions) {
    // Progress events keep the connection busy, so a long import is not timed out.
    const body = await this.stream(IMPORT, userId, args, { ...options, accept: EVENTS, file });
    let report!: Schemas["ImportReport"];
    for await (const { event, data } of eventsOf<unknown, Schemas["ImportReport"]>(body)) {
      if (event === "result") report = data;
    }
    return report;
  }
}

type ImportArguments = Arguments<"import_file">;

/** Yields the steps, and then one result. An error event is thrown as an error. */
async function* eventsOf<Step, Result>(body: ReadableStream<Uint8Array>): AsyncGenerator<Event<Step, Result>> {
  const reader = body.getReader();
  const decoder = new TextDecoder();
  let rest = "";
  try {
    for (let block = await reader.read(); !block.done; block = await reader.read()) {
      const events = (rest + decoder.decode(block.value, { stream: true })).split("\n\n");
      rest = events.pop() ?? "";
      for (const text of events) {
        const [, event, json] = /^event: (\w+)\ndata: (.*)$/s.exec(text) ?? [];
        const data = json && JSON.parse(json);
        if (event === "error") throw failureFrom(data.status, data);
        if (event === "step" || event === "result") yield { event, data };
        if (event === "result") return;
      }
    }
  } catch (cause) {
    throw cause instanceof TypeError ? new ConnectionFailed("The answer broke off.", { cause }) : cause;
  } finally {
    await reader.cancel().catch(() => undefined);
  }
  throw new ConnectionFailed("The answer ended before its result.");
}
