// Ways to hand a field some files.

import { h } from "../dom.js";

/** A label that opens the file dialog, around an input that the keyboard can reach. */
export function fileChooser(selector, name, take, ...children) {
  function onchange() {
    if (input.files.length) take([...input.files]);
    input.value = ""; // so that the same file can be chosen again
  }
  const input = h("input.unseen", {
    type: "file",
    multiple: true,
    "aria-label": `Files for ${name}`,
    onchange,
  });
  return h(selector, input, children);
}

export function acceptDrops(element, take) {
  function receive(event, { files }) {
    element.classList.remove("dropping");
    if (!files.length) return;
    event.preventDefault();
    take([...files]);
  }
  element.addEventListener("dragover", (event) => {
    event.preventDefault();
    element.classList.add("dropping");
  });
  element.addEventListener("dragleave", () => element.classList.remove("dropping"));
  element.addEventListener("drop", (event) => receive(event, event.dataTransfer));
  element.addEventListener("paste", (event) => {
    // A spreadsheet copies its cells as a picture as well as text.
    const isTyping = event.target.matches("textarea") && event.clipboardData.types.includes("text/plain");
    if (!isTyping) receive(event, event.clipboardData);
  });
  return element;
}

/** Lets files stand in for what is typed in `editor`, until they are removed. */
export function orFiles(field, editor, typed, ...controls) {
  let files = null;
  const names = h("span.muted");
  const remove = h("button.small", { type: "button", hidden: true, onclick: () => take(null) }, "Remove");

  function take(chosen) {
    files = chosen;
    editor.hidden = Boolean(files);
    remove.hidden = !files;
    names.textContent = files?.map(({ name }) => name).join(", ") ?? "";
    if (files) field.changed();
  }

  const chooser = fileChooser("label.button.small", field.name, take, "Use a file");
  const element = h("div.stack.tight", editor, h("div.row", chooser, names, remove, controls));
  return { element: acceptDrops(element, take), value: () => (files ? { files } : typed()) };
}
