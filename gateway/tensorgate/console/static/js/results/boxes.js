// Boxes, drawn on the picture that was sent.

import { h, svg } from "../dom.js";
import { element, plural } from "../format.js";
import { table } from "../parts.js";
import { canvasOf } from "../pictures.js";
import { alike, isLabel, take } from "./tensors.js";

const COLOURS = 6;
const MOST_TAGS = 40;

/** How many axes list boxes, if each is x1, y1, x2, y2 or four corners, and their number varies. Otherwise 0. */
function listAxes({ name, spec: { dtype, shape } }) {
  const cornered = shape.at(-2) === 4 && shape.at(-1) === 2;
  const axes = shape.length - (cornered ? 2 : 1);
  if (dtype === "bytes" || !(cornered || shape.at(-1) === 4) || typeof shape[axes - 1] !== "string") return 0;
  // Four numbers for each row could be anything, so there the name has to say it.
  return axes === 2 || (axes === 1 && (cornered || /box/i.test(name))) ? axes : 0;
}

export function boxes(outputs, { pictures }) {
  const found = outputs.find(listAxes);
  const axes = found && listAxes(found);
  if (!found || !pictures.every(Boolean) || pictures.length !== (axes === 2 ? found.data.length : 1))
    return [];
  const beside = outputs.filter(
    (output) => output !== found && output.spec.shape.length === axes && alike(output.data, found.data, axes),
  );
  take(outputs, found, ...beside);
  const rowOf = (output, row) => ({ ...output, data: axes === 2 ? output.data[row] : output.data });
  return pictures.map((picture, row) => {
    const { data } = rowOf(found, row);
    return [
      `${found.name} · ${plural(data.length, "result")}`,
      draw(
        picture,
        data,
        beside.map((output) => rowOf(output, row)),
      ),
    ];
  });
}

function draw(picture, found, beside) {
  const labels = beside.find(isLabel)?.data.map((label) => element(label));
  const classes = [...new Set(labels)];
  const colourOf = (index) => `var(--series-${labels ? classes.indexOf(labels[index]) % COLOURS : 0})`;
  const outlines = found.map(corners);
  const shapes = outlines.map((points, index) =>
    svg("polygon", { points: points.join(" "), "--colour": colourOf(index) }, svg("title", labels?.[index])),
  );
  const tags = outlines.slice(0, MOST_TAGS).map(([[x, y]], index) => {
    const place = { "--x": x / picture.width, "--y": y / picture.height, "--colour": colourOf(index) };
    return h("span.tag", place, String(index + 1));
  });
  const overlay = svg(
    "svg",
    { viewBox: `0 0 ${picture.width} ${picture.height}`, "aria-hidden": "true" },
    shapes,
  );
  const frame = h(
    "div.boxed",
    { "--aspect": picture.width / picture.height },
    canvasOf(picture, "The picture, with boxes"),
    overlay,
    tags,
  );
  if (!found.length) return frame;

  const rows = outlines.map((points, index) => [
    h("span.tag", { "--colour": colourOf(index) }, String(index + 1)),
    ...beside.map(({ data }) => element(data[index], 3)),
    h("span.muted.whole", points[0].map(Math.round).join(", ")),
  ]);
  const list = table("Boxes", ["#", ...beside.map(({ name }) => name), "x, y"], rows);
  list.querySelectorAll("tbody tr").forEach((row, index) => {
    row.addEventListener("pointerenter", () => shapes[index].classList.add("lit"));
    row.addEventListener("pointerleave", () => shapes[index].classList.remove("lit"));
  });
  return [frame, list];
}

function corners(box) {
  const numbers = box.flat().map((value) => (Number.isFinite(value) ? value : 0));
  const [x1, y1, x2, y2] = numbers;
  const order = numbers.length === 8 ? numbers : [x1, y1, x2, y1, x2, y2, x1, y2];
  return [0, 2, 4, 6].map((start) => order.slice(start, start + 2));
}
