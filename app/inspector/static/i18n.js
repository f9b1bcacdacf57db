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

export const number = (value) => value.toLocaleString(language);
export const day = (time) => new Date(time).toLocaleDateString(language, { dateStyle: "medium" });
export const moment = (time) => new Date(time).toLocaleString(language, { dateStyle: "medium", timeStyle: "short" });
