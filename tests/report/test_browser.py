"""The pages in Chromium, opened from disk: seeing and hearing."""

import shutil

import numpy as np
import pytest
from outcomes import HTML_INJECTION, write_diarization_result
from outside import needs_executables
from pages import PATTERN, PLAYING, TURNS, audio_time, cells, colour, open_report, point, until, view
from signals import synthesize_meeting, write_audio_file, write_tables

import diarkit
from diarkit.formats.rttm import format_rttm_lines, read_rttm

pytestmark = needs_executables("chromium")


def test_page_shows_the_turns_and_the_scorers_figures(page, made):
    page.goto((made / "m.html").as_uri())
    tally = diarkit.score(made / "data", TURNS).overall
    for figure in "der", "miss", "false_alarm", "confusion", "jer":
        assert page.text_content(f"[data-figure={figure}] dd") == f"{getattr(tally, figure):.2f}%"
    assert "collar 0 s, overlap scored, no UEM" in page.text_content(".protocol")
    assert cells(page, "speakers")[0] == ["spk01", "78%", "0:09", "3", "0:03", "0:01"]
    assert cells(page, "mapping")[1] == ["bob", "spk02", "0:06", "1.0", "0.5", "3.0"]
    assert (colour(page, 2, 0), colour(page, 6, 1), colour(page, 7, 0)) == ("#4c7ff0", "#f0a030", "#f2f4f8")
    errors = colour(page, 8.2, "miss"), colour(page, 3.7, "false_alarm"), colour(page, 16, "confusion")
    assert errors == ("#14161c", "#ffe100", "#e0001b")
    page.mouse.move(*point(page, 16, "confusion"))
    assert "bob taken for spk01" in page.text_content("#tip")
    assert page.locator("[data-row=weights]").count() == 0  # nothing says how these turns were made
    page.emulate_media(color_scheme="dark")
    assert colour(page, 7, 0) == "#1f2430"


def test_zoom_and_pan(page, made):
    page.goto((made / "m.html").as_uri())
    page.click("#in")
    assert view(page) == [4.75, 9.5]
    x, y = point(page, 10, "wave")
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(*point(page, 8, "wave"))
    page.mouse.up()
    assert view(page)[0] == pytest.approx(6.75, abs=0.02) and not page.evaluate(PLAYING)
    x, y = point(page, 12, "wave")
    page.mouse.move(x, y)
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    until(page, "document.getElementById('stage').dataset.span < 9")
    assert point(page, 12, "wave")[0] == pytest.approx(x, abs=2) and colour(page, 12, 0) == "#4c7ff0"
    page.click("#overview", position={"x": 2, "y": 8})
    assert view(page)[0] == 0
    page.keyboard.press("0")
    assert view(page) == [0, 19]


def test_click_plays_a_turn_and_keys_step_through_turns(page, made):
    page.goto((made / "m.html").as_uri())
    page.mouse.click(*point(page, 3.7, 1))
    until(page, "document.getElementById('clock').textContent == '0:04.0' && document.getElementById('audio').paused")
    assert audio_time(page) >= 4 and page.eval_on_selector("#audio", "audio => audio.played.start(0)") == 3.5
    for key, status in (
        ("ArrowRight", "spk02, 0:05.5"),
        ("ArrowRight", "spk01, 0:10.0"),
        ("Shift+ArrowLeft", "spk01, 0:01"),
    ):
        page.keyboard.press(key)
        assert page.text_content("#status").startswith(status)
    page.mouse.click(*point(page, 5, "wave"))
    until(page, f"{PLAYING} && document.getElementById('audio').currentTime > 5.05")
    page.keyboard.press("Space")
    assert not page.evaluate(PLAYING)


def test_worst_stretch_button_selects_and_plays_it(page, made):
    page.goto((made / "m.html").as_uri())
    page.click("#worst button")
    assert page.text_content("#status").startswith("Worst stretch 1, 0:07.5 to 0:17.5")
    assert colour(page, 16, 0) == "#e0001b" and audio_time(page) >= 7.5


def test_rename_and_save(page, made, tmp_path):
    page.goto((made / "m.html").as_uri())
    page.click("[data-lane='0']")
    page.keyboard.type("Zoë <b>0 we")  # none of these is a shortcut now
    assert view(page) == [0, 19] and not page.evaluate(PLAYING)
    page.keyboard.press("Enter")
    page.reload()
    assert cells(page, "speakers")[0][0] == "Zoë <b>0 we"
    with page.expect_download() as saved:
        page.click("#save")
    saved.value.save_as(path := tmp_path / saved.value.suggested_filename)
    assert path.name == "m.named.rttm"
    assert read_rttm(path)["m"].turns == [(a, b, who.replace("spk01", "Zoë_<b>0_we")) for a, b, who in TURNS]


