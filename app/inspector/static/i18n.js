// The page's own words. English is the key, and zh.js has the Chinese.

import CHINESE from "./zh.js";

const STORAGE_NAME = "quoth-language";

export const language = localStorage.getItem(STORAGE_NAME) ?? (navigator.language.startsWith("zh") ? "zh-CN" : "en");

export function switchLanguage() {
  localStorage.setItem(STORAGE_NAME, language === "en" ? "zh-CN" : "en");
  location.reload();
}

/** Translates `text`, and replaces {0}, {1} and so on with `values`. */
export function t(text, ...values) {
  const template = language !== "en" && Object.hasOwn(CHINESE, text) ? CHINESE[text] : text;
  const format = (value) => (typeof value === "number" ? number(value) : value);
  return template.replace(/\{(\d)\}/g, (_, index) => format(values[index]));
}

// The browser's own region decides the order of dates, if it has the page's language.
const locale = navigator.language.slice(0, 2) === language.slice(0, 2) ? navigator.language : language;

export const number = (value) => value.toLocaleString(locale);
export const day = (time) => new Date(time).toLocaleDateString(locale, { dateStyle: "medium" });

const MOMENT = { year: "numeric", month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" };
export const moment = (time) => new Date(time).toLocaleString(locale, { ...MOMENT, timeZoneName: "short" });
