"""A real Chromium. Every test that uses a page also fails on a console error, a dialog or a request."""

import shutil

import pytest
from pages import PATTERN, TURNS
from signals import synthesize_meeting, write_audio_file, write_tables

import diarkit
from diarkit.formats.rttm import format_rttm_lines


@pytest.fixture(scope="module")
def browser():
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        chromium = driver.chromium.launch(executable_path=shutil.which("chromium"))
        yield chromium
        chromium.close()


def watched(browser, **options):
    context, faults = browser.new_context(offline=True, **options), []
    context.set_default_timeout(20_000)
    page = context.new_page()
    page.faults, page.warnings = faults, []

    def answer(dialog):
        (page.warnings if dialog.type == "beforeunload" else faults).append(dialog.type)
        dialog.accept()

    page.on("console", lambda message: faults.append(message.text) if message.type == "error" else None)
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("dialog", answer)
    page.on("request", lambda sent: sent.url.startswith(("file:", "data:", "blob:")) or faults.append(sent.url))
    yield page
    context.close()
    assert faults == []


@pytest.fixture
def page(browser):
    yield from watched(browser, viewport={"width": 1200, "height": 1100})


@pytest.fixture
def phone(browser):
    yield from watched(browser, viewport={"width": 380, "height": 1400}, has_touch=True, is_mobile=True)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A folder with `data`, of one meeting on two microphones, and its report."""
    folder = tmp_path_factory.mktemp("a #1 report?")
    samples, turns = synthesize_meeting(2, pattern=PATTERN)
    data = write_tables(
        folder / "data", wav=[f"m {write_audio_file(folder / 'm.wav', samples)}"], rttm=format_rttm_lines("m", turns)
    )
    diarkit.write_report(data, TURNS, folder / "m.html")
    return folder
