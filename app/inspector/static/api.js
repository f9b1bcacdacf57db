// Calls to the public API.

import { current } from "./address.js";
import { t } from "./i18n.js";

const KEY = "quoth-key";
let leaving = new AbortController();
let askForKey = () => Promise.resolve(null);

export const onMissingKey = (ask) => (askForKey = ask);
export const hasKey = () => Boolean(sessionStorage.getItem(KEY));
export const forgetKey = () => sessionStorage.removeItem(KEY);

/** Ends the reads of the view that is being left. A write is never given up. */
export function leaveView() {
  leaving.abort();
  leaving = new AbortController();
}

export const userPath = (path = "") => `v1/users/${segment(current().user)}${path}`;

export function segment(id) {
  // The browser would resolve these, and the path would then be another route's.
  if (["", ".", ".."].includes(id ?? "")) throw new Error(t("That is not a valid id."));
  return encodeURIComponent(id);
}

export function url(path, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value || value === 0));
  return given.size ? `${path}?${given}` : path;
}

export function headers(more = {}) {
  const key = sessionStorage.getItem(KEY);
  const bytes = (text) => String.fromCharCode(...new TextEncoder().encode(text));
  const user = current().user;
  return {
    ...(key && { Authorization: `Bearer ${bytes(key)}` }),
    ...(user && { "X-User-Id": encodeURIComponent(user) }),
    ...more,
  };
}

export function failure(status, body) {
  return Object.assign(new Error(body?.detail ?? t("The server answered {0}.", status)), { status });
}

export async function request(address, { method = "GET", body, accept, signal } = {}) {
  for (;;) {
    const sent = headers(accept && { Accept: accept });
    const response = await fetch(address, { method, headers: sent, body: body && JSON.stringify(body), signal }).catch(
      (error) => {
        throw error.name === "AbortError" ? error : new Error(t("The server cannot be reached."));
      },
    );
    if (response.ok) return response;
    const error = failure(response.status, await response.json().catch(() => null));
    const key = response.status === 401 && (await askForKey(hasKey()));
    if (!key) throw error;
    sessionStorage.setItem(KEY, key);
  }
}

export const get = async (path, query) => (await request(url(path, query), { signal: leaving.signal })).json();
export const ask = async (path, body) => (await request(path, { method: "POST", body, signal: leaving.signal })).json();
export const write = async (method, path, body, query) => (await request(url(path, query), { method, body })).json();
export const unless404 = (reading) => reading.catch((error) => (error.status === 404 ? null : Promise.reject(error)));

/** Reads server-sent events from text that arrives in pieces. */
export function eventReader(onStep) {
  let rest = "";
  let result = null;
  return {
    take(text) {
      const events = (rest + text).split("\n\n");
      rest = events.pop();
      for (const [, name, data] of events.map((event) => /^event: (\w+)\ndata: (.*)/s.exec(event)).filter(Boolean)) {
        const value = JSON.parse(data);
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
  const response = await request(path, { method: "POST", body, accept: "text/event-stream", signal: leaving.signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  const events = eventReader(onStep);
  for (let piece; !(piece = await reader.read()).done;) events.take(piece.value);
  return events.finish();
}
