// A field for an input whose rows are JSON objects.

import { h } from "../dom.js";
import { orFiles } from "./files.js";

export function jsonField(field) {
  const placeholder = '{"key": "value"}, or a list of them';
  const editor = h("textarea.code", { rows: 6, spellcheck: "false", placeholder, "aria-label": field.name });
  return orFiles(field, editor, () => read(editor.value.trim()));
}

function read(text) {
  if (!text) return null;
  try {
    JSON.parse(text);
  } catch {
    return { table: text }; // the gateway says what is wrong with it
  }
  return { json: text.replace(/\s*\n\s*/g, " ") };
}
