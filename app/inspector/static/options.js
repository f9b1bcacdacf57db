// The options of an import, as fields.

import { h } from "./dom.js";
import { field } from "./forms.js";
import { t } from "./i18n.js";
import { DATE_ORDERS, IMPORT_OPTIONS } from "./labels.js";

/** These options describe the person, so they apply to all of their files. The others describe one file. */
export const SHARED_OPTIONS = ["me", "timezone", "date_order", "redact"];
export const FILE_OPTIONS = Object.keys(IMPORT_OPTIONS).filter((name) => !SHARED_OPTIONS.includes(name));

const CHOICES = {
  date_order: { "": t("Automatic"), ...DATE_ORDERS },
  redact: { "": t("Automatic"), true: t("Yes"), false: t("No") },
};

export function optionsForm(names, values, apply) {
  const option = (name) => field(IMPORT_OPTIONS[name], name, values[name], { options: CHOICES[name] });
  const onchange = () => apply(Object.fromEntries(new FormData(element)));
  const element = h("form.fields", { onchange, onsubmit: (event) => event.preventDefault() }, names.map(option));
  return element;
}
