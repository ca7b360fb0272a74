"""Checks the report of a `core` run on the Dask operator, whose owner references remove all that it makes."""

import json
import sys
from pathlib import Path

SCENARIOS = ["delete", "controller-down", "foreground", "slow-dependent", "siblings"]
# The scheduler and the worker each have a Deployment.
KINDS = [
    "DaskCluster",
    "DaskWorkerGroup",
    "Service",
    "Endpoints",
    "EndpointSlice",
    *2 * ["Deployment", "ReplicaSet", "Pod"],
]


def main(file: Path) -> None:
    scenarios = json.loads(file.read_text())["scenarios"]
    results = [(scenario["id"], scenario["verdict"], scenario["findings"]) for scenario in scenarios]
    assert results == [(name, "pass", []) for name in SCENARIOS], results
    for scenario in scenarios:
        assert len(scenario["cases"]) == {"delete": 4, "siblings": 2}.get(scenario["id"], 1), scenario["cases"]
        owners = 3 if scenario["id"] == "siblings" else 1
        for case in scenario["cases"]:
            footprint = sorted((item["object"]["kind"], item["fate"]) for item in case["footprint"])
            assert footprint == sorted((kind, "removed") for kind in owners * KINDS), (case["id"], footprint)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
