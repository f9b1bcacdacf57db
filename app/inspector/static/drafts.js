// Typed text that is not stored yet. It is kept in this tab until its form succeeds, or the person discards it.

import { current } from "./address.js";

const PREFIX = "quoth-draft:";

const keysUnder = (prefix) => Object.keys(sessionStorage).filter((key) => key.startsWith(prefix));
const prefixOf = (user) => `${PREFIX}${encodeURIComponent(user)}:`;

const draftOfForm = new WeakMap();

export const hasDraftOnScreen = () => [...document.forms].some((form) => draftOfForm.get(form)?.exists);
export const hasDrafts = () => keysUnder(PREFIX).length > 0;
export const discardDrafts = (user) =>
  keysUnder(user ? prefixOf(user) : PREFIX).forEach((key) => sessionStorage.removeItem(key));

export class Draft {
  #key;
  #stored;

  /** `name` must be unique among the current user's drafts. `stored` is the saved text that it would replace. */
  constructor(name, stored = "") {
    this.#key = prefixOf(current().user) + name;
    this.#stored = stored;
  }

  get #kept() {
    return JSON.parse(sessionStorage.getItem(this.#key));
  }

  get exists() {
    return this.#kept !== null;
  }

  /** What was stored when the typing began, if it has changed since. */
  get outdatedBase() {
    const base = this.#kept?.base ?? this.#stored;
    return base === this.#stored ? null : base;
  }

  /** Restores the draft into `form`, and records typing. Untouched fields are left out, so they stay up to date. */
  attach(form) {
    const untouched = Object.fromEntries(new FormData(form));
    for (const [name, value] of Object.entries(this.#kept?.values ?? {})) form.elements[name].value = value;
    draftOfForm.set(form, this);
    form.addEventListener("input", () => {
      const changed = [...new FormData(form)].filter(([name, value]) => value !== untouched[name]);
      if (!changed.length) return this.discard();
      const base = this.#kept?.base ?? this.#stored;
      return sessionStorage.setItem(this.#key, JSON.stringify({ base, values: Object.fromEntries(changed) }));
    });
  }

  /** Runs `save`, and then drops the draft, unless the person has typed on meanwhile. */
  async saveWith(save) {
    const sent = sessionStorage.getItem(this.#key);
    const result = await save();
    if (sessionStorage.getItem(this.#key) === sent) this.discard();
    return result;
  }

  discard() {
    sessionStorage.removeItem(this.#key);
  }
}
