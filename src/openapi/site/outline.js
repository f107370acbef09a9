// Swagger UI takes seconds over each megabyte of a document, and expands every `$ref` that an operation can reach.
// So it gets an outline of the document, and each operation only when that is opened.

/** How many JSON objects a request or a reply may expand to. */
const BUDGET = 1200;
/** A longer list of operations is folded into groups of this size, and one of schemas is left out. */
export const LONG_LIST = 50;

const METHODS = ["get", "put", "post", "delete", "options", "head", "patch"];
const CUT = "The OpenAPI document, linked at the top of the page, has this type in full.";
const RECURSIVE = "This type holds itself: see above.";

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
 * The operation or the schema at a path in the document, with its references replaced.
 * @param {Json} api
 * @param {string[]} path
 * @returns {Json | undefined}
 */
export function expanded(api, path) {
  const found = at(api, path);
  if (path[0] !== "paths" || !found) return withoutReferences(api, found);
  // The outline's tags stay.
  const { tags, responses, ...request } = found;
  const firstShared = Object.values(responses).find((reply) => reply.$ref);
  const replies = Object.entries(responses).map(([status, reply]) => {
    if (!reply.$ref) return [status, withoutReferences(api, reply)];
    // The errors that all operations share have one schema, so only the first shows it.
    const { content, ...rest } = target(api, reply.$ref);
    return [status, reply === firstShared ? withoutReferences(api, { ...rest, content }) : rest];
  });
  return { ...withoutReferences(api, request), responses: Object.fromEntries(replies) };
}

/** @type {(api: Json, path: string[]) => any} */
const at = (api, path) => path.reduce((value, key) => value?.[key], api);

/** @type {(api: Json, reference: string) => Json} */
const target = (api, reference) => at(api, reference.split("/").slice(1));

/**
 * Replaces references to schemas, nearest first, while the budget lasts.
 * @param {Json} api
 * @param {Json | undefined} whole
 * @returns {Json | undefined}
 */
function withoutReferences(api, whole) {
  let spent = 0;
  const pending = [];
  const copy = (value, outer) => {
    if (typeof value !== "object" || value === null) return value;
    if (Array.isArray(value)) return value.map((item) => copy(item, outer));
    spent += 1;
    // An example may hold a `$ref` of its own.
    if (typeof value.$ref !== "string" || !target(api, value.$ref)) {
      return Object.fromEntries(Object.entries(value).map(([key, member]) => [key, copy(member, outer)]));
    }
    const { $ref: reference, ...place } = value;
    pending.push({ place, reference, outer });
    return place;
  };

  const root = copy(whole, []);
  for (const { place, reference, outer } of pending) {
    const schema = target(api, reference);
    const breadth = Object.keys(schema.properties ?? schema.oneOf ?? schema.items ?? {}).length;
    const fits = outer.length === 0 || breadth === 0 || spent + breadth <= BUDGET;
    const note = outer.includes(reference) ? RECURSIVE : fits ? null : CUT;
    const content = note
      ? { type: schema.type ?? "object", description: `${place.description ?? ""}\n\n${note}`.trim() }
      : { ...copy(schema, [...outer, reference]), ...place };
    // Swagger UI marks what it has resolved with `$$ref`.
    Object.assign(place, { title: reference.split("/").at(-1) }, content, { $$ref: reference });
  }
  return root;
}
