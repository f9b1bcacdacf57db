/** Requests, their retries, and the reading of answers. */

import { ConnectionFailed, InvalidArgument, QuothError } from "./errors.js";
import { type ErrorBody, failureFrom } from "./failures.js";

export interface QuothOptions {
  /** By default QUOTH_URL, or this machine. */
  baseUrl?: string;
  /** By default QUOTH_API_KEY. */
  apiKey?: string;
  /** The time limit of each attempt. A stream has this long to begin, and no limit after that. */
  timeoutMs?: number;
  retries?: number;
  headers?: Record<string, string>;
  fetch?: typeof fetch;
}

export interface CallOptions {
  signal?: AbortSignal;
}

export interface Route {
  method: string;
  path: string;
  /** Whether sending it twice does no more than sending it once. */
  repeatable: boolean;
  user?: "path" | "header" | "body";
  /** The arguments that go in the query of a route that has a body. */
  query?: string[];
  hasBody?: boolean;
  hasKey?: boolean;
}

export interface StreamOptions extends CallOptions {
  accept?: string;
  file?: Blob;
}

type Fields = Record<string, unknown>;

const DEFAULT_URL = "http://127.0.0.1:8001";
const FIRST_WAIT_MS = 250;
const LONGEST_WAIT_MS = 30_000;
const NEVER_SENT = ["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN", "UND_ERR_CONNECT_TIMEOUT", "ConnectionRefused"];

export class Transport {
  readonly #options: Required<Omit<QuothOptions, "apiKey">>;

  constructor(options: QuothOptions = {}) {
    const environment = globalThis.process?.env ?? {};
    const key = options.apiKey || environment.QUOTH_API_KEY;
    this.#options = {
      baseUrl: (options.baseUrl || environment.QUOTH_URL || DEFAULT_URL).replace(/\/$/, ""),
      timeoutMs: options.timeoutMs ?? 120_000,
      retries: options.retries ?? 3,
      headers: { ...(key ? { Authorization: `Bearer ${key}` } : {}), ...options.headers },
      fetch: options.fetch ?? ((input, init) => fetch(input, init)),
    };
  }

  protected async call<Result>(route: Route, userId: string | null, given: object, options: CallOptions = {}) {
    return this.#send(route, userId, given, options, async (response) => {
      const text = await response.text();
      try {
        return JSON.parse(text) as Result;
      } catch (cause) {
        throw new QuothError(`${response.url} did not answer as a Quoth server does.`, {
          status: response.status,
          cause,
        });
      }
    });
  }

  protected async *pages<Item>(route: Route, userId: string | null, given: object, options?: CallOptions) {
    let cursor: string | null | undefined;
    do {
      type Page = { items: Item[]; next_cursor: string | null };
      const page: Page = await this.call<Page>(route, userId, { ...given, cursor }, options);
      yield* page.items;
      cursor = page.next_cursor;
    } while (cursor);
  }

  protected stream(route: Route, userId: string, given: object, options: StreamOptions = {}) {
    return this.#send(route, userId, given, options, async (response) => response.body as ReadableStream<Uint8Array>);
  }

  async #send<Result>(
    route: Route,
    userId: string | null,
    given: object,
    options: StreamOptions,
    read: (response: Response) => Promise<Result>,
  ): Promise<Result> {
    const { path, init } = requestFor(route, userId, given, options);
    for (let attempt = 0; ; attempt++) {
      const outcome = await this.#attempt(route, path, init, options.signal, read);
      if ("result" in outcome) return outcome.result;
      const waitMs = Math.max(FIRST_WAIT_MS * 2 ** attempt * (0.5 + Math.random() / 2), outcome.retryAfterMs);
      if (!outcome.mayRetry || attempt >= this.#options.retries || waitMs > LONGEST_WAIT_MS) throw outcome.error;
      await sleep(waitMs, options.signal);
    }
  }

  async #attempt<Result>(
    route: Route,
    path: string,
    init: { method: string; headers: Record<string, string>; body?: BodyInit },
    callersSignal: AbortSignal | undefined,
    read: (response: Response) => Promise<Result>,
  ): Promise<{ result: Result } | { error: QuothError; mayRetry: boolean; retryAfterMs: number }> {
    const { baseUrl, headers, timeoutMs, fetch } = this.#options;
    const timeout = new AbortController();
    const timer = setTimeout(() => timeout.abort(new DOMException("Timed out", "TimeoutError")), timeoutMs);
    const signal = callersSignal ? AbortSignal.any([callersSignal, timeout.signal]) : timeout.signal;
    try {
      const response = await fetch(baseUrl + path, { ...init, headers: { ...headers, ...init.headers }, signal });
      if (response.ok) return { result: await read(response) };
      const body = (await response.json().catch(() => null)) as ErrorBody;
      const error = failureFrom(response.status, body, response.headers.get("x-request-id") ?? undefined);
      const retryAfterMs = 1000 * (Number(response.headers.get("retry-after")) || 0);
      return { error, mayRetry: mayRetry(route, response), retryAfterMs };
    } catch (cause) {
      callersSignal?.throwIfAborted();
      if (cause instanceof QuothError) throw cause;
      const reason = reasonOf(cause);
      const error = new ConnectionFailed(`No answer from ${baseUrl} (${reason}).`, { cause });
      return { error, mayRetry: route.repeatable || NEVER_SENT.includes(reason), retryAfterMs: 0 };
    } finally {
      clearTimeout(timer);
    }
  }
}

