"""An OAuth 2 and OpenID Connect server that we did not write: npm's `oidc-provider`, on loopback.

A token's format and audience follow from the `resource` parameter (RFC 8707): `urn:jwt:orders-api` or
`urn:opaque:orders-api`. Only opaque tokens can be introspected and revoked. The authorization endpoint needs PKCE and
a `scope`, and logs in `USERNAME` with no form: a client that keeps cookies and follows redirects reaches the callback.
Refresh tokens rotate, and using an old one ends its grant.
"""

import json
import os
import subprocess
from pathlib import Path

import httpx

from binary import ROOT
from waiting import TIMEOUT_SECONDS

MODULES = Path(os.environ.get("FOREGATE_NODE_MODULES", ROOT / "target/node/node_modules"))

CLIENT_ID, CLIENT_SECRET = "gateway", "marked-client-secret-5f1c"
# A client without a secret, for the authorization code and password grants.
PUBLIC_CLIENT_ID = "public"
USERNAME, PASSWORD = "user", "marked-password-9d2e"


class OidcProvider:
    """Runs until its `with` block ends. `url` is its `iss`."""

    def __init__(self, folder, **settings):
        library = MODULES / "oidc-provider/lib/index.js"
        assert library.exists(), f"there is no {library}; `scripts/setup test` installs it"
        self.settings = {
            "library": str(library),
            "folder": str(folder),
            "port": 0,
            # Seconds that an access token lasts.
            "lifetime": 600,
            "default_resource": "urn:jwt:orders-api",
            "scopes": ["orders.read", "orders.write", "orders.admin"],
            # RS256, PS256, ES256 or EdDSA.
            "algorithm": "RS256",
            # Names of the keys to publish, each made at its first use. The first one signs.
            "keys": ["first"],
            "clients": {CLIENT_ID: CLIENT_SECRET},
            "public_client": PUBLIC_CLIENT_ID,
            "users": {USERNAME: PASSWORD},
            # Any port matches (RFC 8252, 7.3).
            "redirect_uris": ["http://127.0.0.1/callback", "http://127.0.0.1/"],
        }
        self.http = httpx.Client(timeout=TIMEOUT_SECONDS, headers={"Connection": "close"})
        self.start(**settings)
        self.url = f"http://127.0.0.1:{self.settings['port']}"
        found = self.http.get(f"{self.url}/.well-known/openid-configuration").json()
        self.token_url, self.authorization_url = found["token_endpoint"], found["authorization_endpoint"]
        self.introspection_url, self.revocation_url = found["introspection_endpoint"], found["revocation_endpoint"]
        self.jwks_url = found["jwks_uri"]

    def start(self, **settings):
        """Starts it, on the port that it had. It has forgotten its opaque tokens, refresh tokens and requests."""
        self.settings |= settings
        script = Path(__file__).with_name("oidc") / "server.cjs"
        self.process = subprocess.Popen(["node", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        print(json.dumps(self.settings), file=self.process.stdin, flush=True)
        # The library prints its notices here too.
        port = next((line for line in self.process.stdout if line.strip().isdigit()), None)
        assert port, f"oidc-provider ended with {self.process.wait()}"
        self.settings["port"] = int(port)

    def stop(self):
        """An outage: its port refuses connections."""
        with self.process:
            self.process.kill()

    def restart(self, **settings):
        """`restart(keys=["second", "first"])` rotates the keys, and `restart(keys=["second"])` withdraws the old."""
        self.stop()
        self.start(**settings)

    def set_lifetime(self, seconds):
        """For the access tokens that it issues from now on."""
        self.settings["lifetime"] = seconds
        self.http.get(f"{self.url}/test/state", params={"lifetime": seconds}).raise_for_status()

    def requests(self, route):
        """Those answered at `token`, `introspection`, `revocation`, `jwks` or `discovery` since the last start.

        Each has `status`, and where there was one: `grant_type`, `token`, `access_token` and `refresh_token`.
        """
        return [seen for seen in self.http.get(f"{self.url}/test/state").json() if seen.get("route") == route]

    def token_requests(self, grant_type=None):
        return sum(grant_type in (None, seen.get("grant_type")) for seen in self.requests("token"))

    def grant(self, grant_type="client_credentials", **parameters):
        """The token endpoint's reply to `CLIENT_ID`, which must be a success."""
        return self._post(self.token_url, grant_type=grant_type, **parameters).json()

    def token(self, resource="urn:jwt:orders-api", scope="orders.read"):
        return self.grant(resource=resource, scope=scope)["access_token"]

    def introspect(self, token):
        return self._post(self.introspection_url, token=token).json()

    def revoke(self, token):
        self._post(self.revocation_url, token=token)

    def follow(self, authorization_url):
        """Does what the user's browser would, and returns the callback's URL without calling it."""
        with httpx.Client(timeout=TIMEOUT_SECONDS) as browser:
            url = httpx.URL(authorization_url)
            while url.port == self.settings["port"]:
                reply = browser.get(url)
                assert reply.is_redirect, reply.text
                url = reply.next_request.url
        return str(url)

    def _post(self, url, **form):
        reply = self.http.post(url, data=form, auth=(CLIENT_ID, CLIENT_SECRET))
        assert reply.is_success, reply.text
        return reply

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        self.http.close()
