// Reads JSON without rounding. JavaScript's numbers hold only 53 bits, and a stored id may have more.

import { t } from "./i18n.js";

export function parseJson(text) {
  return JSON.parse(text, (_, value, { source } = {}) => {
    if (typeof value !== "number" || Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value;
    if (!JSON.rawJSON) throw new RangeError(t("This browser would round a long number here. Use a newer one."));
    return JSON.rawJSON(source);
  });
}

/** For JSON that a person typed. The server keeps any whole number, and a fraction only as far as a double does. */
export function parseTypedJson(text) {
  JSON.parse(text, (_, value, { source } = {}) => {
    const isFraction = typeof value === "number" && /[.e]/i.test(source ?? "");
    if (isFraction && digits(source) !== digits(String(value))) {
      throw new RangeError(t("The number {0} would be rounded. Put it in quotation marks to keep it.", source));
    }
    return value;
  });
  return parseJson(text);
}

const digits = (number) => number.replace(/e.*|[-.]/gi, "").replace(/^0+|0+$/g, "");
