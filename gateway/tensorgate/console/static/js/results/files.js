// Outputs that are picture files.

import { h } from "../dom.js";
import { blobOf, canvasOf, decode, saveButton } from "../pictures.js";
import { flat, take } from "./tensors.js";

const MOST_SHOWN = 12;
const BASE64_STARTS = { iVBORw0K: "png", "/9j/": "jpg", R0lGOD: "gif", UklGR: "webp" };

const extensionOf = (item) =>
  Object.entries(BASE64_STARTS).find(([start]) => item?.b64?.startsWith(start))?.[1];

export async function files(outputs) {
  const sections = [];
  for (const output of outputs.filter(({ spec }) => spec.dtype === "bytes")) {
    const items = flat(output.data).slice(0, MOST_SHOWN);
    if (!items.length || !items.every(extensionOf)) continue;
    const figures = await Promise.all(items.map((item) => show(output.name, item))).catch(() => null);
    if (!figures) continue;
    take(outputs, output);
    sections.push([output.name, figures]);
  }
  return sections;
}

async function show(name, item) {
  const blob = blobOf(item.b64);
  const picture = await decode(blob);
  const save = saveButton("Save", blob, `${name}.${extensionOf(item)}`);
  return h(
    "figure",
    canvasOf(picture, name),
    h("figcaption.row", `${picture.width} × ${picture.height}`, save),
  );
}
