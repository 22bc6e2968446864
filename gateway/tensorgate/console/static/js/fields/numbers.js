// A field for a tensor: JSON, rows of numbers, a spreadsheet's cells, or a file.

import { h } from "../dom.js";
import { orFiles } from "./files.js";

const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$/;

export function numbersField(field) {
  const placeholder = "[[1, 2, 3]], or rows of numbers, or a spreadsheet's cells";
  const editor = h("textarea.code", { rows: 4, spellcheck: "false", placeholder, "aria-label": field.name });
  editor.value = JSON.stringify(field.example)?.replaceAll(",", ", ") ?? "";
  return orFiles(field, editor, () => read(editor.value.trim()));
}

function read(text) {
  if (!text) return null;
  if (isJson(text)) return { json: text.replace(/\s*\n\s*/g, " ") };
  const rows = text.split(/\s*\n\s*/).map((line) => line.split(/ *, *| +/));
  // Headers, decimal commas and mistakes are for the gateway to read, as it would a CSV file.
  if (!rows.flat().every((word) => NUMBER.test(word))) return { table: text };
  const lists = rows.map((row) => (row.length > 1 ? `[${row.join(", ")}]` : row[0]));
  return { json: lists.length > 1 ? `[${lists.join(", ")}]` : lists[0] };
}

function isJson(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}
