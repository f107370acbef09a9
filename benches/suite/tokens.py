"""RS256 tokens, signed by Node.js with a key that lasts for one run."""

import json
import subprocess
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from .lab import FIXTURES


class Issuer:
    """Writes its public key to `public.pem` in the folder."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.key = folder, folder / "private.pem"
        _run("openssl", "genrsa", "-out", self.key, "2048")
        _run("openssl", "rsa", "-in", self.key, "-pubout", "-out", folder / "public.pem")

    def token(self, **changes: object) -> str:
        return self._sign([changes]).strip()

    def file_of(self, callers: int) -> Path:
        """A line for each caller's token."""
        path = self.folder / f"{callers}.tokens"
        path.write_text(self._sign({"sub": f"caller-{number}"} for number in range(callers)))
        return path

    def bad_tokens(self) -> list[str]:
        """One for each check that a verifier must make."""
        forged = self.token(sub="other").rpartition(".")[0] + "." + self.token().rpartition(".")[2]
        return [forged, self.token(iss="other"), self.token(aud="other"), self.token(exp=1)]

    def _sign(self, changes: Iterable[Mapping[str, object]]) -> str:
        claims = {"iss": "bench", "aud": "orders", "sub": "caller", "exp": int(time.time()) + 86400}
        lines = "\n".join(json.dumps({**claims, **change}) for change in changes)
        return _run("node", FIXTURES / "sign.cjs", self.key, stdin=lines)


def bearer(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"}


def _run(*command: str | Path, stdin: str = "") -> str:
    return subprocess.run(command, input=stdin, capture_output=True, text=True, check=True).stdout
