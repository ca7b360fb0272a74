"""What the chart's hook Jobs do."""

import sys
import time

import api

GROUP = "/apis/notes.example.com/v1"

if sys.argv[1] == "post-install":
    api.send("POST", api.CONFIG_MAPS, {"metadata": {"name": "left-by-set-up"}})
else:
    while notes := api.send("GET", f"{GROUP}/notes")["items"]:
        for note in notes:
            api.send("DELETE", "{}/namespaces/{namespace}/notes/{name}".format(GROUP, **note["metadata"]))
        time.sleep(0.2)
print(f"the {sys.argv[1]} hook has finished")
