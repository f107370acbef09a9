#!/usr/bin/env python3
"""Prints the starts of the symbols of the functions that a release binary runs when it starts the demo.

Usage: scripts/startup_symbols.py BINARY. build.rs has the linker put those functions side by side.
"""

import re
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# A whole module is listed if the functions that do not run add less than this share, and these many bytes.
WASTED_SHARE, WASTED_BYTES = 0.3, 3000


def functions_run(binary: str, folder: Path) -> set[str]:
    profile, policies = folder / "profile", shutil.copytree(ROOT / "policies", folder / "policies")
    callgrind = ["valgrind", "--quiet", "--tool=callgrind", "--demangle=no", "--compress-strings=no"]
    serve = [binary, "serve", policies, "--listen=127.0.0.1:0", "--admin=127.0.0.1:0"]
    command = [*callgrind, f"--callgrind-out-file={profile}", *serve]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as gateway:
        try:
            url = next(found[1] for line in gateway.stdout or [] if (found := re.match(r"Listening on (\S+)", line)))
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/docs/menu.json").close()
            # Some upkeep runs only once a second.
            time.sleep(3)
        finally:
            gateway.terminate()
            gateway.communicate()
    return set(re.findall(r"^fn=([^'\n]+)", profile.read_text(), re.MULTILINE))


def sizes(binary: str) -> dict[str, int]:
    rows = map(str.split, subprocess.check_output(["nm", "--print-size", binary], text=True).splitlines())
    return {row[3]: int(row[1], 16) for row in rows if len(row) == 4 and row[2] in "tTwW"}


def starts(symbol: str) -> Iterator[str]:
    """From the shortest to the longest. None has the hash of a Rust symbol, which changes with every build."""
    if not symbol.startswith("_ZN"):
        name = symbol.partition(".")[0]
        yield from (name[: word.end()] for word in re.finditer(r"_(?=.)|[a-z0-9](?=[A-Z])", name) if word.end() > 3)
        yield name
        return
    end = len("_ZN")
    while (length := re.match(r"\d+", symbol[end:])) and not re.match(r"17h[0-9a-f]{16}E", symbol[end:]):
        end += length.end() + int(length[0])
        yield symbol[:end]
    yield symbol[:end] + "17h"


def main(binary: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        run, size_of = functions_run(binary, Path(folder)), sizes(binary)
    used: Counter[str] = Counter()
    wasted: Counter[str] = Counter()
    for symbol, size in size_of.items():
        (used if symbol in run else wasted).update(dict.fromkeys(starts(symbol), size))

    def shortest(symbol: str) -> str:
        *short, longest = starts(symbol)
        return next((start for start in short if wasted[start] < WASTED_SHARE * used[start] + WASTED_BYTES), longest)

    print("# Written by `make startup-symbols`, and read by build.rs.")
    print(*sorted({shortest(symbol) for symbol in run & size_of.keys()}), sep="\n")


if __name__ == "__main__":
    main(sys.argv[1])
