"""What Chromium must see in a report.html, given the report.json that it was made from."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from playwright.sync_api import Browser, Page, sync_playwright

Json = Any
VIEWS: dict[str, tuple[int, Literal["light", "dark"]]] = {
    "light": (1100, "light"),
    "dark": (1100, "dark"),
    "narrow": (380, "light"),
}
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def chromium() -> Iterator[Browser]:
    program = shutil.which("chromium")
    assert program, "chromium is not on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


def check(browser: Browser, file: Path, report: Json, screenshots: Path) -> None:
    backgrounds = {view: check_view(browser, file, report, view, screenshots) for view in VIEWS}
    assert backgrounds["light"] != backgrounds["dark"], "there is no dark scheme"


def check_view(browser: Browser, file: Path, report: Json, view: str, screenshots: Path) -> str:
    """Returns the page's background colour."""
    width, scheme = VIEWS[view]
    page = browser.new_page(viewport={"width": width, "height": 800}, color_scheme=scheme, offline=True)
    heard: list[str] = []
    page.on("request", lambda request: heard.append(request.url))
    # What the page's security policy blocks is no request, and shows up here.
    page.on("console", lambda message: heard.append(message.text))
    page.on("pageerror", lambda error: heard.append(str(error)))
    page.goto(file.as_uri())
    page.screenshot(path=screenshots / f"{file.stem}-{view}.png", full_page=True)

    check_matrix(page, report)
    check_graph(page, report)
    check_causes(page, report)
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    overflow = page.evaluate("document.documentElement.scrollWidth - document.documentElement.clientWidth")
    assert overflow == 0, f"{file.name} is {overflow} px too wide in the {view} view"
    assert page.locator("script, img, iframe, link, [onerror], [src], a:not([href^='#'])").count() == 0
    assert heard == [file.as_uri()], f"{file.name} made requests or errors: {heard}"
    background = str(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    page.close()
    return background


def shown(page: Page, selector: str) -> list[str]:
    found: list[str] = page.locator(selector).filter(visible=True).all_text_contents()
    return found


def check_matrix(page: Page, report: Json) -> None:
    assert shown(page, "h1 .pill") == [report["verdict"]]
    assert report["runs"][0]["operator"] in shown(page, "h1")[0]
    assert shown(page, ".matrix td > b") == [scenario["id"] for scenario in report["scenarios"]]
    assert shown(page, ".matrix td > .pill") == [scenario["verdict"] for scenario in report["scenarios"]]


def check_graph(page: Page, report: Json) -> None:
    footprint = report["scenarios"][0]["cases"][0]["footprint"]
    assert sorted(shown(page, ".graph .node > code")) == sorted(item["object"]["name"] for item in footprint)
    left = [item["object"]["kind"] for item in footprint if item["fate"] == "left"]
    assert sorted(shown(page, ".graph .node:has-text('left behind') > b")) == sorted(left)
    borders = page.locator(".graph .node").evaluate_all("all => all.map(node => getComputedStyle(node).borderColor)")
    assert len(borders) - borders.count(borders[0]) == len(left), "the leaks, and only they, must stand out"


def check_causes(page: Page, report: Json) -> None:
    causes = report["causes"]
    assert page.locator(".finding").count() == page.locator(".matrix a").count() == len(causes)
    for cause, link in zip(causes, page.locator(".matrix a").all(), strict=True):
        link.click()
        finding = cause["simplest"]
        assert shown(page, ".finding:target h3 b") == [cause["title"]]
        assert len(shown(page, ".finding:target .lanes .decisive")) == 1
        assert finding["message"] in shown(page, ".finding:target .prose")
        moments = finding["timeline"]
        objects = {(moment["object"]["kind"], moment["object"]["name"]) for moment in moments if "object" in moment}
        assert len(objects) > 1, "a leak's timeline has the owner and the leaked object"
        assert sorted(shown(page, ".finding:target .lanes th code")) == sorted(name for _, name in objects)
        marks = shown(page, ".finding:target .lanes td span")
        assert sorted(marks) == sorted(moment["kind"].replace("-", " ") for moment in moments)
        assert {"created", "deletion timestamp", "finalizer removed", "gone"} <= set(marks)