def test_index_escapes_names_and_lists_a_failed_meeting(page, made, tmp_path):
    keys = [HTML_INJECTION, "m2", "m10"]
    reference = [(1, 4, HTML_INJECTION), (5, 9, "__proto__")]
    data = write_tables(
        tmp_path / "data",
        wav=[f"{key} {made / 'm.wav'}" for key in keys],
        rttm=[line for key in keys for line in format_rttm_lines(key, reference)],
        meeting2subdomain=[f"{HTML_INJECTION} {HTML_INJECTION}", "m2 lecture", "m10 lecture"],
    )
    out = write_diarization_result(
        tmp_path / "out", {HTML_INJECTION: reference, "m2": reference[:1]}, failed={"m10": f"it said {HTML_INJECTION}"}
    )
    diarkit.write_report(data, out, index := tmp_path / "all #1%.html", note=HTML_INJECTION)
    page.goto(index.as_uri())
    assert [row[0] for row in cells(page, "meetings")] == [HTML_INJECTION, "m10", "m2"]
    assert cells(page, "meetings")[1][2] == f"Failed: it said {HTML_INJECTION}" and "2 of the 3" in page.text_content(
        ".protocol"
    )
    for order in ["m2", HTML_INJECTION, "m10"], [HTML_INJECTION, "m2", "m10"]:
        page.click("#meetings th:has-text('DER') button")
        assert [row[0] for row in cells(page, "meetings")] == order
    page.fill("#filter", "SCRIPT")
    assert len(cells(page, "meetings")) == 1
    page.click("#meetings a")
    until(page, "document.getElementById('audio')?.duration > 18.9")
    assert page.text_content("h1") == HTML_INJECTION and HTML_INJECTION in page.title()
    assert [row[:2] for row in cells(page, "mapping")] == [[HTML_INJECTION] * 2, ["__proto__"] * 2]
    assert page.locator("img").count() == 0 and page.locator("script").count() == 2
    with page.expect_download() as saved:
        page.click("#save")
    assert read_rttm(saved.value.path())[HTML_INJECTION].turns == reference
    page.click("#index")
    assert page.url == index.as_uri()


