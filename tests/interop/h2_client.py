"""HTTP/2 frame by frame, over Python's h2, so that a test can stall, reset and break the rules."""

import json
import socket
import ssl
from collections import defaultdict
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from hyperframe.frame import Frame, GoAwayFrame


@dataclass
class Reply:
    headers: dict = field(default_factory=dict)
    body: bytes = b""
    invited: bool = False
    whole: bool = False
    reset: int | None = None

    @property
    def status(self):
        return int(self.headers[":status"])

    @property
    def problem(self):
        return self.status, json.loads(self.body)["code"]


class Client:
    def __init__(self, url, ca):
        context = ssl.create_default_context(cafile=ca)
        context.set_alpn_protocols(["h2"])
        address = urlsplit(url)
        plain = socket.create_connection((address.hostname, address.port), timeout=20)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = context.wrap_socket(plain, server_hostname=address.hostname)
        assert self.socket.selected_alpn_protocol() == "h2"
        self.h2 = H2Connection(H2Configuration(header_encoding="latin-1", validate_outbound_headers=False))
        self.h2.initiate_connection()
        self.h2.increment_flow_control_window(1 << 30)
        self.replies = defaultdict(Reply)
        self.stalled = set()
        self.goaways = []
        self.closed = False
        self.flush()

    def flush(self):
        self.socket.sendall(self.h2.data_to_send())

    def start(self, method, path, headers=(), end=True):
        stream = self.h2.get_next_available_stream_id()
        pseudo = [(":method", method), (":scheme", "https"), (":authority", "gateway.test:8443"), (":path", path)]
        self.h2.send_headers(stream, [*pseudo, *headers], end_stream=end)
        self.flush()
        return stream

    def send(self, stream, body, end=True):
        while body:
            self.until(lambda: self.h2.local_flow_control_window(stream) > 0)
            size = min(self.h2.local_flow_control_window(stream), self.h2.max_outbound_frame_size)
            self.h2.send_data(stream, body[:size])
            self.flush()
            body = body[size:]
        if end:
            self.h2.end_stream(stream)
            self.flush()

    def reset(self, stream):
        self.h2.reset_stream(stream, 8)
        self.flush()

    def reply(self, stream):
        reply = self.replies[stream]
        self.until(lambda: reply.whole or reply.reset is not None)
        return reply

    def get(self, path, headers=()):
        return self.reply(self.start("GET", path, headers))

    def until(self, holds):
        while not holds():
            assert not self.closed, "the gateway closed the connection"
            self._read_frame()

    def until_closed(self):
        self.until(lambda: self.closed)

    def _read(self, size):
        data = b""
        while len(data) < size and not self.closed:
            piece = self.socket.recv(size - len(data))
            self.closed, data = not piece, data + piece
        return data

    def _read_frame(self):
        header = self._read(9)
        if self.closed:
            return
        frame, size = Frame.parse_frame_header(memoryview(header))
        payload = self._read(size)
        # h2 would take any GOAWAY for the end, though streams may finish after it.
        if isinstance(frame, GoAwayFrame):
            frame.parse_body(memoryview(payload))
            self.goaways.append(frame.error_code)
            return
        for event in self.h2.receive_data(header + payload):
            self._note(event)
        self.flush()

    def _note(self, event):
        match event:
            case events.InformationalResponseReceived():
                self.replies[event.stream_id].invited = True
            case events.ResponseReceived():
                self.replies[event.stream_id].headers = dict(event.headers)
            case events.DataReceived():
                self.replies[event.stream_id].body += event.data
                if event.stream_id not in self.stalled:
                    self.h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
            case events.StreamEnded():
                self.replies[event.stream_id].whole = True
            case events.StreamReset():
                self.replies[event.stream_id].reset = event.error_code
