"""SAP ESP's WebSocket provider in its REST-like mode, with one project whose rows are keyed by `id`.

The real one's own frames are not documented, so those here are our invention.
"""

import base64
import json
import re
import sqlite3
import threading
from contextlib import closing
from typing import Any

from runtimes.server import PASSWORD, USERNAME
from websocket import WebSocket

PROJECT = "/default/trades"
AUTHORIZATION = "Basic " + base64.b64encode(f"{USERNAME}:{PASSWORD}".encode()).decode()
LONG_FORM = re.compile(r".*/espws/restservice/workspaces(/[^/]+)/projects(/[^/]+)(?:/streams(/[^/]+))?")
COLUMNS = ["id", "symbol", "price"]

Json = dict[str, Any]


class Esp:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.rows: dict[str, dict[str, Json]] = {
            f"{PROJECT}/prices": {"1": {"id": 1, "symbol": "TEA", "price": 4.5}},
            f"{PROJECT}/orders": {},
        }
        # A query, or None for a stream.
        self.subscriptions: dict[tuple[WebSocket, str], str | None] = {}

    def serve(self, socket: WebSocket) -> None:
        for text in socket.messages():
            with self.lock:
                try:
                    self._take(socket, json.loads(text))
                except (ValueError, OverflowError, sqlite3.Error) as error:
                    send(socket, error=str(error))
        with self.lock:
            self.subscriptions = {key: sql for key, sql in self.subscriptions.items() if key[0] is not socket}

    def _take(self, socket: WebSocket, message: Json) -> None:
        long_form = LONG_FORM.fullmatch(message["topic"])
        topic = "".join(long_form.groups("")) if long_form else message["topic"]
        if message.get("authorization") != AUTHORIZATION:
            raise ValueError("wrong credentials")
        if topic not in [*self.rows, PROJECT]:
            raise ValueError(f"there is no {topic}")
        match message["messageType"], message.get("sql"):
            case "PUBLISH", _:
                self._publish(topic, message["event"])
                if str((message.get("publishOptions") or {}).get("async")).lower() != "true":
                    send(socket, topic=topic, published=len(message["event"]["value"]))
            case "UNSUBSCRIBE", _:
                self.subscriptions.pop((socket, topic), None)
                send(socket, topic=topic, subscribed=False)
            case _, sql:
                base = self._select(sql) if sql else list(self.rows[topic].values())
                self.subscriptions[socket, topic] = sql
                send(socket, topic=topic, subscribed=True)
                if sql or str((message.get("subscribeOptions") or {}).get("base")).lower() == "true":
                    send(socket, topic=topic, opCode="INSERT", value=base)

    def _publish(self, topic: str, event: Json) -> None:
        for row in event["value"]:
            if event["opCode"].endswith("DELETE"):
                self.rows[topic].pop(str(row.get("id")), None)
            else:
                self.rows[topic][str(row.get("id"))] = row
        for (socket, followed), sql in self.subscriptions.items():
            if sql:
                send(socket, topic=followed, opCode="UPSERT", value=self._select(sql))
            elif followed == topic:
                send(socket, topic=topic, opCode=event["opCode"], value=event["value"])

    def _select(self, sql: str) -> list[Json]:
        with closing(sqlite3.connect(":memory:")) as database:
            database.row_factory = sqlite3.Row
            for topic, rows in self.rows.items():
                table = topic.rsplit("/", 1)[1]
                database.execute(f"CREATE TABLE {table} ({', '.join(COLUMNS)})")
                values = [[row.get(column) for column in COLUMNS] for row in rows.values()]
                database.executemany(f"INSERT INTO {table} VALUES (?, ?, ?)", values)
            return [dict(row) for row in database.execute(sql)]


def send(socket: WebSocket, **frame: object) -> None:
    socket.send(json.dumps(frame).encode())
