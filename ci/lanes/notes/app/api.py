"""Requests to the API server, as the Pod's ServiceAccount."""

import json
import os
import ssl
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any

ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
SERVER = f"https://{os.environ['KUBERNETES_SERVICE_HOST']}:{os.environ['KUBERNETES_SERVICE_PORT']}"
CONFIG_MAPS = f"/api/v1/namespaces/{(ACCOUNT / 'namespace').read_text()}/configmaps"


def send(method: str, path: str, body: object = None) -> Any:
    """Returns None if the object is already there, or already gone."""
    headers = {"Authorization": f"Bearer {(ACCOUNT / 'token').read_text()}", "Content-Type": "application/json"}
    request = urllib.request.Request(SERVER + path, json.dumps(body).encode() if body else None, headers, method=method)
    try:
        with urllib.request.urlopen(request, context=ssl.create_default_context(cafile=ACCOUNT / "ca.crt")) as reply:
            return json.load(reply)
    except urllib.error.HTTPError as error:
        if error.code not in (404, 409):
            raise
        return None
