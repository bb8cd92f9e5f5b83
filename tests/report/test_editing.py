"""Correcting turns in the page, and the transcript that follows them."""

import shutil
import subprocess
import time

import pytest
from outside import ROOT, needs_executables
from pages import (
    PLAYING,
    TURNS,
    audio_time,
    cells,
    drag,
    open_report,
    point,
    press,
    saved,
    saved_turns,
    until,
    write_transcript,
)

import diarkit
from diarkit import Turn
from diarkit.formats.rttm import read_rttm
from diarkit.timeline import RatedTurn

pytestmark = needs_executables("chromium")


def paragraphs(page):
    script = (
        "all => all.map((one) => [one.querySelector('bdi').textContent, one.querySelector('p').textContent.trim()])"
    )
    return page.eval_on_selector_all(".paragraph", script)


@needs_executables("deno")
def test_edit_model_passes_its_deno_tests():
    done = subprocess.run(["deno", "test", "--no-check", "tests/report"], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_edits_by_mouse_are_applied_and_undone(page, made, tmp_path):
    open_report(page, made, tmp_path)
    page.mouse.click(*point(page, 16, 0))
    page.select_option("#give", "new")
    page.mouse.click(*point(page, 11, 0))
    page.mouse.click(*point(page, 12, 0))
    page.click("#split")
    page.select_option("#give", "1")
    drag(page, 7.48, 8.48, 1)
    page.mouse.click(*point(page, 3.75, 1))
    page.click("#delete")
    page.keyboard.down("Shift")
    drag(page, 18, 18.8, 0)
    page.keyboard.up("Shift")
    page.click("#add")
    edited = [(1, 4, "spk01"), (5.5, 8.5, "spk02"), (10, 12, "spk01"), (12, 13, "spk02"), (14.5, 17.5, "spk03")]
    assert saved_turns(page) == [*edited, (18, 18.8, "spk01")]
    page.mouse.click(*point(page, 7, 1))
    page.click("#join")
    page.select_option("#merge", "2")
    assert saved_turns(page)[1:4] == [(5.5, 13, "spk03"), (10, 12, "spk01"), (14.5, 17.5, "spk03")]
    assert [row[0] for row in cells(page, "speakers")] == ["spk01", "spk03"]
    while page.is_enabled("#undo"):
        page.click("#undo")
    assert saved_turns(page) == TURNS
    page.click("#redo")
    assert saved_turns(page)[-1] == (14.5, 17.5, "spk03")


def test_edits_by_keyboard_are_applied_and_undone(page, made, tmp_path):
    open_report(page, made, tmp_path, audio="none")
    press(page, "ArrowRight", "Shift+L", "s", "2")  # split the first turn at 2 s, and give its end away
    press(page, "ArrowRight", "Shift+K", "i", "j")  # start the next a second sooner
    press(page, "Shift+ArrowLeft", "ArrowRight", "Delete", "ArrowRight", "n")
    assert saved_turns(page) == [(1, 2, "spk01"), (2, 4, "spk02"), (10, 13, "spk03"), (14.5, 17.5, "spk01")]
    press(page, "m", "ArrowDown", "ArrowDown", "Enter", "Shift+K", "i", "Shift+K", "i", "ArrowDown", "a")
    assert saved_turns(page)[2:4] == [(8, 10, "spk01"), (10, 13, "spk02")]
    press(page, "Control+z", "Control+z", "Control+Shift+z")
    assert saved_turns(page)[2] == (10, 13, "spk02")


def test_edits_by_touch(phone, made, tmp_path):
    open_report(phone, made, tmp_path, audio="none")
    touch = phone.context.new_cdp_session(phone)

    def swipe(start, end, row):
        for kind, at in ("touchStart", start), ("touchMove", (start + end) / 2), ("touchMove", end):
            x, y = point(phone, at, row)
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y}]})
        touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    phone.touchscreen.tap(*point(phone, 6.5, 1))
    swipe(7.5, 9.5, 1)
    phone.tap("#selecting")
    swipe(15, 17, 0)
    phone.select_option("#give", "1")
    edges = [edge for start, end, who in saved_turns(phone) if who == "spk02" for edge in (start, end)]
    assert edges == pytest.approx([3.5, 4, 5.5, 9.5, 15, 17], abs=0.15)


def test_shortcut_selects_turns_in_order_of_confidence(page, made, tmp_path):
    rated = [
        RatedTurn.from_turn(Turn(*turn), sure) for turn, sure in zip(TURNS, [0.9, 0.4, 0.8, 0.2, 0.7], strict=True)
    ]
    open_report(page, made, tmp_path, rated, audio="none")
    for status in "spk01, 0:10.0 to 0:13.0 (3.0 s), 20% sure", "spk02, 0:03.5 to 0:04.0 (0.5 s), 40% sure":
        page.keyboard.press("u")
        assert page.text_content("#status") == status


def test_edits_persist_after_reload_and_unload_warns_until_saved(page, made):
    page.goto((made / "m.html").as_uri())
    assert "stay in this browser" in page.text_content("#kept") and "as they came" in page.text_content(".protocol")
    press(page, "ArrowRight", "Delete")
    page.reload()
    assert page.warnings == ["beforeunload"] and page.text_content("#kept").startswith("Not saved.")
    assert diarkit.score({"m": TURNS[1:]}, saved(page)).overall.der == 0
    page.reload()
    assert len(page.warnings) == 1 and saved_turns(page) == TURNS[1:]


