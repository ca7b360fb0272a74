"""A kopf operator that keeps a ConfigMap in its own namespace for each Note."""

import os
from typing import Any

import api
import kopf


def create(name: str, namespace: str, **_: Any) -> None:
    api.send("POST", api.CONFIG_MAPS, {"metadata": {"name": f"{namespace}-{name}"}})


def delete(name: str, namespace: str, **_: Any) -> None:
    if os.environ["LEAKS"] != "true":
        api.send("DELETE", f"{api.CONFIG_MAPS}/{namespace}-{name}")


kopf.on.create("notes.example.com", "v1", "notes")(create)
kopf.on.delete("notes.example.com", "v1", "notes")(delete)
