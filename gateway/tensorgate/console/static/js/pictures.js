// Decoding pictures and putting them on the page. A picture is `{bitmap, width, height}`, with its original size.

import { request } from "./api.js";
import { h } from "./dom.js";

const LONGEST_SIDE = 1280;
const decoded = new WeakMap();

/** The gateway decodes, for the endpoint `name`, what the browser cannot. Resolves to null if neither can. */
export function pictureOf(file, name) {
  if (!decoded.has(file)) {
    const picture = decode(file).catch(() => fromGateway(file, name, {}));
    decoded.set(
      file,
      picture.catch(() => null),
    );
  }
  return decoded.get(file);
}

/** With `{input, version}`, the picture after that input's steps, with its tensor's `dtype`, `shape` and `range`. */
export async function fromGateway(file, name, query) {
  const path = `ui/models/${encodeURIComponent(name)}/picture?${new URLSearchParams(query)}`;
  const { png, ...facts } = await (await request(path, { method: "POST", body: file })).json();
  return { ...(await decode(blobOf(png))), ...facts };
}

export async function decode(blob) {
  const bitmap = await createImageBitmap(blob);
  return { bitmap, width: bitmap.width, height: bitmap.height };
}

export const blobOf = (base64) => new Blob([Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0))]);

export function canvasOf({ bitmap }, label) {
  const scale = Math.min(1, LONGEST_SIDE / Math.max(bitmap.width, bitmap.height));
  const [width, height] = [bitmap.width, bitmap.height].map((side) => Math.ceil(side * scale));
  const canvas = h("canvas.picture", {
    width,
    height,
    role: "img",
    "aria-label": label,
    "--aspect": width / height,
  });
  canvas.classList.toggle("coarse", Math.max(width, height) <= 96);
  canvas.getContext("2d").drawImage(bitmap, 0, 0, width, height);
  return canvas;
}

export function saveButton(words, blob, filename) {
  function save() {
    const href = URL.createObjectURL(blob);
    h("a", { href, download: filename }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }
  return h("button.small", { type: "button", onclick: save }, words);
}
