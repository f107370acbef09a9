import { expanded, outline } from "./outline.js";
import { search } from "./search.js";

/**
 * Lays JSON out without parsing it: `JSON.parse` would round 9007199254740993 and drop the zero of 1.50.
 * @param {string} json
 * @returns {string}
 */
function indented(json) {
  let depth = 0;
  const newLine = () => "\n" + "  ".repeat(depth);
  return json.trim().replace(/"(?:[^"\\]+|\\.)*"|[[{]\s*[\]}]|[[\]{},:]|\s+/g, (token) => {
    switch (token) {
      case "{":
      case "[":
        depth += 1;
        return token + newLine();
      case "}":
      case "]":
        depth -= 1;
        return newLine() + token;
      case ",":
        return token + newLine();
      case ":":
        return ": ";
      default:
        return token.trim();
    }
  });
}

/**
 * @param {unknown} content
 * @returns {content is string}
 */
function isJson(content) {
  try {
    JSON.parse(content);
    return typeof content === "string";
  } catch {
    return false;
  }
}

const exactReplies = () => ({
  wrapComponents: {
    responseBody: (Original, { React, getComponent }) => (props) => {
      if (!/json/i.test(props.contentType ?? "") || !isJson(props.content)) {
        return React.createElement(Original, props);
      }
      const options = { language: "json", downloadable: true, canCopy: true, fileName: "response.json" };
      return React.createElement(
        "div",
        null,
        React.createElement("h5", null, "Response body"),
        React.createElement(getComponent("HighlightCode", true), options, indented(props.content)),
      );
    },
  },
});

/**
 * People paste a token with or without its scheme, and Swagger UI adds its own.
 * @param {{ headers: Record<string, string> }} request
 */
function withOneBearer(request) {
  const { Authorization: value } = request.headers;
  if (value) {
    request.headers.Authorization = value.trim().replace(/^(bearer\s+)+/i, "Bearer ");
  }
  return request;
}

/**
 * Swagger UI encodes the slashes of a `{rest...}` parameter, and the gateway refuses encoded ones.
 * @param {{ url: string }} request
 */
function withPlainSlashes(request) {
  request.url = request.url.replace(/^[^?]*/, (path) => path.replace(/%2F/gi, "/"));
  return request;
}

const menu = await (await fetch(new URL("menu.json", import.meta.url))).json();
const urls = menu.map((name) => ({
  name,
  url: new URL(`../openapi/${encodeURIComponent(name)}.json`, import.meta.url).href,
}));

/** The whole document of the API on show. */
let api;

/** @param {{ ok: boolean, url: string, text: string, body: any }} response */
function withOutlineForDocument(response) {
  if (response.ok && urls.some(({ url }) => url === response.url)) {
    api = response.body;
    document.title = api.info.title;
    response.text = JSON.stringify(outline(api, response.url));
  }
  return response;
}

const expandOnDemand = () => ({
  fn: { resolveSubtree: async (_, path) => ({ spec: expanded(api, path), errors: [] }) },
});

if (urls.length === 0) {
  document.body.textContent = "No API on this gateway is documented.";
} else {
  window.ui = SwaggerUIBundle({
    dom_id: "#swagger-ui",
    urls,
    "urls.primaryName": new URLSearchParams(location.search).get("urls.primaryName"),
    presets: [SwaggerUIBundle.presets.apis, SwaggerUIStandalonePreset],
    plugins: [exactReplies, expandOnDemand, search],
    layout: "StandaloneLayout",
    deepLinking: true,
    displayRequestDuration: true,
    defaultModelsExpandDepth: 0,
    // By default the page sends the document's URL to an outside validator.
    validatorUrl: null,
    requestInterceptor: (request) => withPlainSlashes(withOneBearer(request)),
    responseInterceptor: withOutlineForDocument,
  });
}
