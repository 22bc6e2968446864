// A field for pictures: chosen, dropped, pasted or drawn.

import { fill, h } from "../dom.js";
import { icon, switcher } from "../parts.js";
import { canvasOf, pictureOf } from "../pictures.js";
import { drawingPad } from "./drawing.js";
import { acceptDrops, fileChooser } from "./files.js";

const MOST_SHOWN = 6;
const MOST_DRAWN_VALUES = 64 * 64;

// With nothing in particular focused, a pasted picture goes to the first field that takes one.
document.addEventListener("paste", ({ target, clipboardData }) => {
  if (target.closest("fieldset")) return;
  document.querySelector(".image")?.dispatchEvent(new ClipboardEvent("paste", { clipboardData }));
});

export function imageField({ name, input, endpoint, changed }) {
  let files = [];
  const content = h(
    "div.chosen",
    icon("picture"),
    h("strong", "Drop a picture here"),
    h("span.muted", "or choose or paste one"),
  );
  const zone = fileChooser("label.dropzone", name, take, content);
  const pad = drawingPad(changed);

  async function take(chosen) {
    files = chosen;
    modes.firstChild.click();
    changed();
    const pictures = await Promise.all(chosen.slice(0, MOST_SHOWN).map((file) => pictureOf(file, endpoint)));
    if (files !== chosen) return;
    const [first] = pictures;
    const caption =
      chosen.length > 1
        ? `${chosen.length} files`
        : [chosen[0].name, first && ` · ${first.width} × ${first.height}`];
    const canvases = pictures.map((picture, index) =>
      picture ? canvasOf(picture, chosen[index].name) : icon("picture"),
    );
    fill(content, h("div.thumbnails", canvases), h("span.muted", caption));
  }

  function choose(mode) {
    zone.hidden = mode !== "Upload";
    pad.element.hidden = mode !== "Draw";
  }

  function value() {
    const chosen = zone.hidden ? pad.files() : files;
    return chosen.length ? { files: chosen } : null;
  }

  const modes = switcher(
    `Source of ${name}`,
    ["Upload", "Draw"],
    choose,
    suitsDrawing(input) ? "Draw" : "Upload",
  );
  return { element: acceptDrops(h("div.stack.tight.image", modes, zone, pad.element), take), value };
}

/** A small grey tensor is for handwriting rather than photos. */
function suitsDrawing({ color, tensor }) {
  const sizes = tensor.shape.slice(1);
  return (
    color === "gray" && sizes.every(Number.isInteger) && sizes.reduce((a, b) => a * b, 1) <= MOST_DRAWN_VALUES
  );
}
