// Routes and pipelines as graphs.

import { catalog, linkTo } from "./catalog.js";
import { h, svg } from "./dom.js";
import { percent } from "./format.js";
import { layOut } from "./layout.js";
import { toneOf } from "./parts.js";

/** Plain data, so that a view can tell when the drawing would change. */
export const graphOf = (endpoint) =>
  endpoint.stages ? pipelineGraph(endpoint) : endpoint.split ? routeGraph(endpoint) : null;

function served(id, target, title) {
  const { state, kind, backend } = catalog.find(target) ?? {};
  return {
    id,
    title: title ?? target,
    detail: title ? target : (backend ?? kind),
    href: linkTo(target),
    state,
  };
}

function pipelineGraph({ stages, results }) {
  const nodes = new Map(
    Object.entries(stages).map(([name, stage]) => [
      `stage ${name}`,
      served(`stage ${name}`, stage.model, name),
    ]),
  );
  const edges = [];

  function connect(source, to, isLabelled) {
    const [stage, ...output] = source.split(".");
    const isStage = output.length > 0 && Object.hasOwn(stages, stage);
    const from = isStage ? `stage ${stage}` : `input ${source}`;
    if (!isStage) nodes.set(from, { id: from, title: source });
    edges.push({ from, to, label: isStage && isLabelled ? output.join(".") : "" });
  }

  for (const [name, stage] of Object.entries(stages)) {
    for (const source of Object.values(stage.inputs)) connect(source, `stage ${name}`, true);
  }
  for (const [name, source] of Object.entries(results)) {
    nodes.set(`output ${name}`, { id: `output ${name}`, title: name, isLast: true });
    connect(source, `output ${name}`, !source.endsWith(`.${name}`));
  }
  return { nodes: [...nodes.values()], edges };
}

function routeGraph({ name, split, rules = [], fallback, shadow }) {
  const total = Object.values(split).reduce((a, b) => a + b);
  const edges = [
    ...Object.entries(split).map(([to, weight]) => ({
      to,
      label: percent(weight / total),
      weight: weight / total,
    })),
    ...rules.map(({ to, header, equals }) => ({
      to,
      label: equals ? `${header}: ${equals.join(", ")}` : header,
      isAside: true,
    })),
    fallback && { to: fallback, label: "fallback", isAside: true },
    shadow && { to: shadow.model, label: "shadow", isAside: true },
  ].filter(Boolean);
  const targets = [...new Set(edges.map(({ to }) => to))].map((target) => served(target, target));
  return {
    nodes: [{ id: " ", title: name }, ...targets],
    edges: edges.map((edge) => ({ ...edge, from: " " })),
  };
}

/** Edges between the same two nodes become one, with all of their labels. */
function merged(edges) {
  const groups = Map.groupBy(edges, ({ from, to }) => `${from}\n${to}`).values();
  return [...groups].map((group) => ({
    ...group[0],
    label: [...new Set(group.map(({ label }) => label))].filter(Boolean).join(" · "),
  }));
}

const LETTER_WIDTH = 7.6;
const cut = (text = "", most = 24) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
const widthOf = (...texts) => Math.max(...texts.map((text) => cut(text).length)) * LETTER_WIDTH;
const labelWidth = (label) => widthOf(label) * 0.8 + 16;

export function drawGraph(graph, isUpright) {
  const edges = merged(graph.edges);
  const nodes = graph.nodes.map((node) => ({
    ...node,
    size: node.href
      ? [Math.max(widthOf(node.title, node.detail) + 44, 104), 52]
      : [widthOf(node.title) + 30, 32],
  }));
  const room = Math.max(...edges.map(({ label }) => (!label ? 0 : isUpright ? 34 : labelWidth(label) + 16)));
  const { width, height, places, paths } = layOut(nodes, edges, {
    gap: room + (isUpright ? 34 : 48),
    isUpright,
  });
  const spots = edges.map((edge, index) => {
    const isJoining = edges.some((other) => other !== edge && other.to === edge.to);
    return edge.label && straighten(paths[index], isUpright ? [0, room] : [room, 0], isJoining);
  });
  const drawing = svg(
    "svg.graph",
    { viewBox: `0 0 ${width} ${height}`, "--width": `${width}px`, role: "group", "aria-label": "Graph" },
    edges.map((edge, index) => drawEdge(edge, paths[index], isUpright)),
    nodes.map((node) => drawNode(node, places.get(node.id))),
    edges.map((edge, index) => edge.label && drawLabel(edge.label, spots[index])),
  );
  return h("div.scroll.canvas", drawing);
}

function drawEdge({ weight, isAside }, points, isUpright) {
  const curves = points.slice(1).map(([x, y], index) => {
    const [x0, y0] = points[index];
    const [middleX, middleY] = [(x0 + x) / 2, (y0 + y) / 2];
    return isUpright
      ? `C${x0} ${middleY} ${x} ${middleY} ${x} ${y}`
      : `C${middleX} ${y0} ${middleX} ${y} ${x} ${y}`;
  });
  return svg(
    `g.edge${isAside ? ".aside" : weight ? ".weighted" : ""}`,
    svg("path", { d: `M${points[0].join(" ")}${curves.join("")}`, "--weight": weight ?? 0 }),
    svg("path.arrow", {
      d: "M1 0l-8 -4.5v9z",
      transform: `translate(${points.at(-1)}) rotate(${isUpright ? 90 : 0})`,
    }),
  );
}

/** Gives a path a straight stretch, at the end where it runs alone, and returns where on it a label goes. */
function straighten(points, [dx, dy], isAtStart) {
  const [[x, y], sign] = isAtStart ? [points[0], 1] : [points.at(-1), -1];
  points.splice(sign, 0, [x + sign * dx, y + sign * dy]);
  return [x + sign * (dx && dx / 2 + 4), y + sign * (dy && dy / 2 + 4)];
}

function drawLabel(label, [x, y]) {
  const width = labelWidth(label);
  return svg(
    "g.edge-label",
    { transform: `translate(${x} ${y})` },
    svg("title", label),
    svg("rect", { x: -width / 2, y: -10, width, height: 20, rx: 10 }),
    svg("text", { y: 4 }, cut(label)),
  );
}

function drawNode({ title, detail, href, state, size: [width, height] }, [x, y]) {
  const transform = `translate(${x - width / 2} ${y - height / 2})`;
  const box = svg("rect", { width, height, rx: href ? 10 : 16 });
  if (!href) return svg("g.port", { transform }, box, svg("text", { x: width / 2, y: 20.5 }, cut(title)));
  return svg(
    "a.node",
    { href, transform },
    svg("title", `${title}: ${detail}, ${state}`),
    box,
    svg(`circle.${toneOf(state)}`, { cx: 16, cy: 18, r: 4 }),
    svg("text.title", { x: 28, y: 22.5 }, cut(title)),
    svg("text.detail", { x: 28, y: 39 }, cut(detail)),
  );
}
