// A field for text, or for a pair of texts.

import { h } from "../dom.js";
import { orFiles } from "./files.js";

export function textField(field) {
  const { name, input, example } = field;
  const samples = [example].flat(Infinity);
  const editor = (label, index) => h("textarea", { rows: 4, "aria-label": label }, samples[index]);
  if (input.pairs || input.shape?.[1] === 2) {
    const editors = [`${name}, first`, `${name}, second`].map(editor);
    const texts = () => editors.map(({ value }) => value);
    return {
      element: h("div.stack.tight", editors),
      value: () => (texts().some(Boolean) ? { texts: [texts()] } : null),
    };
  }
  const only = editor(name, 0);
  const byLine = h("input", { type: "checkbox" });

  function typed() {
    const texts = (byLine.checked ? only.value.split("\n") : [only.value]).filter(Boolean);
    return texts.length ? { texts: input.shape?.length === 2 ? texts.map((text) => [text]) : texts } : null;
  }

  return orFiles(field, only, typed, h("label.check", byLine, "A text on each line"));
}
