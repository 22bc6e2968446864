// What is drawn over a picture beside boxes: masks and keypoints.

import { h, svg } from "../dom.js";

const LONGEST_SIDE = 1280;
const LEAST_JOINT_SCORE = 0.2;
// Which of COCO's 17 joints are joined. Other skeletons are shown as points alone.
const LIMBS = "0-1 0-2 1-3 2-4 5-6 5-7 7-9 6-8 8-10 5-11 6-12 11-12 11-13 13-15 12-14 14-16"
  .split(" ")
  .map((pair) => pair.split("-").map(Number));

export const isMask = (value) => typeof value?.counts === "string" && value.size?.length === 2;

/** The lengths of a COCO mask's runs. They go down its columns, and the first is outside the mask. */
function runsOf(counts) {
  const runs = [];
  for (let at = 0; at < counts.length; ) {
    let [run, weight, letter] = [0, 1];
    do {
      letter = counts.charCodeAt(at++) - 48;
      run += (letter & 31) * weight;
      weight *= 32;
    } while (letter & 32);
    runs.push(run - (letter & 16 ? weight : 0) + (runs.length > 2 ? runs.at(-2) : 0));
  }
  return runs;
}

/** One canvas for all of a picture's masks. `colourOf` gives the name of a CSS variable. */
export function maskLayer(masks, picture, colourOf) {
  const scale = Math.min(1, LONGEST_SIDE / Math.max(picture.width, picture.height));
  const [width, height] = [picture.width, picture.height].map((side) => Math.ceil(side * scale));
  const canvas = h("canvas.layer", { width, height, role: "img", "aria-label": "Masks" });
  const pen = canvas.getContext("2d");
  const theme = getComputedStyle(document.documentElement);
  masks.forEach(({ counts, size: [rows, columns] }, index) => {
    pen.setTransform(width / columns, 0, 0, height / rows, 0, 0);
    pen.beginPath();
    let start = 0;
    runsOf(counts).forEach((run, at) => {
      const end = Math.min(start + run, rows * columns);
      for (let x = Math.floor(start / rows); at % 2 && x * rows < end; x++) {
        const top = Math.max(start - x * rows, 0);
        pen.rect(x, top, 1, Math.min(end - x * rows, rows) - top);
      }
      start = end;
    });
    pen.fillStyle = theme.getPropertyValue(colourOf(index));
    pen.fill();
  });
  return canvas;
}

/** A person's joints, each as x, y and score. */
export function skeleton(joints, picture) {
  const isSeen = ([x, y, score]) => Number.isFinite(x + y) && score >= LEAST_JOINT_SCORE;
  const r = Math.max(picture.width, picture.height) / 120;
  const limbs = (joints.length === 17 ? LIMBS : []).map((ends) => ends.map((end) => joints[end]));
  return [
    ...limbs
      .filter((ends) => ends.every(isSeen))
      .map(([[x1, y1], [x2, y2]]) => svg("line", { x1, y1, x2, y2 })),
    ...joints.filter(isSeen).map(([cx, cy]) => svg("circle", { cx, cy, r })),
  ];
}
