"""Answers k3k's one request to a k3s server with throwaway certificates.

k3k dials port 443 of a Service's address, which on the local cluster is a loopback address that is not
known beforehand. This listens on all addresses, so run it in a network namespace that has only loopback.
"""

import base64
import json
import socket
import ssl
import subprocess
import sys
import tempfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


def main() -> None:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("run this in a network namespace that has only loopback")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.TemporaryDirectory() as folder:
        certificate, key = Path(folder, "crt"), Path(folder, "key")
        request = "openssl req -x509 -nodes -newkey rsa:2048 -subj /CN=k3s"
        subprocess.run([*request.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
        tls.load_cert_chain(certificate, key)
        files = {
            authority + suffix: {"Content": base64.b64encode(path.read_bytes()).decode()}
            for authority in ("serverCA", "clientCA", "etcdServerCA")
            for suffix, path in (("", certificate), ("Key", key))
        }

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(files).encode())

    server = ThreadingHTTPServer(("", 443), Handler)
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    server.serve_forever()


if __name__ == "__main__":
    main()
