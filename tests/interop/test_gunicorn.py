"""gunicorn closes idle connections without saying when."""

import time
from concurrent.futures import ThreadPoolExecutor

import httpx

from gunicorn_server import Gunicorn
from waiting import TIMEOUT_SECONDS

CALLERS, CALLS_EACH = 60, 4


def test_calls_at_the_keep_alive_boundary_succeed_and_arrive_once(serve, tmp_path):
    with Gunicorn(keep_alive=1) as gunicorn, httpx.Client(timeout=TIMEOUT_SECONDS) as client:
        # An API for each caller, so that no other call uses its backend connection meanwhile.
        for index in range(CALLERS):
            (tmp_path / f"api{index}.yaml").write_text(f"auth: none\nbackend: {{ url: '{gunicorn.url}' }}")
        url = serve(tmp_path).url

        def call(index):
            statuses = []
            for number in range(CALLS_EACH):
                time.sleep(0.996 + index % 8 / 1000 if number else index / CALLERS)
                statuses.append(client.post(f"{url}/api{index}/{index}-{number}").status_code)
            return statuses

        with ThreadPoolExecutor(CALLERS) as callers:
            assert list(callers.map(call, range(CALLERS))) == [[200] * CALLS_EACH] * CALLERS
        assert list(gunicorn.arrivals().values()) == [1] * CALLERS * CALLS_EACH
        # The race is rare, so the test also asks that no call ran the risk.
        connections = {(path.split("-")[0], port) for path, port in gunicorn.ports().items()}
        assert len(connections) == CALLERS * CALLS_EACH
