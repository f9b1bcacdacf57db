// What changed between two texts.

import { h } from "./dom.js";

// Comparing takes a table with a cell for each pair of tokens, and a larger one would freeze the page.
const MAX_CELLS = 4_000_000;
const WORDS = /[A-Za-z0-9]+|\s+|./gsu; // Each Chinese character is a token.
const LINES = /[^\n]*\n|[^\n]+/g;

/** Compares by words, or by lines if the texts are too long for that. Past that too, all of the text is replaced. */
export function difference(before, after) {
  for (const token of [WORDS, LINES]) {
    const oldTokens = before.match(token) ?? [];
    const newTokens = after.match(token) ?? [];
    if (oldTokens.length * newTokens.length <= MAX_CELLS) return asElements(edits(oldTokens, newTokens));
  }
  return [h("del", before), h("ins", after)];
}

/** Neighbouring edits of one kind share an element. */
function asElements(tokenEdits) {
  const runs = [];
  for (const edit of tokenEdits) {
    const lastRun = runs.at(-1);
    if (lastRun?.tag === edit.tag) lastRun.text += edit.text;
    else runs.push(edit);
  }
  return runs.map(({ tag, text }) => h(tag, text));
}

/** Yields each token with the tag that shows it as kept, deleted or inserted. As many as possible are kept. */
function* edits(oldTokens, newTokens) {
  const shared = sharedLengths(oldTokens, newTokens);
  let oldAt = 0;
  let newAt = 0;
  while (oldAt < oldTokens.length && newAt < newTokens.length) {
    if (oldTokens[oldAt] === newTokens[newAt]) {
      yield { tag: "span", text: oldTokens[oldAt] };
      oldAt += 1;
      newAt += 1;
    } else if (shared[oldAt + 1][newAt] >= shared[oldAt][newAt + 1]) {
      yield { tag: "del", text: oldTokens[oldAt] };
      oldAt += 1;
    } else {
      yield { tag: "ins", text: newTokens[newAt] };
      newAt += 1;
    }
  }
  for (const text of oldTokens.slice(oldAt)) yield { tag: "del", text };
  for (const text of newTokens.slice(newAt)) yield { tag: "ins", text };
}

/** Cell [i][j] is the length of the longest common subsequence of the old tokens from i and the new ones from j. */
function sharedLengths(oldTokens, newTokens) {
  const shared = Array.from({ length: oldTokens.length + 1 }, () => new Uint16Array(newTokens.length + 1));
  for (let i = oldTokens.length - 1; i >= 0; i--) {
    for (let j = newTokens.length - 1; j >= 0; j--) {
      const isMatch = oldTokens[i] === newTokens[j];
      shared[i][j] = isMatch ? shared[i + 1][j + 1] + 1 : Math.max(shared[i + 1][j], shared[i][j + 1]);
    }
  }
  return shared;
}
