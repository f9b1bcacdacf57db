// The page's own words. English is the key, and zh.js has the Chinese.

import CHINESE from "./zh.js";

const CHOICE = "quoth-language";

export const language = localStorage.getItem(CHOICE) ?? (navigator.language.startsWith("zh") ? "zh-CN" : "en");

export function switchLanguage() {
  localStorage.setItem(CHOICE, language === "en" ? "zh-CN" : "en");
  location.reload();
}

export function t(text, ...values) {
  const form = language !== "en" && Object.hasOwn(CHINESE, text) ? CHINESE[text] : text;
  return form.replace(/\{(\d)\}/g, (_, at) => (typeof values[at] === "number" ? number(values[at]) : values[at]));
}

// The browser's own region decides the order of dates, if it has the page's language.
const locale = navigator.language.slice(0, 2) === language.slice(0, 2) ? navigator.language : language;

export const number = (value) => value.toLocaleString(locale);
export const day = (time) => new Date(time).toLocaleDateString(locale, { dateStyle: "medium" });

const MOMENT = { year: "numeric", month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" };
export const moment = (time) => new Date(time).toLocaleString(locale, { ...MOMENT, timeZoneName: "short" });
