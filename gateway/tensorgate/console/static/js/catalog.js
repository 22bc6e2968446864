// What the gateway serves, as last seen.

import { getJson } from "./api.js";

export const catalog = {
  endpoints: [],

  async refresh() {
    this.endpoints = (await getJson("models")).models;
  },

  /** A target may pin a version, as `name@2`. */
  find(target) {
    return this.endpoints.find(({ name }) => name === target.split("@")[0]);
  },

  /** The name, and all that may work for it. */
  behind(name) {
    const names = new Set([name]);
    for (const known of names) {
      for (const target of targetsOf(this.find(known) ?? {})) names.add(target.split("@")[0]);
    }
    return names;
  },
};

function targetsOf({ split = {}, rules = [], fallback, shadow, stages = {} }) {
  const staged = Object.values(stages).map((stage) => stage.model);
  return [...Object.keys(split), ...rules.map((rule) => rule.to), fallback, shadow?.model, ...staged].filter(
    Boolean,
  );
}

export const KINDS = { model: "Models", route: "Routes", pipeline: "Pipelines" };

export const linkTo = (target) => `#/models/${encodeURIComponent(target.split("@")[0])}`;
