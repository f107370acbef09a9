"""The gateway's own tokens from an OAuth 2 server that we did not write, which also judges each one."""

import json
import stat
import subprocess

import httpx
import pytest

from binary import BINARY
from oidc_provider import CLIENT_ID, CLIENT_SECRET, PASSWORD, PUBLIC_CLIENT_ID, USERNAME
from waiting import TIMEOUT_SECONDS, until

CLIENT = {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET}


@pytest.fixture
def provider(oidc):
    return oidc(default_resource="urn:opaque:orders-api")


@pytest.fixture
def policy(provider, host, tmp_path):
    """`policy(**keys)` writes an API with that `oauth2`. Its backend answers with the token, if that is active."""

    def backend(environ, start_response):
        token = environ["HTTP_AUTHORIZATION"].removeprefix("Bearer ")
        about = provider.introspect(token)
        start_response("200 OK" if about["active"] else "401 Unauthorized", [])
        return [json.dumps(about | {"reversed": token[::-1]}).encode()]

    def write(**keys):
        login = {"oauth2": {"token_url": provider.token_url, "scope": "orders.read"} | keys}
        api = {"auth": "none", "backend": {"url": host(backend), "login": login}}
        (tmp_path / "api.yaml").write_text(json.dumps(api))
        return tmp_path

    return write


def call(gateway):
    return httpx.get(f"{gateway.url}/api", timeout=TIMEOUT_SECONDS)


def test_client_credentials_are_used_again_once_the_token_is_revoked(provider, policy, serve):
    gateway = serve(policy(grant="client_credentials", **CLIENT))
    first, again = call(gateway).json(), call(gateway).json()
    assert (first["client_id"], first["scope"], again["reversed"]) == (CLIENT_ID, "orders.read", first["reversed"])
    provider.revoke(first["reversed"][::-1])
    assert call(gateway).json()["active"]
    assert provider.token_requests() == 2


def test_a_password_is_sent_once_and_refresh_tokens_do_the_rest(provider, policy, serve):
    provider.set_lifetime(3)
    gateway = serve(policy(grant="password", username=USERNAME, password=PASSWORD, **CLIENT))

    def has_refreshed_twice():
        assert call(gateway).json()["sub"] == USERNAME
        return provider.token_requests("refresh_token") >= 2

    until(has_refreshed_twice)
    assert provider.token_requests("password") == 1


def test_a_wrong_password_is_tried_once(provider, policy, serve):
    gateway = serve(policy(grant="password", username=USERNAME, password="wrong", **CLIENT))
    assert {call(gateway).status_code for _ in range(5)} == {502}
    assert provider.token_requests() == 1


def test_an_outage_is_outlasted(provider, policy, serve):
    gateway = serve(policy(grant="client_credentials", client_auth="body", **CLIENT))
    provider.stop()
    problem = call(gateway).json()
    assert (problem["code"], problem["outcome"]) == ("backend_unreachable", "not_sent")
    provider.start()
    until(lambda: call(gateway).status_code == 200)


@pytest.mark.parametrize("is_pasted", [False, True], ids=["redirected", "pasted"])
def test_one_consent_lasts_through_rotations_and_restarts(provider, policy, serve, is_pasted):
    folder = policy(grant="authorization_code", client_id=PUBLIC_CLIENT_ID, authorize_url=provider.authorization_url)
    with serve(folder) as gateway:
        assert call(gateway).status_code == 502
        command = [BINARY, "login", "api", "--dir", folder]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as login:
            callback = provider.follow(login.stdout.readline().strip())
            assert httpx.get(callback.replace("state=", "state=other")).status_code == 404
            if is_pasted:
                print(callback, file=login.stdin, flush=True)
            else:
                httpx.get(callback).raise_for_status()
            assert login.wait(TIMEOUT_SECONDS) == 0
        until(lambda: call(gateway).status_code == 200)

    # The server ends the grant if an old refresh token is used.
    for _ in range(2):
        with serve(folder) as gateway:
            assert call(gateway).json()["sub"] == USERNAME
    assert (provider.token_requests("authorization_code"), provider.token_requests("refresh_token")) == (1, 3)
    assert stat.S_IMODE((folder / "data/logins/api.json").stat().st_mode) == 0o600
