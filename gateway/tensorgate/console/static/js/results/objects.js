// Outputs whose rows are JSON values.

import { h } from "../dom.js";
import { take } from "./tensors.js";

const MOST_LETTERS = 20_000;

export function objects(outputs) {
  const found = outputs.filter(({ spec }) => spec.dtype === "json");
  take(outputs, ...found);
  return found.map(({ name, data }) => {
    const exact = (_, value) => (typeof value === "bigint" ? JSON.rawJSON(String(value)) : value);
    const text = JSON.stringify(data.length === 1 ? data[0] : data, exact, 2);
    const shown = text.length > MOST_LETTERS ? `${text.slice(0, MOST_LETTERS)} …` : text;
    return [name, h("pre", { tabindex: 0, role: "group", "aria-label": name }, shown)];
  });
}
