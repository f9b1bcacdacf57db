// These run against the real server that QUOTH_URL names. tests/client/test_typescript.py starts one.

import assert from "node:assert/strict";
import { test } from "node:test";
import { ConnectionFailed, InvalidArgument, NotFound, Quoth, RateLimited, Unavailable } from "quoth-client";

const quoth = new Quoth();
const newUser = () => `张三 ${crypto.randomUUID()}`;

/** A client whose first requests reach the server, and then get this answer in place of the real one. */
function losingAnswers(count: number, answer: () => Response, retries = 3) {
  const sent: Headers[] = [];
  const flaky: typeof fetch = async (url, init) => {
    sent.push(new Headers(init?.headers));
    const response = await fetch(url, init);
    return sent.length > count ? response : answer();
  };
  return { sent, client: new Quoth({ fetch: flaky, retries }) };
}

test("it stores, pages, searches and recalls", async () => {
  const user = newUser();
  const said = ["I am allergic to peanuts.", "我不吃辣", "The bus was late."];
  const items = said.map((content, at) => ({ role: "user" as const, content, message_id: `a/${at}?` }));
  assert.equal((await quoth.appendMessages(user, { items })).inserted, 3);
  const listed = [];
  for await (const message of quoth.iterMessages(user, { order: "asc", page_size: 2 })) listed.push(message.content);
  assert.deepEqual(listed, said);
  assert.equal((await quoth.getMessage(user, { message_id: "a/1?" })).content, "我不吃辣");
  assert.equal((await quoth.lexicalSearch(user, { query_text: "bus" })).items[0]?.message_id, "a/2?");
  assert.match((await quoth.recall(user, { question: "What am I allergic to?" })).memory_view, /peanuts/);
  const events = [];
  for await (const { event } of quoth.streamRecall(user, { question: "peanuts" })) events.push(event);
  assert.equal(events.at(-1), "result");
  await quoth.putWorkingMemory(user, { conversation_id: "c", content: "Ada" });
  assert.equal((await quoth.getWorkingMemory(user, { conversation_id: "c" })).content, "Ada");
});

test("an export imports whole", async () => {
  const [first, second] = [newUser(), newUser()];
  await quoth.appendMessages(first, { items: [{ role: "user", content: "Hello" }] });
  const file = await new Response(await quoth.exportUser(first)).blob();
  assert.equal((await quoth.importFile(second, file)).inserted, 1);
  await assert.rejects(quoth.importFile(second, new Blob([])), InvalidArgument);
});

test("an error has its kind, its cause and the request's id", async () => {
  const error = await quoth.getMessage(newUser(), { message_id: "none" }).catch((thrown) => thrown);
  assert.ok(error instanceof NotFound && error.status === 404 && error.requestId);
  assert.match(error.message, /no message 'none'/);
  // @ts-expect-error A misspelt key is refused by the types too.
  await assert.rejects(quoth.recall(newUser(), { question: "x", filtre: {} }), /filtre: unknown key/);
  await assert.rejects(quoth.eraseConversation(newUser(), { conversation_id: ".." }), InvalidArgument);
});

test("an append whose answer is lost is sent again and stored once", async () => {
  const user = newUser();
  const { client, sent } = losingAnswers(2, () => new Response("", { status: 502 }));
  await client.appendMessages(user, { items: [{ role: "user", content: "Once" }] });
  assert.equal(sent.length, 3);
  assert.equal((await quoth.listMessages(user)).items.length, 1);
});

test("another write is sent again only if it cannot have happened", async () => {
  const write = { content: "x" };
  const unavailable = losingAnswers(1, () => new Response("", { status: 503 }));
  await assert.rejects(unavailable.client.putWorkingMemory(newUser(), write), Unavailable);
  const broken = losingAnswers(1, () => {
    throw new TypeError("fetch failed");
  });
  await assert.rejects(broken.client.putWorkingMemory(newUser(), write), ConnectionFailed);
  const limited = losingAnswers(9, () => new Response("", { status: 429 }), 1);
  await assert.rejects(limited.client.putWorkingMemory(newUser(), write), RateLimited);
  assert.deepEqual([unavailable.sent.length, broken.sent.length, limited.sent.length], [1, 1, 2]);
});

test("a caller can give up during the wait that Retry-After asks for", async () => {
  const { client, sent } = losingAnswers(9, () => new Response("", { status: 429, headers: { "Retry-After": "20" } }));
  await assert.rejects(client.listMessages(newUser(), {}, { signal: AbortSignal.timeout(3000) }), {
    name: "TimeoutError",
  });
  assert.equal(sent.length, 1);
});
