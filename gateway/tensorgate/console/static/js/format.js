// Numbers and contracts in words.

const digits = (most) => new Intl.NumberFormat("en", { maximumSignificantDigits: most });
const THREE = digits(3);

export const count = (value) =>
  value >= 1000 ? Math.round(value).toLocaleString("en") : THREE.format(value);

export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

export function percent(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  if (share > 0.999 && share < 1) return ">99.9%";
  return `${(share * 100).toFixed(1).replace(/\.0$/, "")}%`;
}

export function duration(milliseconds) {
  return milliseconds >= 1000
    ? `${count(milliseconds / 1000)} s`
    : `${count(Number(milliseconds.toFixed(3)))} ms`;
}

export const megabytes = (bytes) => (bytes >= 1e9 ? `${count(bytes / 1e9)} GB` : `${count(bytes / 1e6)} MB`);

/** One element of a tensor. Integers and text stay exact. */
export function element(value, precision = 5) {
  if (value?.b64 !== undefined)
    return plural(Math.floor((value.b64.replace(/=+$/, "").length * 3) / 4), "byte");
  if (typeof value !== "number" || Number.isInteger(value)) return String(value);
  return String(Number(value.toPrecision(precision)));
}

export const tensorType = ({ dtype, shape }) => `${dtype} [${shape.join(", ")}]`;

export function inputType(input) {
  if (input.kind === "image") return `${input.color} picture`;
  if (input.kind === "text") return `${input.pairs ? "two texts, " : ""}up to ${input.max_length} tokens`;
  return tensorType(input);
}

/** A model's engine is its own backend, unless it was converted. */
export function factsOf({ kind, backend, engine, version }) {
  if (kind !== "model") return [kind];
  return [backend, engine && engine.name !== backend && `on ${engine.name}`, `version ${version}`];
}
