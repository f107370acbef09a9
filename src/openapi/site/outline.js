// Swagger UI takes seconds over each megabyte of a document, and expands every `$ref` that an operation can reach.
// So it gets an outline of the document, and each operation only when that is opened.

/** How many JSON objects an opened operation may expand to. */
const BUDGET = 2000;
/** A longer list of operations is folded into groups of this size, and one of schemas is left out. */
export const LONG_LIST = 50;

const METHODS = ["get", "put", "post", "delete", "options", "head", "patch"];
const CUT = "The OpenAPI document, linked at the top of the page, has this type in full.";

/** @typedef {Record<string, any>} Json */

/**
 * What is needed to list the operations, and to authorize.
 * @param {Json} api
 * @param {string} url Where the whole document is.
 * @returns {Json}
 */
export function outline(api, url) {
  const operations = Object.entries(api.paths).flatMap(([path, item]) =>
    METHODS.filter((method) => item[method]).map((method) => {
      const { tags, summary, operationId, security } = item[method];
      return { path, method, listed: { tags, summary, operationId, security } };
    }),
  );
  const tags = operations.length > LONG_LIST ? regroup(operations) : api.tags;
  const paths = {};
  for (const { path, method, listed } of operations) {
    (paths[path] ??= {})[method] = listed;
  }
  const { schemas, securitySchemes } = api.components;
  const components = { securitySchemes, schemas: Object.keys(schemas).length > LONG_LIST ? {} : schemas };
  const description = `${api.info.description ?? ""}\n\n[OpenAPI document](${url})`;
  return { ...api, info: { ...api.info, description }, tags, paths, components };
}

/**
 * Sorts operations by name, and tags each run of them with its first and last.
 * @param {{ listed: Json }[]} operations
 * @returns {{ name: string }[]}
 */
function regroup(operations) {
  const { compare } = new Intl.Collator("en");
  operations.sort((a, b) => compare(a.listed.operationId, b.listed.operationId));
  const size = Math.ceil(operations.length / Math.ceil(operations.length / LONG_LIST));
  const tags = [];
  for (let start = 0; start < operations.length; start += size) {
    const group = operations.slice(start, start + size).map(({ listed }) => listed);
    const name = `${group[0].operationId} to ${group.at(-1).operationId}`;
    group.forEach((listed) => (listed.tags = [name]));
    tags.push({ name });
  }
  return tags;
}

/**
 * An operation or a schema, with its references replaced, nearest first, while the budget lasts.
 * @param {Json} api
 * @param {string[]} path
 * @returns {Json | undefined}
 */
export function expanded(api, path) {
  const at = (keys) => keys.reduce((value, key) => value?.[key], api);
  const target = (reference) => at(reference.split("/").slice(1));
  let spent = 0;
  const pending = [];

  const copy = (value, outer) => {
    if (typeof value !== "object" || value === null) return value;
    if (Array.isArray(value)) return value.map((item) => copy(item, outer));
    spent += 1;
    if (typeof value.$ref !== "string") {
      return Object.fromEntries(Object.entries(value).map(([key, member]) => [key, copy(member, outer)]));
    }
    const { $ref: reference, ...beside } = value;
    pending.push({ place: beside, reference, outer });
    return beside;
  };

  const root = copy(path[0] === "paths" ? brief(at(path), target) : at(path), []);
  for (const { place, reference, outer } of pending) {
    const schema = target(reference);
    const breadth = Object.keys(schema.properties ?? schema.oneOf ?? schema.items ?? {}).length;
    const isRecursive = outer.includes(reference);
    const fits = outer.length === 0 || breadth === 0 || spent + breadth <= BUDGET;
    const content =
      fits && !isRecursive
        ? copy(schema, [...outer, reference])
        : { type: schema.type ?? "object", description: isRecursive ? "The same type as above." : CUT };
    // Swagger UI marks what it has resolved with `$$ref`.
    Object.assign(place, { title: reference.split("/").at(-1), ...content, ...place, $$ref: reference });
  }
  return root;
}

/**
 * The errors that all operations share have one schema, so only the first shows it.
 * @param {Json | undefined} operation
 * @param {(reference: string) => Json} target
 * @returns {Json | undefined}
 */
function brief(operation, target) {
  if (!operation) return undefined;
  // The outline's tags stay.
  const { tags, ...rest } = operation;
  const responses = { ...operation.responses };
  const shared = Object.keys(responses).filter((status) => responses[status].$ref);
  shared.forEach((status, index) => {
    const { content, ...reply } = target(responses[status].$ref);
    responses[status] = index === 0 ? { ...reply, content } : reply;
  });
  return { ...rest, responses };
}
