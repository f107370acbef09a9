// npm's oidc-provider on loopback. ../oidc_provider.py starts it, and is its documentation.
// Standard input holds a line of settings. Standard output gets a line with the port. It ends with its input.

const { generateKeyPairSync, randomUUID } = require("node:crypto");
const { once } = require("node:events");
const { readFileSync, writeFileSync, existsSync } = require("node:fs");
const { createServer } = require("node:http");
const { createInterface } = require("node:readline");
const { pathToFileURL } = require("node:url");

const DAY = 86400;
const KEY_TYPES = {
  RS256: ["rsa", { modulusLength: 2048 }],
  PS256: ["rsa", { modulusLength: 2048 }],
  ES256: ["ec", { namedCurve: "P-256" }],
  EdDSA: ["ed25519"],
};

// The key of each name is made once and kept in a file, so that a restart can publish it again.
function signingKey({ folder, algorithm }, name) {
  const file = `${folder}/${name}.json`;
  if (!existsSync(file)) {
    const jwk = generateKeyPairSync(...KEY_TYPES[algorithm]).privateKey.export({ format: "jwk" });
    writeFileSync(file, JSON.stringify({ ...jwk, kid: randomUUID(), alg: algorithm, use: "sig" }));
  }
  return JSON.parse(readFileSync(file));
}

function configuration(settings, errors) {
  const client = {
    application_type: "native",
    redirect_uris: settings.redirect_uris,
    id_token_signed_response_alg: settings.algorithm,
  };
  const userGrants = ["authorization_code", "refresh_token", "password"];
  const lifetime = () => settings.lifetime;
  return {
    clients: [
      ...Object.entries(settings.clients).map(([client_id, client_secret]) => ({
        ...client,
        client_id,
        client_secret,
        grant_types: [...userGrants, "client_credentials"],
      })),
      { ...client, client_id: settings.public_client, token_endpoint_auth_method: "none", grant_types: userGrants },
    ],
    jwks: { keys: settings.keys.map((name) => signingKey(settings, name)) },
    cookies: { keys: [randomUUID()] },
    clockTolerance: 0,
    pkce: { required: () => true },
    issueRefreshToken: () => true,
    rotateRefreshToken: true,
    expiresWithSession: () => false,
    findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
    ttl: {
      AccessToken: lifetime,
      ClientCredentials: lifetime,
      ...Object.fromEntries(["Grant", "IdToken", "Interaction", "RefreshToken", "Session"].map((kind) => [kind, DAY])),
    },
    renderError: (ctx, error) => void (ctx.body = error),
    features: {
      devInteractions: { enabled: false },
      clientCredentials: { enabled: true },
      introspection: { enabled: true, allowedPolicy: () => true },
      revocation: { enabled: true },
      resourceIndicators: {
        defaultResource: () => settings.default_resource,
        useGrantedResource: () => true,
        getResourceServerInfo(_, resource) {
          const [, accessTokenFormat, audience] = /^urn:(jwt|opaque):(.+)$/.exec(resource) ?? [];
          if (!audience) throw new errors.InvalidTarget();
          const jwt = { sign: { alg: settings.algorithm } };
          return { audience, accessTokenFormat, jwt, scope: settings.scopes.join(" ") };
        },
      },
    },
  };
}

async function grantOf(provider, accountId, { client_id: clientId, resource, scope }) {
  const grant = new provider.Grant({ accountId, clientId });
  grant.addOIDCScope(scope ?? "");
  grant.addResourceScope(resource, scope ?? "");
  return grant.save();
}

// The library leaves this grant to its users, but issues, refreshes and introspects its tokens like any other.
function addPasswordGrant(provider, settings, { features }, errors) {
  async function handle(ctx, next) {
    const { client, params } = ctx.oidc;
    const { username: accountId, password, scope, resource = settings.default_resource } = params;
    if (!password || settings.users[accountId] !== password) throw new errors.InvalidGrant("wrong password");
    const grantId = await grantOf(provider, accountId, { client_id: client.clientId, resource, scope });
    const common = { accountId, client, grantId, scope, gty: "password" };
    const token = new provider.AccessToken(common);
    const server = features.resourceIndicators.getResourceServerInfo(ctx, resource);
    token.resourceServer = new provider.ResourceServer(resource, server);
    ctx.body = {
      access_token: await token.save(),
      token_type: token.tokenType,
      expires_in: token.expiration,
      refresh_token: await new provider.RefreshToken({ ...common, resource }).save(),
      scope,
    };
    await next();
  }
  provider.registerGrantType("password", handle, ["username", "password", "scope", "resource"]);
}

async function main() {
  const input = createInterface({ input: process.stdin }).on("close", () => process.exit());
  const settings = JSON.parse(await once(input, "line"));
  const { Provider, errors } = await import(pathToFileURL(settings.library));
  const server = createServer().listen(settings.port, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();

  const options = configuration(settings, errors);
  const provider = new Provider(`http://127.0.0.1:${port}`, options);
  addPasswordGrant(provider, settings, options, errors);
  provider.on("server_error", (_, error) => console.error(error));

  const requests = [];
  provider.use(async (ctx, next) => {
    if (ctx.path === "/test/state") {
      if (ctx.query.lifetime) settings.lifetime = Number(ctx.query.lifetime);
      ctx.body = requests;
    } else if (ctx.path.startsWith("/interaction/")) {
      // The first user logs in and consents, with no form.
      const { params } = await provider.interactionDetails(ctx.req, ctx.res);
      const [accountId] = Object.keys(settings.users);
      const result = { login: { accountId }, consent: { grantId: await grantOf(provider, accountId, params) } };
      ctx.redirect(await provider.interactionResult(ctx.req, ctx.res, result));
    } else {
      await next();
      const { route, params } = ctx.oidc ?? {};
      const { access_token, refresh_token } = ctx.body ?? {};
      const sent = { grant_type: params?.grant_type, token: params?.token };
      requests.push({ route, status: ctx.status, ...sent, access_token, refresh_token });
    }
  });
  server.on("request", provider.callback());
  console.log(port);
}

main();
