// Reading the outputs of a reply. Each is `{name, spec, data}`, with its contract and its nested lists.

export const isFloat = ({ spec }) => spec.dtype.includes("float");
export const isLabel = ({ spec }) => spec.dtype === "bytes" || spec.dtype.includes("int");

export const flat = (data) => [data].flat(Infinity);

/** Along the first item of each axis. */
export const shapeOf = (data) =>
  Array.isArray(data) ? [data.length, ...(data.length ? shapeOf(data[0]) : [])] : [];

/** Whether two nested lists have the same lengths, down to `depth` levels. */
export function alike(left, right, depth) {
  if (!depth) return true;
  const matches = Array.isArray(left) && Array.isArray(right) && left.length === right.length;
  return matches && left.every((item, index) => alike(item, right[index], depth - 1));
}

/** Removes outputs from the list of those that are still to be shown. */
export function take(outputs, ...taken) {
  for (const output of taken.filter(Boolean)) outputs.splice(outputs.indexOf(output), 1);
}

export const argmax = (values) =>
  values.reduce((best, value, index) => (value > values[best] ? index : best), 0);
