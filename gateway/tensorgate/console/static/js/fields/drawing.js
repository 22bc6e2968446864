// A pad to draw on, in black on white, with a pointer or the arrow keys.

import { fill, h } from "../dom.js";
import { saveButton } from "../pictures.js";

const SIDE = 280;
const STEP = 14;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export function drawingPad(changed) {
  const label = "Drawing pad. The arrow keys move the pen, and draw while Shift is held.";
  const canvas = h("canvas", {
    width: SIDE,
    height: SIDE,
    tabindex: 0,
    role: "application",
    "aria-label": label,
    title: label,
  });
  const ink = Object.assign(canvas.getContext("2d"), { lineWidth: 22, lineCap: "round", fillStyle: "white" });
  const cursor = h("i.pen");
  const save = h("span");
  let pen, files, wet;

  function move(to, draws) {
    if (draws) {
      ink.beginPath();
      ink.moveTo(...pen);
      ink.lineTo(to[0] + 0.01, to[1]); // a line of no length would leave no dot
      ink.stroke();
      wet = true;
    }
    pen = to;
    Object.assign(cursor.style, { left: `${(100 * to[0]) / SIDE}%`, top: `${(100 * to[1]) / SIDE}%` });
  }

  function lift() {
    if (!wet) return;
    wet = false;
    canvas.toBlob((blob) => {
      files = [new File([blob], "drawing.png")];
      fill(save, saveButton("Save", blob, "drawing.png"));
      changed();
    });
  }

  function clear() {
    ink.fillRect(0, 0, SIDE, SIDE);
    files = [];
    fill(save);
  }

  const place = ({ offsetX, offsetY }) =>
    [offsetX, offsetY].map((offset) => (offset * SIDE) / canvas.clientWidth);
  canvas.addEventListener("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId);
    pen = place(event);
    move(pen, true);
  });
  canvas.addEventListener(
    "pointermove",
    (event) => canvas.hasPointerCapture(event.pointerId) && move(place(event), true),
  );
  canvas.addEventListener("lostpointercapture", lift);
  canvas.addEventListener("keydown", (event) => {
    if (!ARROWS[event.key]) return;
    event.preventDefault();
    move(
      ARROWS[event.key].map((sign, axis) => Math.min(SIDE, Math.max(0, pen[axis] + sign * STEP))),
      event.shiftKey,
    );
  });
  canvas.addEventListener("keyup", (event) => event.key === "Shift" && lift());

  clear();
  move([SIDE / 2, SIDE / 2], false);
  const controls = h("div.row", h("button.small", { type: "button", onclick: clear }, "Clear"), save);
  return { element: h("div.drawing", h("div.pad", canvas, cursor), controls), files: () => files };
}
