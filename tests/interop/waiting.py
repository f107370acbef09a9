import time

import httpx

# Only a broken test waits this long.
PATIENCE_SECONDS = 120


def until_ready(gateway):
    """Returns the gateway once it has its issuers' keys."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    with httpx.Client(timeout=PATIENCE_SECONDS) as client:
        while client.get(f"{gateway.admin_url}/readyz").is_error:
            assert time.monotonic() < deadline, "the gateway never became ready"
            time.sleep(0.02)
    return gateway