def test_sixteen_speakers_fit_a_phone_and_need_no_audio(page, made, tmp_path):
    turns = [(number, number + 1.5, f"a_speaker_with_a_long_name_{number}") for number in range(16)]
    diarkit.write_report(made / "data", turns, tmp_path / "m.html", audio="none")
    page.set_viewport_size({"width": 360, "height": 1400})
    page.goto((tmp_path / "m.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert len({colour(page, number + 0.7, number) for number in range(16)}) == 16
    page.keyboard.press("Space")
    page.keyboard.press("ArrowRight")
    assert page.locator("audio").count() == 0 and "name_0, 0:00.0" in page.text_content("#status")


def test_page_reports_missing_audio_and_no_speech(page, made, tmp_path):
    written = diarkit.write_report(made / "m.wav", [], tmp_path / "m.html", audio="beside")
    shutil.rmtree(written.folder)
    page.goto(written.page.as_uri())
    until(page, "document.querySelector('#trouble').textContent.includes('m_files/m.')")
    assert page.text_content("#status") == "No speech was found."
    page.keyboard.press("ArrowRight")
    page.mouse.click(*point(page, 5, "wave"))
    page.faults[:] = [fault for fault in page.faults if "ERR_FILE_NOT_FOUND" not in fault]


def test_turn_navigation_keeps_the_zoomed_view(page, made):
    page.goto((made / "m.html").as_uri())
    for key in "++-":
        page.keyboard.press(key)
    assert view(page) == [4.75, 9.5]
    page.keyboard.press("ArrowRight")
    assert page.text_content("#status").startswith("spk02, 0:05.5") and view(page) == [4.75, 9.5]


def test_view_keys_work_on_any_keyboard_layout(page, made):
    page.goto((made / "m.html").as_uri())
    assert "PgUpPgDn move" in page.text_content(".keys")
    page.keyboard.press("+")
    for key, start in ("PageDown", 9.5), ("PageUp", 4.75), ("Alt+[", 0), ("Control+Alt+]", 4.75):
        page.keyboard.press(key)
        assert view(page)[0] == start
    page.dispatch_event("body", "keydown", {"key": "\u0443", "code": "KeyE"})  # where E is on a Russian keyboard
    assert page.is_checked("#errors")


def test_speed_menu_does_not_consume_shortcuts(page, made):
    page.goto((made / "m.html").as_uri())
    page.focus("#speed")
    page.select_option("#speed", "1.5")
    page.keyboard.press("Space")
    assert page.evaluate(PLAYING)
    page.keyboard.press("ArrowRight")
    assert page.text_content("#status").startswith("spk0") and page.input_value("#speed") == "1.5"


def test_overview_drag_keeps_the_pointer_offset(page, made):
    page.goto((made / "m.html").as_uri())
    page.click("#in")
    box = page.locator("#overview").bounding_box()
    page.mouse.move(box["x"] + box["width"] * 6 / 19, box["y"] + 5)
    page.mouse.down()
    assert view(page)[0] == 4.75
    page.mouse.move(box["x"] + box["width"] * 8 / 19, box["y"] + 5)
    assert view(page)[0] == pytest.approx(6.75, abs=0.03)


def test_phone_layout_has_whole_names_and_touch_targets(phone, made, tmp_path):
    open_report(phone, made, tmp_path, [(a, b, f"Dr Maximiliana Featherstonehaugh {who}") for a, b, who in TURNS])
    cut = "all => all.filter((one) => one.scrollWidth > one.clientWidth + 1 || one.scrollHeight > one.clientHeight + 1)"
    assert phone.eval_on_selector_all("textarea, .name", f"{cut}.length") == 0
    sizes = "all => all.filter((one) => one.offsetParent).map((one) => Math.min(one.offsetWidth, one.offsetHeight))"
    assert min(phone.eval_on_selector_all("button, select, .lane label", sizes)) >= 44
    assert phone.evaluate("document.documentElement.scrollWidth") <= 380
    phone.touchscreen.tap(*point(phone, 2, 0))
    phone.tap("#same")
    assert "spk01, 0:10.0" in phone.text_content("#status")


def test_reference_speaker_outside_the_uem_is_marked_not_scored(page, made, tmp_path):
    reference = [(1, 4, "ann"), (5, 7, "cy"), (14, 17, "bob")]
    open_report(page, made, tmp_path, TURNS[:1], reference=reference, uem=[(0, 10)])
    assert [row[:2] for row in cells(page, "mapping")[1:]] == [["cy", "not found"], ["bob", "not scored"]]
    assert page.text_content("[data-row='2'] em") == "not scored"


def test_delay_rows_omit_excluded_microphones(page, tmp_path):
    samples = synthesize_meeting(3, pattern=PATTERN)[0] * [[1], [0], [1]]
    data = write_tables(tmp_path / "data", wav=[f"m {write_audio_file(tmp_path / 'm.wav', samples)}"])
    hyp = diarkit.run_stage("diarize", data, tmp_path / "hyp", system="icsi")
    page.goto(diarkit.write_report(data, hyp, tmp_path / "m.html").page.as_uri())
    labels = page.locator(".delay").all_text_contents()
    assert len(labels) == 2 and "channel 2" not in str(labels) and sum("(reference)" in text for text in labels) == 1
    reference = page.get_attribute(".delay:has-text('reference')", "data-row")
    assert colour(page, 11.5, reference, 0.5) in ("#2cb5dc", "#7668d9")
    page.mouse.move(*point(page, 11.5, "delay2"))
    assert "0.88 ms, weight" in page.text_content("#tip")  # the 14 samples that were planted


def test_index_keeps_its_sort_order_and_marks_partial_results(page, made, tmp_path):
    keys = ["a" + "_very_long_id" * 8, "b", "c", "d"]
    data = write_tables(
        tmp_path / "data",
        wav=[f"{key} {made / 'm.wav'}" for key in keys],
        rttm=[line for key in keys for line in format_rttm_lines(key, TURNS)],
        meeting2subdomain=[f"{key} {'lecture' if key > 'b' else 'call'}" for key in keys],
    )
    out = write_diarization_result(tmp_path / "out", {keys[0]: TURNS, "c": TURNS[:1]}, failed={"d": "why"})
    page.goto(diarkit.write_report(data, out, tmp_path / "all.html", audio="none").page.as_uri())
    assert cells(page, "meetings")[1][2] == "not in the hypothesis"
    assert [row[0] for row in cells(page, "subdomains")] == ["call", "lecture partial: 1 of 2 scored"]
    assert "partial" in page.text_content("[data-figure=der]") and "partial" in page.text_content(".tiles")
    assert page.eval_on_selector("#meetings .name", "cell => cell.scrollWidth <= cell.clientWidth")
    page.click("#meetings th:has-text('DER') button")
    order = cells(page, "meetings")
    for back in page.go_back, lambda: page.click("#index"):
        page.click("#meetings a >> nth=0")
        assert page.text_content("#status") == "The hypothesis has nothing on this meeting."
        back()
        page.wait_for_selector("#meetings th[aria-sort]")
        assert cells(page, "meetings") == order


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_error_colours_differ_from_speaker_colours(page, made, scheme):
    def lab(name):
        rgb = ((np.frombuffer(bytes.fromhex(name[1:]), np.uint8) / 255 + 0.055) / 1.055) ** 2.4
        x, y, z = np.cbrt([[0.434, 0.376, 0.19], [0.213, 0.715, 0.072], [0.018, 0.109, 0.873]] @ rgb)
        return np.array([116 * y, 500 * (x - y), 200 * (y - z)])

    page.emulate_media(color_scheme=scheme)
    page.goto((made / "m.html").as_uri())
    errors = colour(page, 8.2, "miss"), colour(page, 3.7, "false_alarm"), colour(page, 16, "confusion")
    speakers = page.evaluate("JSON.parse(document.getElementById('data').textContent).colours")
    assert min(np.linalg.norm(lab(one) - lab(other)) for one in errors for other in speakers) > 30
