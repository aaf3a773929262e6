"""A loopback HTTP server whose routes a test sets, and which serves files by ranges as object stores do."""

import json
import re
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: dict
    body: dict
    time: float = field(default_factory=time.monotonic)


@dataclass
class Answer:
    body: bytes = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    #: Announce the whole body, send half of it, and hang up.
    cut: bool = False
    #: Seconds of silence before a cut.
    stall: float = 0


def file_answer(path, request):
    if not Path(path).is_file():
        return Answer(status=404)
    size = Path(path).stat().st_size
    if request.method == "HEAD":
        version = f'"{Path(path).stat().st_mtime_ns}"'
        return Answer(headers={"Content-Length": size, "Accept-Ranges": "bytes", "ETag": version})
    asked = re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("Range", ""))
    if not asked:
        return Answer(Path(path).read_bytes())
    first, last = int(asked[1]), min(int(asked[2]), size - 1)
    if first > last:
        return Answer(status=416)
    with Path(path).open("rb") as file:
        file.seek(first)
        return Answer(file.read(last - first + 1), 206, {"Content-Range": f"bytes {first}-{last}/{size}"})


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _serve(self):
        address = urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        query = dict(parse_qsl(address.query, keep_blank_values=True))
        request = Request(self.command, unquote(address.path), query, dict(self.headers), body)
        self.server.requests.append(request)
        time.sleep(self.server.latency)
        routes = self.server.routes
        route = max((prefix for prefix in routes if request.path.startswith(prefix)), key=len, default=None)
        answer = Answer(status=404) if route is None else routes[route](request)
        if not isinstance(answer, Answer):
            answer = Answer(json.dumps(answer).encode(), headers={"Content-Type": "application/json"})
        self.send_response(answer.status)
        for name, value in ({"Content-Length": len(answer.body)} | answer.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(answer.body[: len(answer.body) // 2] if answer.cut else answer.body)
        time.sleep(answer.stall)
        self.close_connection = answer.cut

    do_GET = do_POST = do_HEAD = _serve

    def log_message(self, *_):
        pass


class Loopback(ThreadingHTTPServer):
    request_queue_size = 256
    block_on_close = False

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self.server_port}"

    def handle_error(self, request, client_address):
        """Clients hang up on downloads that they no longer need, and some are killed."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Server(Loopback):
    def __init__(self, latency=0.0):
        super().__init__(_Handler)
        self.routes, self.requests, self.latency = {}, [], latency

    def serve_folder(self, prefix, folder):
        self.routes[prefix] = lambda request: file_answer(Path(folder) / request.path.removeprefix(prefix), request)
        return self.url + prefix
