// A call as curl and as Python. The key is never written out.

import { asJson, jsonBody, key, needsParts, parts, predictPath, query, root } from "./api.js";
import { h } from "./dom.js";
import { switcher } from "./parts.js";

const shell = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

/** Inside -F, curl gives commas and semicolons a meaning unless the name is quoted. */
const formFile = (name) => (/[,;"\\]|^[\s-]|\s$/.test(name) ? `"./${name.replace(/["\\]/g, "\\$&")}"` : name);

function curl(name, values, parameters) {
  const form = ([input, part]) =>
    part instanceof File
      ? `-F ${shell(`${input}=@${formFile(part.name)}`)}`
      : `--form-string ${shell(`${input}=${part}`)}`;
  return [
    `curl ${shell(new URL(predictPath(name) + query(parameters), root).href)}`,
    ...(key.get() ? ['-H "Authorization: Bearer $TENSORGATE_KEY"'] : []),
    ...(needsParts(values) ? parts(values).map(form) : [`-d ${shell(jsonBody(values))}`]),
  ].join(" \\\n  ");
}

const PYTHON_WORDS = { true: "True", false: "False", null: "None" };

function pythonValue(value) {
  if (value.table) return `${JSON.stringify(value.table)}.encode()`;
  if (!value.files)
    return asJson(value).replace(/"(?:\\.|[^"\\])*"|true|false|null/g, (word) => PYTHON_WORDS[word] ?? word);
  const paths = value.files.map(({ name }) => `Path(${JSON.stringify(name)})`);
  return paths.length > 1 ? `[${paths.join(", ")}]` : paths[0];
}

function python(target, values, parameters) {
  const [name, version] = target.split("@").map((word) => JSON.stringify(word));
  const inputs = Object.entries(values).map(
    ([input, value]) => `${JSON.stringify(input)}: ${pythonValue(value)}`,
  );
  const given = Object.entries(parameters).map(([key, json]) => `${JSON.stringify(key)}: ${pythonValue({ json })}`);
  const options = `${version ? `, version=${version}` : ""}${given.length ? `, parameters={${given.join(", ")}}` : ""}`;
  const hasFiles = Object.values(values).some((value) => value.files);
  const standard = `${key.get() ? "import os\n" : ""}${hasFiles ? "from pathlib import Path\n" : ""}`;
  const url = JSON.stringify(root.href.slice(0, -1));
  return [
    `${standard}${standard && "\n"}import tensorgate\n`,
    `client = tensorgate.Client(${url}${key.get() ? ', key=os.environ["TENSORGATE_KEY"]' : ""})`,
    `print(client.predict(${name}, {${inputs.join(", ")}}${options}))`,
  ].join("\n");
}

const MOST_REPLY_LETTERS = 20_000;

/** `show` takes the target, its values, its parameters and, once there is one, the reply's text. */
export function snippets() {
  const code = h("pre", { tabindex: 0, role: "group", "aria-label": "Code" });
  const copy = h("button.small", { type: "button", onclick: copyCode }, "Copy");
  let texts = {};
  let language;

  function choose(chosen) {
    language = chosen;
    const text = texts[language] ?? "";
    const isCut = language === "Reply" && text.length > MOST_REPLY_LETTERS;
    code.textContent = isCut ? `${text.slice(0, MOST_REPLY_LETTERS)} …` : text;
    copy.textContent = "Copy";
  }

  async function copyCode() {
    try {
      await navigator.clipboard.writeText(texts[language]);
      copy.textContent = "Copied";
    } catch {
      // Browsers keep the clipboard from pages that come over plain HTTP from another machine.
      getSelection().selectAllChildren(code);
      copy.textContent = "Press Ctrl + C";
    }
  }

  const controls = h("div.row", switcher("Language", ["curl", "Python", "Reply"], choose), copy);
  const element = h("section.card", { hidden: true }, h("header", h("h2", "The same call"), controls), code);
  return {
    element,
    show(target, values, parameters, reply = "") {
      const call = [target, values, parameters];
      texts = { curl: curl(...call), Python: python(...call), Reply: reply };
      element.hidden = false;
      choose(language);
    },
  };
}
