"""Stands in for an identity provider: a key that lives as long as the process, and tokens signed with it."""

import base64
import json
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

ALL_SCOPES = "orders.read orders.write stock.read"
TOKEN_HOURS = 24


class Issuer:
    def __init__(self) -> None:
        self.private_key = openssl("genpkey", "-algorithm", "ed25519")
        # The DER form of an Ed25519 public key ends with the key itself.
        public_key = openssl("pkey", "-pubout", "-outform", "DER", stdin=self.private_key)[-32:]
        self.key_set = {"keys": [{"kty": "OKP", "crv": "Ed25519", "x": base64url(public_key)}]}

    def token(self, scope: str = ALL_SCOPES) -> str:
        expiry = int(time.time()) + TOKEN_HOURS * 3600
        claims = {"iss": "foregate-demo", "aud": "shop", "sub": "you", "scope": scope, "exp": expiry}
        parts = (json.dumps(part, separators=(",", ":")).encode() for part in ({"alg": "EdDSA"}, claims))
        signed = ".".join(map(base64url, parts))
        with TemporaryDirectory() as folder:
            # OpenSSL signs with Ed25519 only from a file.
            file = Path(folder, "claims")
            file.write_text(signed)
            sign = ("pkeyutl", "-sign", "-rawin", "-in", str(file), "-inkey", "/dev/stdin")
            return f"{signed}.{base64url(openssl(*sign, stdin=self.private_key))}"


def openssl(*args: str, stdin: bytes = b"") -> bytes:
    return subprocess.run(["openssl", *args], input=stdin, stdout=subprocess.PIPE, check=True).stdout


def base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()
