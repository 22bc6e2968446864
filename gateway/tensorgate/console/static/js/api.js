// Talking to the gateway.

/** The console lies at ui/ below the gateway's root, whatever prefix that has. */
export const root = new URL("../../", import.meta.url);

const KEY = `tensorgate key for ${root.pathname}`;

/** The key lasts as long as the tab. */
export const key = {
  get: () => sessionStorage.getItem(KEY),
  set: (secret) => sessionStorage.setItem(KEY, secret),
  forget: () => sessionStorage.removeItem(KEY),
};

export class Refusal extends Error {
  constructor(status, code, message) {
    super(message);
    Object.assign(this, { status, code });
  }
}

export async function request(path, { headers = {}, ...options } = {}) {
  const authorization = key.get() ? { authorization: `Bearer ${key.get()}` } : {};
  let response;
  try {
    response = await fetch(new URL(path, root), { ...options, headers: { ...headers, ...authorization } });
  } catch {
    throw new Refusal(0, "unreachable", "The gateway does not answer.");
  }
  if (response.ok) return response;
  // A proxy's error page is not JSON.
  const { code, error } = await response.json().catch(() => ({}));
  throw new Refusal(response.status, code ?? "error", error ?? response.statusText);
}

export const getJson = async (path) => (await request(path)).json();

/** `values` maps each input to `{json}`, `{texts}`, `{table}` or `{files}`, as its field gave it. */
export async function predict(name, values, parameters = {}) {
  const started = performance.now();
  const response = await request(`${predictPath(name)}${query({ explain: "true", ...parameters })}`, {
    method: "POST",
    headers: { "tensorgate-timing": "1" },
    body: needsParts(values) ? multipartBody(values) : jsonBody(values),
  });
  const text = await response.text();
  const stages = readTimings(response.headers.get("server-timing") ?? "");
  return { ...parseExactly(text), text, stages, milliseconds: performance.now() - started };
}

export function predictPath(target) {
  const [name, version] = target.split("@").map(encodeURIComponent);
  return `models/${name}${version ? `/versions/${version}` : ""}/predict`;
}

/** `parameters` maps names to JSON. A query has them as plain text. */
export function query(parameters) {
  const pairs = Object.entries(parameters).map(([name, json]) => [name, JSON.parse(json)]);
  return pairs.length ? `?${new URLSearchParams(pairs)}` : "";
}

export const needsParts = (values) => Object.values(values).some((value) => value.files || value.table);

/** Numbers are spliced in as they were typed, since JavaScript would round a large integer. */
export function jsonBody(values) {
  const members = Object.entries(values).map(([name, value]) => `${JSON.stringify(name)}: ${asJson(value)}`);
  return `{"inputs": {${members.join(", ")}}}`;
}

export const asJson = (value) => value.json ?? JSON.stringify(value.texts);

/** Each part of a multipart body, as a name and a file or a string. */
export function parts(values) {
  return Object.entries(values).flatMap(([name, value]) =>
    (value.files ?? value.texts?.flat() ?? [value.json ?? value.table]).map((part) => [name, part]),
  );
}

function multipartBody(values) {
  const body = new FormData();
  // As a string, a part would have its line endings rewritten.
  for (const [name, part] of parts(values)) body.append(name, new Blob([part]));
  return body;
}

function parseExactly(text) {
  if (!/[[,:]-?\d{16,}[\],}]/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value, context) =>
    /^-?\d{16,}$/.test(context?.source) ? BigInt(context.source) : value,
  );
}

function readTimings(header) {
  return [...header.matchAll(/([^\s,;]+)([^,]*?);dur=([\d.]+)/g)].map(([, name, , duration]) => [
    name,
    Number(duration),
  ]);
}
