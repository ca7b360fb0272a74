"""Serves a folder on loopback, and prints its address. As on GitHub, each download is redirected.

Below /cut/ it serves the same files, but hangs up in the middle of an archive.
"""

import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        file = Path(sys.argv[1], path.removeprefix("/cut").lstrip("/"))
        if not file.is_file():
            self.send_error(404)
            return
        body = file.read_bytes() if query else b""
        self.send_response(200 if query else 302)
        if not query:
            self.send_header("Location", path + "?asset")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        cut = path.startswith("/cut/") and path.endswith(".tar.gz")
        self.wfile.write(body[: len(body) // 2] if cut else body)


if __name__ == "__main__":
    server = HTTPServer(("127.0.0.1", 0), Handler)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
