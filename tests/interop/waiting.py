import time

import httpx

# Only a broken test waits this long.
TIMEOUT_SECONDS = 120


def until(holds):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not holds():
        assert time.monotonic() < deadline, "it never came to hold"
        time.sleep(0.02)


def until_ready(gateway):
    """Returns the gateway once it has its issuers' keys."""
    with httpx.Client(timeout=TIMEOUT_SECONDS) as client:
        until(lambda: client.get(f"{gateway.admin_url}/readyz").is_success)
    return gateway
