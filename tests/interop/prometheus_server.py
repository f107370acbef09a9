"""A real Prometheus on a free port, and what a query takes for granted."""

import json
import re
import subprocess

import httpx

from waiting import TIMEOUT_SECONDS, until

GROUPING = re.compile(r"\b(?:by|on|without|ignoring) ?\(([^)]*)\)")
# A name that is no function, keyword or unit of time, with its matchers.
SELECTOR = re.compile(r"\b(?!(?:and|or|unless|offset)\b)[a-zA-Z_][\w:]*+(?!\s*\()(?:\{[^}]*\})?")


def selectors(query):
    return SELECTOR.findall(GROUPING.sub("", query))


def grouping_labels(query):
    return {label.strip() for labels in GROUPING.findall(query) for label in labels.split(",")}


class Prometheus:
    """It scrapes these admin URLs as the job `foregate`, until its `with` block ends."""

    def __init__(self, folder, admin_urls, rules):
        targets = [url.removeprefix("http://") for url in admin_urls]
        settings = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(rules)],
            "scrape_configs": [{"job_name": "foregate", "static_configs": [{"targets": targets}]}],
        }
        (folder / "prometheus.yml").write_text(json.dumps(settings))
        self.log = folder / "log"
        with self.log.open("w") as log:
            command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
            self.process = subprocess.Popen([*command, "--web.listen-address=127.0.0.1:0"], cwd=folder, stderr=log)

    def __enter__(self):
        def is_ready():
            assert self.process.poll() is None, self.log.read_text()
            return "ready to receive web requests" in self.log.read_text() and address()

        def address():
            return re.search(r'"Listening on" .*address=(\S+)', self.log.read_text())

        until(is_ready)
        self.client = httpx.Client(base_url=f"http://{address()[1]}/api/v1", timeout=TIMEOUT_SECONDS)
        return self

    def __exit__(self, *_):
        self.client.close()
        self.process.kill()
        self.process.wait()

    def get(self, path, **params):
        reply = self.client.get(path, params=params)
        assert reply.is_success, f"{params}: {reply.text}"
        return reply.json()["data"]

    def series(self, query):
        """The labels of each result."""
        return [result["metric"] for result in self.get("/query", query=query)["result"]]

    def rules(self):
        return [rule for group in self.get("/rules")["groups"] for rule in group["rules"]]