function requestFor(route: Route, userId: string | null, given: object, options: StreamOptions) {
  const fields: Fields = { ...given };
  const headers: Record<string, string> = options.accept ? { Accept: options.accept } : {};
  if (route.user === "header") headers["X-User-Id"] = segment("user_id", userId);
  else if (route.user) fields.user_id = userId;
  // The key lets the server recognise a retry, and so apply the write only once.
  if (route.hasKey)
    headers["Idempotency-Key"] = encodeURIComponent(String(take(fields, "idempotency_key") ?? crypto.randomUUID()));
  const path = route.path.replace(/\{(\w+)\}/g, (_, name: string) => segment(name, take(fields, name)));
  const query = new URLSearchParams();
  for (const name of route.hasBody ? (route.query ?? []) : Object.keys(fields)) {
    const value = take(fields, name);
    if (value != null) query.set(name, value instanceof Date ? value.toISOString() : String(value));
  }
  if (route.hasBody) headers["Content-Type"] = "application/json";
  const body = route.hasBody ? JSON.stringify(fields, bytesAsBase64) : options.file;
  return { path: query.size ? `${path}?${query}` : path, init: { method: route.method, headers, body } };
}

function take(fields: Fields, name: string): unknown {
  const value = fields[name];
  delete fields[name];
  return value;
}

/** Refuses an empty id or dots. They would turn the path into another route's, such as the one that erases the user. */
function segment(name: string, value: unknown): string {
  if (value == null || ["", ".", ".."].includes(String(value).trim())) {
    throw new InvalidArgument(`${name}: may not be blank, '.' or '..'`);
  }
  return encodeURIComponent(String(value));
}

/** The AI SDK holds a file as bytes. `this[key]` is the value before a Buffer has turned itself into JSON. */
function bytesAsBase64(this: Fields, key: string, value: unknown): unknown {
  const given = this[key];
  if (!(given instanceof Uint8Array)) return value;
  let text = "";
  for (let at = 0; at < given.length; at += 8192) text += String.fromCharCode(...given.subarray(at, at + 8192));
  return btoa(text);
}

/** A 429 comes before any work. A 503 may come after the commit, so only a repeatable call is sent again. */
function mayRetry(route: Route, response: Response): boolean {
  const byGateway = [502, 504].includes(response.status) && !response.headers.has("x-request-id");
  return response.status === 429 || (route.repeatable && (response.status === 503 || byGateway));
}

function reasonOf(thrown: unknown): string {
  const error = thrown as { name?: string; code?: unknown; cause?: { code?: string } };
  return error.cause?.code ?? (typeof error.code === "string" ? error.code : String(error.name));
}

function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    const stop = () => {
      clearTimeout(timer);
      reject(signal?.reason);
    };
    const timer = setTimeout(() => {
      signal?.removeEventListener("abort", stop);
      resolve();
    }, ms);
    signal?.addEventListener("abort", stop, { once: true });
  });
}
