"""Callers' tokens from an identity provider that we did not write."""

import json

import httpx
import pytest
from authlib.common.security import generate_token
from authlib.integrations.requests_client import OAuth2Session

from oidc_provider import CLIENT_ID, CLIENT_SECRET, PASSWORD, USERNAME
from waiting import TIMEOUT_SECONDS, until, until_ready


@pytest.fixture
def front(backend, serve, tmp_path):
    """`front(NAME=issuer, ...)` serves an API that takes tokens of these issuers, and returns a call to it."""

    def start(**issuers):
        names = list(issuers)
        auth = {"issuer": names if names[1:] else names[0], "audience": "orders-api", "scopes": ["orders.read"]}
        api = {"auth": auth, "backend": {"url": f"http://127.0.0.1:{backend.server_port}/warehouse"}}
        (tmp_path / "gateway.yaml").write_text(json.dumps({"issuers": issuers}))
        (tmp_path / "api.yaml").write_text(json.dumps(api))
        gateway = until_ready(serve(tmp_path))
        return lambda token: client.get(f"{gateway.url}/api/items", headers={"Authorization": f"Bearer {token}"})

    with httpx.Client(timeout=TIMEOUT_SECONDS) as client:
        yield start


def each_grant(provider, resource):
    """An access token from each grant, as Authlib gets them."""
    asked = {"scope": "orders.read", "redirect_uri": "http://127.0.0.1:1/callback", "code_challenge_method": "S256"}
    with OAuth2Session(CLIENT_ID, CLIENT_SECRET, **asked) as client:

        def fetch(grant_type, **parameters):
            return client.fetch_token(provider.token_url, grant_type=grant_type, resource=resource, **parameters)

        tokens = [fetch("client_credentials"), fetch("password", username=USERNAME, password=PASSWORD)]
        tokens.append(client.refresh_token(provider.token_url))
        pkce = {"code_verifier": generate_token(48)}
        login, _ = client.create_authorization_url(provider.authorization_url, resource=resource, **pkce)
        tokens.append(fetch("authorization_code", authorization_response=provider.follow(login), **pkce))
        tokens.append(client.refresh_token(provider.token_url))
    return [token["access_token"] for token in tokens]


def test_discovery_finds_the_keys_for_each_grants_token(oidc, front):
    provider = oidc()
    call = front(corp={"issuer": provider.url})
    assert [call(token).status_code for token in each_grant(provider, "urn:jwt:orders-api")] == [200] * 5
    assert (provider.token_requests(), provider.token_requests("refresh_token")) == (5, 2)
    assert len(provider.requests("jwks")) == 1


def test_each_grants_opaque_token_is_asked_about_until_it_is_revoked(oidc, front):
    provider = oidc()
    introspection = {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET, "cache": "100ms"}
    call = front(corp={"issuer": provider.url, "subject": ["sub", "client_id"], "introspection": introspection})
    tokens = each_grant(provider, "urn:opaque:orders-api")
    assert [call(token).status_code for token in tokens] == [200] * 5
    assert [call(token).status_code for token in ["unknown", provider.token("urn:opaque:other-api")]] == [401] * 2

    provider.revoke(tokens[0])
    until(lambda: call(tokens[0]).status_code == 401)
    token = provider.token("urn:opaque:orders-api")
    provider.stop()
    assert call(token).status_code == 503


def test_keys_rotate_and_outlast_an_outage(oidc, front):
    provider = oidc(algorithm="ES256")
    call = front(corp={"issuer": provider.url, "refresh": "200ms"})
    old = provider.token()
    provider.restart(keys=["second", "first"])
    new, unseen = provider.token(), provider.token()
    until(lambda: call(new).status_code == 200)
    assert call(old).status_code == 200

    provider.stop()
    assert call(unseen).status_code == 200
    provider.start(keys=["second"])
    until(lambda: call(old).status_code == 401)
    assert call(new).status_code == 200


def test_two_providers_share_an_api_and_no_token_is_for_another_audience(oidc, front):
    first, second, unlisted = oidc(), oidc(algorithm="EdDSA"), oidc()
    call = front(first={"issuer": first.url}, second={"issuer": second.url})
    tokens = [first.token(), second.token(), unlisted.token(), first.token("urn:jwt:other-api")]
    assert [call(token).status_code for token in tokens] == [200, 200, 401, 401]
