"""Gives out the tokens of a container registry: token_server.py PORT CERTIFICATE KEY USER:PASSWORD"""

import base64
import json
import ssl
import subprocess
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlparse

PORT, CERTIFICATE, KEY, LOGIN = sys.argv[1:]


def encode(data: bytes) -> bytes:
    return base64.urlsafe_b64encode(data).rstrip(b"=")


def token(scopes: list[str]) -> str:
    chain = [base64.b64encode(ssl.PEM_cert_to_DER_cert(Path(CERTIFICATE).read_text())).decode()]
    parts = (scope.split(":") for scope in scopes)
    access = [{"type": kind, "name": name, "actions": actions.split(",")} for kind, name, actions in parts]
    claims = {"iss": "lane", "aud": "registry", "exp": int(time.time()) + 600, "access": access}
    signed = b".".join(encode(json.dumps(part).encode()) for part in ({"alg": "RS256", "x5c": chain}, claims))
    signature = subprocess.check_output(["openssl", "dgst", "-sha256", "-sign", KEY], input=signed)
    return (signed + b"." + encode(signature)).decode()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        is_known = self.headers["Authorization"] == f"Basic {base64.b64encode(LOGIN.encode()).decode()}"
        scopes = parse_qs(urlparse(self.path).query).get("scope", [])
        body = json.dumps({"token": token(scopes)} if is_known else {}).encode()
        self.send_response(200 if is_known else 401)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


server = ThreadingHTTPServer(("127.0.0.1", int(PORT)), Handler)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(CERTIFICATE, KEY)
server.socket = context.wrap_socket(server.socket, server_side=True)
server.serve_forever()
