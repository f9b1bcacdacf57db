// Reads JSON without rounding. JavaScript's numbers hold only 53 bits, and a stored id may have more.

import { t } from "./i18n.js";

export function parseJson(text) {
  return JSON.parse(text, (_, value, { source } = {}) => {
    if (!Number.isInteger(value) || Number.isSafeInteger(value)) return value;
    if (!JSON.rawJSON) throw new RangeError(t("This browser would round a long number here. Use a newer one."));
    return JSON.rawJSON(source);
  });
}
