"""A real gunicorn, which closes idle connections and sends no `Keep-Alive` header to say when."""

import os
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path


def app(environ, start_response):
    """Notes each request's path, and the port that it came from."""
    with open(os.environ["LEDGER"], "a") as ledger:
        ledger.write(f"{environ['PATH_INFO']} {environ['REMOTE_PORT']}\n")
    start_response("200 OK", [("Content-Length", "2")])
    return [b"ok"]


class Gunicorn:
    """Serves `app` at `url` until its `with` block ends."""

    def __init__(self, keep_alive: int) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="foregate-gunicorn-")
        self._ledger = Path(self._folder.name) / "ledger"
        self._ledger.touch()
        with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
            self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            options = f"--bind fd://{listener.fileno()} --threads 4 --keep-alive {keep_alive} --log-level warning"
            self._process = subprocess.Popen(
                [sys.executable, "-m", "gunicorn", *options.split(), "--no-control-socket", "gunicorn_server:app"],
                cwd=Path(__file__).parent,
                env=os.environ | {"LEDGER": str(self._ledger)},
                pass_fds=[listener.fileno()],
            )

    def arrivals(self) -> Counter[str]:
        """How often each path has come."""
        return Counter(self._ledger.read_text().split()[::2])

    def ports(self) -> dict[str, str]:
        """The client's port for each path, which tells its connection."""
        return dict(line.split() for line in self._ledger.read_text().splitlines())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.terminate()
        self._process.wait()
        self._folder.cleanup()
