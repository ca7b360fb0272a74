"""Checks how a composite action passes its inputs, and prints it as a workflow, whose steps actionlint can read."""

import re
import sys
from pathlib import Path

import yaml


def main(folder: Path) -> None:
    action = yaml.safe_load((folder / "action.yml").read_text())
    steps = action["runs"]["steps"]
    for step in steps:
        assert "${{" not in step.get("run", ""), f"an expression is pasted into a script: {step['run']}"

    (gate,) = (step for step in steps if step.get("id") == "gate")
    names = set(action["inputs"]) - {"artifact"}
    variables = {"INPUT_" + name.upper().replace("-", "_"): "${{ inputs." + name + " }}" for name in names}
    assert gate["env"] == variables, "the inputs and the variables of the step `gate` differ"
    read = set(re.findall(r"INPUT_[A-Z_]+", (folder / "gate").read_text()))
    assert read == set(variables), f"passed and not read, or read and not passed: {read ^ set(variables)}"

    (upload,) = (step for step in steps if step.get("uses", "").startswith("actions/upload-artifact@"))
    assert not upload["with"].get("overwrite"), "one job's upload may replace another's report"
    artifact = action["inputs"]["artifact"]["default"]
    assert "strategy.job-index" in artifact, "the jobs of a matrix upload under one name"

    inputs = {name: {"type": "string"} for name in action["inputs"]}
    outputs = {name: output["value"] for name, output in action["outputs"].items()}
    job = {"runs-on": "ubuntu-24.04", "env": {"ARTIFACT": artifact}, "outputs": outputs, "steps": steps}
    print(yaml.safe_dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"action": job}}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
