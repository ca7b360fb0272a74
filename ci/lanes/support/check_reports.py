"""Checks the reports of `demo --out`, and the failing one again with hostile text in it."""

import json
import subprocess
import sys
from pathlib import Path

import check_page
from check_page import Json
from jsonschema import Draft202012Validator
from junitparser import JUnitXml

SCHEMA = Path(__file__).parents[3] / "docs/schema/report.json"
MARKUP = "\"'></code></td></title><script>console.log(1)</script><img src=x onerror=console.log(2)>]]>&amp;"
HOSTILE = MARKUP + "w" * 200
PROSE = {"title", "message", "text", "remedy", "notes"}
FREE_TEXT = PROSE | {"operator", "name", "namespace", "retain", "entries", "command"}
IN_JUNIT = {"pass": [], "fail": ["Failure"]}


def tainted(value: Json, key: str = "") -> Json:
    if isinstance(value, dict):
        return {name: tainted(child, name) for name, child in value.items()}
    if isinstance(value, list):
        return [tainted(child, key) for child in value]
    return value + HOSTILE if isinstance(value, str) and key in FREE_TEXT else value


def check_schema(report: Json) -> None:
    schema = json.loads(SCHEMA.read_text())
    Draft202012Validator.check_schema(schema)
    validator = Draft202012Validator(schema)
    validator.validate(report)
    assert not validator.is_valid(report | {"verdict": "fine"}), "the schema accepts anything"


def check_junit(file: Path, report: Json) -> None:
    junit = JUnitXml.fromfile(str(file))
    tests = {test.name: test for suite in junit for test in suite}
    cases = [case for scenario in report["scenarios"] for case in scenario["cases"]]
    results = {name: [type(result).__name__ for result in test.result] for name, test in tests.items()}
    assert results == {case["id"]: IN_JUNIT[case["verdict"]] for case in cases}, results
    assert (junit.tests, junit.failures) == (len(cases), sum(case["verdict"] == "fail" for case in cases))
    for scenario in report["scenarios"]:
        for finding in scenario["findings"]:
            assert finding["message"] in (tests[finding["case"]].result[0].text or "")


def main(program: Path, demo: Path, screenshots: Path) -> None:
    leaky, correct = (
        json.loads((demo / name / "orphanproof-out/report.json").read_text()) for name in ("leaky", "correct")
    )
    assert leaky["scenarios"][0]["findings"] and correct["verdict"] == "pass"
    with check_page.chromium() as browser:
        for name, report in {"leaky": leaky, "correct": correct, "hostile": tainted(leaky)}.items():
            stored, junit, page = (demo / f"{name}.{ending}" for ending in ("json", "xml", "html"))
            stored.write_text(json.dumps(report))
            for form, file in (("junit", junit), ("html", page)):
                command = [str(program), "report", "show", str(stored), "--format", form]
                printed = subprocess.run(command, stdout=subprocess.PIPE, check=False)
                assert printed.returncode == (report["verdict"] == "fail")
                file.write_bytes(printed.stdout)
            check_schema(report)
            check_junit(junit, report)
            check_page.check(browser, page, report, screenshots)
            print(f"{name}: the schema, JUnit and the page are right")


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
