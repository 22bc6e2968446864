// Outputs that are picture files.

import { h } from "../dom.js";
import { blobOf, canvasOf, decode, saveButton } from "../pictures.js";
import { flat, take } from "./tensors.js";

const MOST_SHOWN = 12;
const BASE64_STARTS = { iVBORw0K: "png", "/9j/": "jpg", R0lGOD: "gif", UklGR: "webp" };

const extensionOf = (item) =>
  Object.entries(BASE64_STARTS).find(([start]) => item?.b64?.startsWith(start))?.[1];

export async function files(outputs, { pictures }) {
  const sections = [];
  for (const output of outputs.filter(({ spec }) => spec.dtype === "bytes")) {
    const items = flat(output.data).slice(0, MOST_SHOWN);
    if (!items.length || !items.every(extensionOf)) continue;
    const under = output.name === "mask" && pictures.length === output.data.length ? pictures : [];
    const shown = items.map((item, row) => show(output.name, item, under[row]));
    const figures = await Promise.all(shown).catch(() => null);
    if (!figures) continue;
    take(outputs, output);
    sections.push([output.name, figures]);
  }
  return sections;
}

/** A mask is laid over the picture that it is `of`. */
async function show(name, item, of) {
  const blob = blobOf(item.b64);
  const picture = await decode(blob);
  const save = saveButton("Save", blob, `${name}.${extensionOf(item)}`);
  const canvas = canvasOf(picture, name);
  const isLayer = of?.width === picture.width && of.height === picture.height;
  canvas.classList.toggle("layer", isLayer);
  return h(
    "figure",
    isLayer ? h("div.boxed", { "--aspect": of.width / of.height }, canvasOf(of, "The picture"), canvas) : canvas,
    h("figcaption.row", `${picture.width} × ${picture.height}`, save),
  );
}
