"""RS256 tokens, signed by openssl with a key that lasts for one run."""

import base64
import json
import subprocess
import time
from pathlib import Path


class Issuer:
    """Writes its public key to `public.pem` in the folder."""

    def __init__(self, folder: Path) -> None:
        self.key = folder / "private.pem"
        _openssl("genrsa", "-out", self.key, "2048")
        _openssl("rsa", "-in", self.key, "-pubout", "-out", folder / "public.pem")

    def token(self, **changes: object) -> str:
        claims = {"iss": "bench", "aud": "orders", "sub": "caller", "exp": int(time.time()) + 86400} | changes
        signed = b".".join(_encode(json.dumps(part).encode()) for part in ({"alg": "RS256", "typ": "JWT"}, claims))
        signature = _openssl("dgst", "-sha256", "-sign", self.key, stdin=signed)
        return (signed + b"." + _encode(signature)).decode()

    def bad_tokens(self) -> list[str]:
        """One for each check that a verifier must make."""
        forged = self.token(sub="other").rpartition(".")[0] + "." + self.token().rpartition(".")[2]
        return [forged, self.token(iss="other"), self.token(aud="other"), self.token(exp=1)]


def bearer(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"}


def _encode(data: bytes) -> bytes:
    return base64.urlsafe_b64encode(data).rstrip(b"=")


def _openssl(*arguments: str | Path, stdin: bytes = b"") -> bytes:
    return subprocess.run(["openssl", *arguments], input=stdin, capture_output=True, check=True).stdout
