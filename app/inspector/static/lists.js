// Lists that are read from the server.

import { get, url } from "./api.js";
import { fill, h } from "./dom.js";
import { action } from "./forms.js";
import { t } from "./i18n.js";
import { empty, load } from "./widgets.js";

const openedPages = new Map();

/** A list that reads one page at a time. When its view is drawn again, it is as long as the person had made it. */
export function paged(path, query, render, emptyText) {
  const key = url(path, query);
  const list = h("div.stack.tight");
  let cursor;
  let pages = 0;
  const more = action(t("Show more"), async () => {
    (await addPage())?.focus();
    openedPages.set(key, pages);
  });
  /** Resolves to the first new item, which is made able to take the focus. */
  async function addPage() {
    const page = await get(path, { ...query, cursor });
    const items = page.items.map(render);
    list.append(...items);
    pages += 1;
    cursor = page.next_cursor;
    more.hidden = !cursor;
    const [firstItem] = items;
    if (firstItem) firstItem.tabIndex = firstItem.href ? 0 : -1;
    return firstItem;
  }
  return load(async () => {
    do await addPage();
    while (cursor && pages < (openedPages.get(key) ?? 1));
    setTimeout(() => revealChosen(list));
    return list.children.length ? [list, more] : empty(emptyText);
  });
}

/** Scrolls a list's own box, and not the page, to the item that is chosen. */
function revealChosen(list) {
  const [box, chosen] = [list.closest(".scrolling"), list.querySelector("[aria-current]")];
  if (box && chosen) box.scrollTop = chosen.offsetTop - box.clientHeight / 2;
}

/** Fills the suggestions of an input. Any other value can still be typed. */
export function suggest(datalist, path, option) {
  const offer = (page) => fill(datalist, page.items.map(option));
  get(path, { page_size: 200 }).then(offer, () => {}); // The view's own reads report a failure.
  return datalist;
}

/** The suggestions of any input whose `list` attribute is "conversations". */
export function conversationSuggestions(path) {
  const option = ({ conversation_id, title }) => h("option", { value: conversation_id }, title);
  return suggest(h("datalist", { id: "conversations" }), path, option);
}
