"""A loopback proxy in front of one of the tests' own servers, which fails as a test tells it to."""

from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler

from tests.servers import Loopback

#: Hang up at once; or pass the request on, and hang up halfway through the answer.
DOWN, CUT = "down", "cut"
_CODES = {400: "ExpiredToken", 403: "AccessDenied", 429: "SlowDown", 507: "XMinioStorageFull"}
_TEXTS = {400: "The provided token has expired.", 507: "Storage backend has reached its minimum free drive threshold."}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = self.server.fault(self.command, self.path)
        if fault is None or fault == CUT:
            status, headers, answer = self._pass_on(body)
        elif fault != DOWN:
            error = (
                f"<Code>{_CODES.get(fault, 'InternalError')}</Code><Message>{_TEXTS.get(fault, 'Try later.')}</Message>"
            )
            status, headers, answer = fault, {"Retry-After": "0"}, f"<Error>{error}</Error>".encode()
        self.close_connection = fault in (DOWN, CUT)
        if fault == DOWN or (fault == CUT and not answer):
            return
        self.send_response_only(status)
        for name, value in ({"Content-Length": len(answer)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(answer[: len(answer) // 2] if fault == CUT else answer)

    def _pass_on(self, body):
        connection = HTTPConnection("127.0.0.1", self.server.target)
        connection.request(self.command, self.path, body, {k: v for k, v in self.headers.items() if k != "Expect"})
        with connection.getresponse() as answer:
            headers = {
                name.title(): value for name, value in answer.getheaders() if name.title() != "Transfer-Encoding"
            }
            content = answer.read()
        connection.close()
        return answer.status, headers, content

    do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = do_PATCH = _serve

    def log_message(self, *_):
        pass


class Proxy(Loopback):
    """`fault(method, path)` returns None to pass a request on, a status to refuse it with, `DOWN` or `CUT`."""

    def __init__(self, target):
        super().__init__(_Handler)
        self.target, self.address = target, self.url.removeprefix("http://")
        self.heal()

    def heal(self):
        self.fault = lambda method, path: None
