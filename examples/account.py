"""An account of the gateway's built-in issuer."""

import json
import secrets
import subprocess
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

ALL_SCOPES = ("orders.read", "orders.write", "stock.read", "trades.read", "trades.write")


class Account:
    """Making one adds it to the policy folder's accounts, with a new password."""

    def __init__(
        self,
        binary: Path,
        policies: Path,
        name: str = "you",
        audience: str = "shop",
        scopes: Sequence[str] = ALL_SCOPES,
    ) -> None:
        self.name, self.password = name, secrets.token_urlsafe(12)
        add = [binary, "account", "--dir", policies, "add", name, "--audience", audience, "--scope", ",".join(scopes)]
        subprocess.run(add, input=self.password, text=True, check=True, capture_output=True)

    def token(self, gateway: str, scope: str = "") -> str:
        """Logs in. The token has all of the account's scopes, unless `scope` names fewer."""
        form = {"grant_type": "password", "username": self.name, "password": self.password, "scope": scope}
        with build_opener(ProxyHandler({})).open(f"{gateway}/auth/token", urlencode(form).encode()) as reply:
            return json.load(reply)["access_token"]
