// Boxes, polygons, masks and keypoints, drawn on the picture that was sent.

import { h, svg } from "../dom.js";
import { element, plural } from "../format.js";
import { table } from "../parts.js";
import { canvasOf } from "../pictures.js";
import { isMask, maskLayer, skeleton } from "./shapes.js";
import { alike, isLabel, take } from "./tensors.js";

const COLOURS = 6;
const MOST_TAGS = 40;

/** How many axes list boxes, if each is x1, y1, x2, y2 or four corners, and their number varies. Otherwise 0. */
function boxAxes({ name, spec: { dtype, shape } }) {
  const cornered = shape.at(-2) === 4 && shape.at(-1) === 2;
  const axes = shape.length - (cornered ? 2 : 1);
  if (dtype === "bytes" || !(cornered || shape.at(-1) === 4) || typeof shape[axes - 1] !== "string") return 0;
  // Four numbers for each row could be anything, so there the name has to say it.
  return axes === 2 || (axes === 1 && (cornered || /box/i.test(name))) ? axes : 0;
}

const isPoint = (value) => Array.isArray(value) && value.length === 2 && value.every(Number.isFinite);
const isPolygon = (value) => Array.isArray(value) && value.length > 2 && value.every(isPoint);
/** Whether each row of a JSON output is a list of such things. Where all are empty, the name has to say it. */
const lists = ({ name, spec, data }, isOne, usualName) =>
  spec.dtype === "json" &&
  data.every((row) => Array.isArray(row) && row.every(isOne)) &&
  (name === usualName || data.some((row) => row.length));
const hasJoints = ({ name, spec: { shape } }) => /keypoints/i.test(name) && shape.length === 4 && shape[3] === 3;
const listAxes = (output) => (hasJoints(output) || lists(output, isPolygon, "polygons") ? 2 : boxAxes(output));

export function boxes(outputs, { pictures }) {
  const found = outputs.find(listAxes);
  const axes = found && listAxes(found);
  if (!found || !pictures.every(Boolean) || pictures.length !== (axes === 2 ? found.data.length : 1))
    return [];
  const beside = outputs.filter(
    (output) => output !== found && output.spec.shape.length === axes && alike(output.data, found.data, axes),
  );
  const masks = outputs.find((output) => lists(output, isMask, "masks") && alike(output.data, found.data, 2));
  take(outputs, found, masks, ...beside);
  const rowOf = (output, row) => ({ ...output, data: axes === 2 ? output.data[row] : output.data });
  return pictures.map((picture, row) => {
    const { data } = rowOf(found, row);
    return [
      `${found.name} · ${plural(data.length, "result")}`,
      draw(
        picture,
        data,
        beside.map((output) => rowOf(output, row)),
        { masks: masks?.data[row], areJoints: hasJoints(found) },
      ),
    ];
  });
}

function draw(picture, found, beside, { masks, areJoints }) {
  const labels = beside.find(isLabel)?.data.map((label) => element(label));
  const classes = [...new Set(labels)];
  const seriesOf = (index) => `--series-${(labels ? classes.indexOf(labels[index]) : areJoints * index) % COLOURS}`;
  const colourOf = (index) => `var(${seriesOf(index)})`;
  const outlines = found.map((one) => (Array.isArray(one[0]) ? one.map(finite) : corners(finite(one))));
  const shapes = outlines.map((points, index) =>
    areJoints
      ? svg("g.skeleton", { "--colour": colourOf(index) }, skeleton(found[index], picture))
      : svg("polygon", { points: points.join(" "), "--colour": colourOf(index) }, svg("title", labels?.[index])),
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
    masks ? maskLayer(masks, picture, seriesOf) : [],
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

const finite = (numbers) => numbers.slice(0, numbers.length === 3 ? 2 : 4).map((n) => (Number.isFinite(n) ? n : 0));

const corners = ([x1, y1, x2, y2]) => [
  [x1, y1],
  [x2, y1],
  [x2, y2],
  [x1, y2],
];
