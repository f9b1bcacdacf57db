// Calls to the public API.
//
// A read is for the user on screen, and is cancelled when the view is left. A write names its user in its path. An
// action builds that path before its first `await`, so the write reaches the right user even if the person switches.

import { current } from "./address.js";
import { t } from "./i18n.js";
import { parseJson } from "./json.js";
import { failure } from "./problems.js";

const KEY_STORAGE_NAME = "quoth-key";
let viewReads = new AbortController();
let askForKey = () => Promise.resolve(null);

export const onMissingKey = (ask) => (askForKey = ask);
export const hasKey = () => Boolean(sessionStorage.getItem(KEY_STORAGE_NAME));
export const forgetKey = () => sessionStorage.removeItem(KEY_STORAGE_NAME);

/** Cancels the reads of the view that is being left. Writes are never cancelled. */
export function leaveView() {
  viewReads.abort();
  viewReads = new AbortController();
}

export const userPath = (path = "", user = current().user) => `v1/users/${segment(user)}${path}`;

export function segment(id) {
  // The browser removes "." and ".." from a path, so the request would reach another route.
  if (["", ".", ".."].includes(id ?? "")) throw new Error(t("That is not a valid id."));
  return encodeURIComponent(id);
}

export function url(path, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value || value === 0));
  return given.size ? `${path}?${given}` : path;
}

export function headers({ accept, user }) {
  const key = sessionStorage.getItem(KEY_STORAGE_NAME);
  const bytes = (text) => String.fromCharCode(...new TextEncoder().encode(text));
  return {
    ...(key && { Authorization: `Bearer ${bytes(key)}` }),
    ...(user && { "X-User-Id": encodeURIComponent(user) }),
    ...(accept && { Accept: accept }),
  };
}

export async function request(address, { method = "GET", body, accept, user, signal } = {}) {
  for (;;) {
    const options = { method, headers: headers({ accept, user }), body: body && JSON.stringify(body), signal };
    const response = await fetch(address, options).catch((error) => {
      throw error.name === "AbortError" ? error : new Error(t("The server cannot be reached."));
    });
    if (response.ok) return response;
    const error = failure(response.status, await response.json().catch(() => null));
    const key = response.status === 401 && (await askForKey(hasKey()));
    if (!key) throw error;
    sessionStorage.setItem(KEY_STORAGE_NAME, key);
  }
}

const forView = () => ({ user: current().user, signal: viewReads.signal });
const readJson = async (address, options) => parseJson(await (await request(address, options)).text());

export const get = (path, query) => readJson(url(path, query), forView());
/** A POST that only reads, such as a search. */
export const ask = (path, body) => readJson(path, { method: "POST", body, ...forView() });
export const write = (method, path, body, query) => readJson(url(path, query), { method, body });

const unconfirmedIds = new Map();

/** Gives `send` an id, which stays the same for `subject` until it succeeds. So a retry stores nothing twice. */
export async function once(subject, send) {
  const key = JSON.stringify(subject);
  if (!unconfirmedIds.has(key)) unconfirmedIds.set(key, randomId());
  const result = await send(unconfirmedIds.get(key));
  unconfirmedIds.delete(key);
  return result;
}

/** crypto.randomUUID cannot be used, because a page served over plain HTTP does not have it. */
export const randomId = () => [...crypto.getRandomValues(new Uint32Array(3))].map((part) => part.toString(36)).join("");

export const unless404 = (reading) => reading.catch((error) => (error.status === 404 ? null : Promise.reject(error)));

/** Reads server-sent events from text that arrives in pieces. The browser's EventSource cannot POST or send a key. */
export function eventReader(onStep) {
  let rest = "";
  let result = null;
  return {
    take(text) {
      const events = (rest + text).split("\n\n");
      rest = events.pop();
      for (const [, name, data] of events.map((event) => /^event: (\w+)\ndata: (.*)/s.exec(event)).filter(Boolean)) {
        const value = parseJson(data);
        if (name === "error") throw failure(value.status, value);
        if (name === "step") onStep(value);
        else result = value;
      }
    },
    finish() {
      if (!result) throw new Error(t("The answer broke off."));
      return result;
    },
  };
}

export async function stream(path, body, onStep) {
  const response = await request(path, { method: "POST", body, accept: "text/event-stream", ...forView() });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  const events = eventReader(onStep);
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) events.take(piece.value);
  return events.finish();
}
