"""A Schema Registry on loopback, with just the calls that the serializers make."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.schemas.append(body)
        self.answer(200, body | {"id": len(self.server.schemas)})

    def do_GET(self):
        self.server.authorization = self.headers["Authorization"]
        number = int(self.path.split("?")[0].rsplit("/", 1)[1])
        if self.server.failure == "hang up":
            self.close_connection = True
        elif self.server.failure:
            self.answer(self.server.failure, {"error_code": self.server.failure, "message": "no"})
        elif 0 < number <= len(self.server.schemas):
            # Each subject has one version, which is numbered as its schema is.
            place = {"id": number, "version": number, "subject": self.path.split("/")[2]}
            self.answer(200, self.server.schemas[number - 1] | place)
        else:
            self.answer(404, {"error_code": 40403, "message": "Schema not found"})

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@contextmanager
def mock_registry():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.schemas, server.failure = [], None
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