def test_duplicate_name_merges_lanes_and_escape_cancels(page, made, tmp_path):
    open_report(page, made, tmp_path, audio="none")
    page.click("#speakers .name button >> nth=0")
    page.keyboard.type("Ann Lee\n")
    page.click("[data-lane='1']")
    page.keyboard.type("Ann Lee")
    page.keyboard.press("Escape")
    assert [row[0] for row in cells(page, "speakers")] == ["Ann Lee", "spk02"]
    page.click("[data-lane='1']")
    page.keyboard.type("Ann_Lee\n")
    assert [row[:4] for row in cells(page, "speakers")] == [["Ann Lee", "100%", "0:11", "4"]]
    assert page.locator(".lane:visible").count() == 1 and {who for *_, who in saved_turns(page)} == {"Ann_Lee"}


def test_edits_are_shared_between_tabs(page, made, tmp_path):
    open_report(page, made, tmp_path, audio="none")
    other = page.context.new_page()
    other.goto(page.url)
    for lane, (tab, name) in enumerate([(page, "Ann"), (other, "Bob")]):
        tab.click(f"[data-lane='{lane}']")
        tab.keyboard.type(f"{name}\n")
    page.reload()
    assert [[row[0] for row in cells(tab, "speakers")] for tab in (page, other)] == [["Ann", "Bob"]] * 2


def test_transcript_supports_playback_search_edits_and_saving(page, made, tmp_path):
    open_report(page, made, tmp_path, transcript=(path := write_transcript(tmp_path)))
    assert paragraphs(page) == [["spk01", "Good <b>morning.</b>"], ["spk02", "Héllo there."], ["spk01", "Good bye."]]
    assert saved(page, "#save-text").read_text() == diarkit.to_transcript(diarkit.attribute(TURNS, path))
    page.click("#transcript span:has-text('Héllo')")
    until(page, f"{PLAYING} && document.querySelector('.now').textContent == ' there.'")
    assert audio_time(page) >= 6.5
    page.fill("#search", "hello THERE")
    assert page.locator(".hit").all_text_contents() == [" Héllo", " there."]
    page.fill("#search", "good")
    page.keyboard.press("Enter")
    assert page.text_content("#found") == "2 of 2"
    page.mouse.click(*point(page, 12, 0))
    page.keyboard.press("2")
    assert paragraphs(page)[1:] == [["spk02", "Héllo there. Good"], ["spk01", "bye."]]
    assert "[00:00:06] spk02: Héllo there. Good\n" in saved(page, "#save-text").read_text()


def test_long_transcript_renders_only_visible_blocks(page, made, tmp_path):
    words = [(at / 2, f"w{at}") for at in range(4000)]
    turns = [(at, at + 20, f"spk0{at // 20 % 2 + 1}") for at in range(0, 2000, 20)]
    open_report(page, made, tmp_path, turns, transcript=write_transcript(tmp_path, words), audio="none")
    page.fill("#search", "w3990")
    until(page, "document.querySelector('.hit')")
    assert page.locator("#transcript span").count() < 1500
    box, hit = (page.locator(name).bounding_box() for name in ("#transcript", ".hit"))
    assert box["y"] <= hit["y"] <= box["y"] + box["height"]


@needs_executables("geckodriver")
def test_editing_playing_and_saving_in_firefox(made, tmp_path):
    webdriver = pytest.importorskip("selenium.webdriver")
    options = webdriver.FirefoxOptions()
    options.add_argument("-headless")
    options.binary_location = str(
        next((driver := ROOT / shutil.which("geckodriver")).parent.glob("FirefoxApp/firefox"), "")
    )
    for name, value in {"browser.download.folderList": 2, "browser.download.dir": str(tmp_path)}.items():
        options.set_preference(name, value)
    page = diarkit.write_report(made / "m.wav", TURNS, tmp_path / "m.html", transcript=write_transcript(tmp_path)).page

    def wait(condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    with webdriver.Firefox(options, webdriver.FirefoxService(str(driver))) as firefox:
        firefox.get(page.as_uri())
        webdriver.ActionChains(firefox).send_keys(webdriver.Keys.ARROW_RIGHT, "2").perform()
        wait(lambda: firefox.execute_script("return document.getElementById('audio').currentTime") > 1.3)
        stage, lane = (firefox.find_element("css selector", name) for name in ("#stage", "[data-row='0']"))
        x, y = (
            stage.rect["width"] * (13 / 19 - 0.5) - 2,
            lane.rect["y"] + 8 - stage.rect["y"] - stage.rect["height"] / 2,
        )
        grab = webdriver.ActionChains(firefox).move_to_element_with_offset(stage, x, y).click_and_hold()
        grab.move_by_offset(-stage.rect["width"] / 19, 0).release().perform()
        assert firefox.find_element("css selector", ".who bdi").text == "spk02"
        firefox.find_element("id", "save").click()
        wait(lambda: (tmp_path / "m.named.rttm").exists() and (tmp_path / "m.named.rttm").stat().st_size)
    turns = [(round(a), round(b), who) for a, b, who in read_rttm(tmp_path / "m.named.rttm")["m"].turns]
    assert turns[0] == (1, 4, "spk02") and turns[2] == (10, 12, "spk01")
