// Reads JSON without rounding. JavaScript's numbers hold only 53 bits, and a stored id may have more.

import { t } from "./i18n.js";

export function parseJson(text) {
  return JSON.parse(text, (_, value, { source } = {}) => {
    if (typeof value !== "number" || Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value;
    if (!JSON.rawJSON) throw new RangeError(t("This browser would round a long number here. Use a newer one."));
    return JSON.rawJSON(source);
  });
}

/** Parses typed JSON. The server stores a fraction as a double, so one that would be rounded is refused. */
export function parseTypedJson(text) {
  JSON.parse(text, (_, value, { source } = {}) => {
    const isFraction = typeof value === "number" && /[.e]/i.test(source ?? "");
    if (isFraction && significantDigits(source) !== significantDigits(String(value))) {
      throw new RangeError(t("The number {0} would be rounded. Put it in quotation marks to keep it.", source));
    }
    return value;
  });
  return parseJson(text);
}

const significantDigits = (number) => number.replace(/e.*|[-.]/gi, "").replace(/^0+|0+$/g, "");
