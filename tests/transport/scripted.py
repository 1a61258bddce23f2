"""A small model, and an HTTP server on loopback that misbehaves as it is told."""

import json
import socket
import struct
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from pydantic import BaseModel

from singletable import Key, Table

table = Table("notes")


@table.entity(Key("BOOK#{book}", "NOTE#{note_id}"))
class Note(BaseModel):
    book: str = "b"
    note_id: str = "1"
    views: int = 0
    scan: bytes | None = None


table.pattern("notes", Note, by=["book"])

KEY = {"book": "b", "note_id": "1"}
WIRE_KEY = {"pk": {"S": "BOOK#b"}, "sk": {"S": "NOTE#1"}}
ITEM = {
    **WIRE_KEY,
    "entity_type": {"S": "note"},
    "book": {"S": "b"},
    "note_id": {"S": "1"},
    "views": {"N": "7"},
}
NOTE = Note(views=7)


def reply(body, status=200, crc=None, headers=None):
    content = body if isinstance(body, bytes) else json.dumps(body).encode()

    def send(handler):
        handler.send_response(status)
        handler.send_header("x-amz-crc32", crc or str(zlib.crc32(content)))
        for name, value in (headers or {}).items():
            handler.send_header(name, value)
        handler.send_header("Content-Length", str(len(content)))
        handler.end_headers()
        handler.wfile.write(content)

    return send


def error(code, status=400, headers=None, **members):
    body = {"__type": f"com.amazonaws.dynamodb.v20120810#{code}", "message": "no", **members}
    return reply(body, status, headers=headers)


def hang_up(handler):
    handler.close_connection = True


def reset(handler):
    handler.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    handler.rfile.close()
    handler.connection.close()
    handler.close_connection = True


def cut_short(handler):
    handler.wfile.write(b'HTTP/1.1 200 OK\r\nContent-Length: 500\r\n\r\n{"Attributes": ')
    handler.close_connection = True


def stall(handler):
    """Says nothing until the client gives up."""
    handler.rfile.read(1)
    handler.close_connection = True


FOUND = reply({"Item": ITEM, "Attributes": ITEM, "Items": [ITEM]})
LOST_REPLIES = {
    "hang-up": hang_up,
    "reset": reset,
    "cut short": cut_short,
    "timeout": stall,
    "500": error("InternalServerError", 500),
    "408 from a proxy": reply(b"<html>Request Timeout</html>", 408),
    "timeout at the server": error("RequestTimeoutException"),
    "503 from a proxy": reply(b"<html>Service Unavailable</html>", 503),
    "wrong CRC32": reply({"Attributes": ITEM, "Item": {**ITEM, "views": {"N": "8"}}}, crc="1"),
    "wrong CRC32, broken JSON": reply(b'{"Item": {"pk', crc="1"),
    "HTML": reply(b"<html>Sign in to the network</html>"),
    "empty": reply(b""),
    "JSON list": reply(b"[]"),
}


class Server(ThreadingHTTPServer):
    """Plays `script` one step a request, and then `usual`."""

    request_queue_size = 64

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, True, do_handshake_on_connect=False)
        self.script = []
        self.usual = FOUND
        self.requests = []
        self.connections = 0

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def process_request(self, request, client_address):
        self.connections += 1
        super().process_request(request, client_address)

    def handle_error(self, request, client_address):
        """Clients here hang up on purpose."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        server = self.server
        self.body = self.rfile.read(int(self.headers["Content-Length"]))
        self.parameters = json.loads(self.body)
        server.requests.append(self.parameters)
        (server.script.pop(0) if server.script else server.usual)(self)

    def log_message(self, *_):
        pass


class Gate:
    """A step that holds requests until `width` are in flight, and notes the most that were."""

    def __init__(self, width, then=FOUND):
        self.most = 0
        self._width = width
        self._then = then
        self._in_flight = 0
        self._lock = threading.Lock()
        self._full = threading.Event()

    def __call__(self, handler):
        with self._lock:
            self._in_flight += 1
            self.most = max(self.most, self._in_flight)
            if self._in_flight == self._width:
                # A moment more, in which a request beyond the bound would show.
                threading.Timer(0.05, self._full.set).start()
        self._full.wait(5)
        with self._lock:
            self._in_flight -= 1
        self._then(handler)
