// Places the nodes of a graph in layers.

const SPACING = 18;
const MARGIN = 8;

/** Nodes have an `id` and a `size`. Returns each one's centre, and the points that each edge passes through. */
export function layOut(nodes, edges, { gap, isUpright }) {
  const turned = (pair) => (isUpright ? [pair[1], pair[0]] : pair);
  const depths = depthsOf(nodes, edges);
  const layers = [];

  function addSlot(depth, [length, breadth]) {
    const slot = { length, breadth, before: [] };
    (layers[depth] ??= []).push(slot);
    return slot;
  }

  const slots = new Map(nodes.map(({ id, size }) => [id, addSlot(depths.get(id), turned(size))]));
  // An edge takes a slot in each layer that it passes, so that it goes around the nodes there.
  const chains = edges.map(({ from, to }) => {
    const chain = [slots.get(from)];
    for (let depth = depths.get(from) + 1; depth < depths.get(to); depth++)
      chain.push(addSlot(depth, [0, 12]));
    chain.push(slots.get(to));
    chain.slice(1).forEach((slot, index) => slot.before.push(chain[index]));
    return chain;
  });

  const filled = layers.filter(Boolean);
  const breadthOf = (layer) => layer.reduce((sum, slot) => sum + slot.breadth + SPACING, -SPACING);
  const breadth = Math.max(...filled.map(breadthOf)) + 2 * MARGIN;
  const pull = ({ before }) => before.reduce((sum, slot) => sum + slot.across, 0) / (before.length || 1);
  let along = MARGIN;
  for (const layer of filled) {
    const length = Math.max(...layer.map((slot) => slot.length));
    let across = (breadth - breadthOf(layer)) / 2;
    for (const slot of layer.sort((a, b) => pull(a) - pull(b))) {
      const own = slot.length || length;
      Object.assign(slot, { start: along, end: along + own, across: across + slot.breadth / 2 });
      across += slot.breadth + SPACING;
    }
    along += length + gap;
  }

  const [width, height] = turned([along - gap + MARGIN, breadth]);
  const places = new Map(
    [...slots].map(([id, slot]) => [id, turned([(slot.start + slot.end) / 2, slot.across])]),
  );
  const paths = chains.map((chain) =>
    chain
      .flatMap((slot) => [turned([slot.start, slot.across]), turned([slot.end, slot.across])])
      .slice(1, -1),
  );
  return { width, height, places, paths };
}

/** The longest way to each node. Those with `isLast` line up at the end. */
function depthsOf(nodes, edges) {
  const depths = new Map(nodes.map(({ id }) => [id, 0]));
  for (let pass = 0; pass < nodes.length; pass++) {
    for (const { from, to } of edges) depths.set(to, Math.max(depths.get(to), depths.get(from) + 1));
  }
  const last = Math.max(...depths.values());
  for (const { id, isLast } of nodes) if (isLast) depths.set(id, last);
  return depths;
}
