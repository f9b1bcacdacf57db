// What changed between two texts.

import { h } from "./dom.js";

const MOST_CELLS = 4_000_000;

/** By words, and by characters in Chinese. Very long texts are compared by lines. */
export function difference(before, after) {
  const split = (pattern) => [before, after].map((text) => text.match(pattern) ?? []);
  const fits = ([a, b]) => a.length * b.length <= MOST_CELLS;
  const sides = [/[A-Za-z0-9]+|\s+|./gsu, /[^\n]*\n|[^\n]+/g].map(split).find(fits);
  if (!sides) return [h("del", before), h("ins", after)];
  const runs = [];
  for (const [kind, text] of edits(...sides)) {
    if (runs.at(-1)?.[0] === kind) runs.at(-1)[1] += text;
    else runs.push([kind, text]);
  }
  return runs.map(([kind, text]) => h(kind, text));
}

function* edits(a, b) {
  const shared = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      shared[i][j] = a[i] === b[j] ? shared[i + 1][j + 1] + 1 : Math.max(shared[i + 1][j], shared[i][j + 1]);
    }
  }
  for (let i = 0, j = 0; i < a.length || j < b.length;) {
    if (a[i] === b[j]) yield ["span", b[j++], i++];
    else if (j === b.length || (i < a.length && shared[i + 1][j] >= shared[i][j + 1])) yield ["del", a[i++]];
    else yield ["ins", b[j++]];
  }
}
