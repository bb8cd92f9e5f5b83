"""An edit applies only to what is visibly selected, says what it did, and can be undone."""

import random
import re

import numpy as np
import pytest
from outside import needs_executables
from pages import TURNS, cells, open_report, point, press, saved, saved_turns, until, write_transcript

from diarkit import Turn
from diarkit.formats.rttm import read_rttm
from diarkit.timeline import RatedTurn

pytestmark = needs_executables("chromium")

MAX_JOIN_GAP_SECONDS = 5
FOUR_SPEAKERS = [(1, 4, "spk01"), (5, 8, "spk02"), (9, 12, "spk03"), (13, 16, "spk04")]


def click_at(page, time, row):
    page.mouse.click(*point(page, time, row))


def rename_lane(page, lane, name):
    page.click(f"[data-lane='{lane}']")
    page.keyboard.type(f"{name}\n")


@pytest.mark.parametrize("is_sorted", [False, True])
def test_names_are_typed_one_after_another_in_the_table(page, made, tmp_path, is_sorted):
    open_report(page, made, tmp_path, audio="none")
    click_at(page, 2, 0)
    if is_sorted:
        page.click("#speakers th button >> nth=0")
    for label, name in ("spk01", "Zoe Featherstonehaugh-Smith"), ("spk02", "Jason"):
        page.click(f"#speakers .name button:has-text('{label}')", delay=50)
        page.keyboard.type(name)
    page.keyboard.type("\njason")
    names = {"spk01": "Zoe_Featherstonehaugh-Smith", "spk02": "Jason"}
    assert saved_turns(page) == [(start, end, names[speaker]) for start, end, speaker in TURNS]


def test_keys_and_menus_edit_nothing_after_text_is_selected(page, made, tmp_path):
    open_report(page, made, tmp_path, transcript=write_transcript(tmp_path), audio="none")
    click_at(page, 11, 0)
    page.dblclick("#transcript span:has-text('there')")
    page.keyboard.type("nations unjust 2")
    press(page, "Backspace")
    page.select_option("#give", "1")
    assert "Nothing was changed" in page.text_content("#notification") and saved_turns(page) == TURNS
    click_at(page, 11, 0)
    press(page, "Delete")
    assert page.text_content("#notification") == "Deleted spk01's speech at 0:10.0 to 0:13.0 (3.0 s)."


def test_selection_out_of_view_is_not_edited(page, made, tmp_path):
    open_report(page, made, tmp_path, audio="none")
    click_at(page, 2, 0)
    press(page, "+", "+", "PageDown", "PageDown", "PageDown", "Delete")
    assert page.text_content("#notification").startswith("The selection is out of view.")
    press(page, "0")
    page.set_viewport_size({"width": 1200, "height": 200})
    page.evaluate("scrollTo(0, 1e4)")
    press(page, "Delete", "2", "s", "j", "a", "o")
    assert saved_turns(page) == TURNS


def test_undo_after_a_reload_takes_back_one_edit(page, made, tmp_path):
    open_report(page, made, tmp_path, audio="none")
    rename_lane(page, 0, "Ann")
    renamed = saved_turns(page)
    click_at(page, 11, 0)
    press(page, "Delete")
    page.reload()
    page.click("#undo")
    assert page.text_content("#notification").startswith("Undone: Deleted Ann's") and saved_turns(page) == renamed
    page.reload()
    page.click("#redo")
    assert len(saved_turns(page)) == len(TURNS) - 1


def test_merge_applies_to_the_selected_turn_after_another_speaker_is_renamed(page, made, tmp_path):
    open_report(page, made, tmp_path, FOUR_SPEAKERS, audio="none")
    click_at(page, 14, 3)
    rename_lane(page, 0, "Ann")
    page.select_option("#merge", "1")
    assert [speaker for *_, speaker in saved_turns(page)] == ["Ann", "spk02", "spk03", "spk02"]


def test_selection_follows_a_speaker_who_is_merged_by_renaming(page, made, tmp_path):
    open_report(page, made, tmp_path, FOUR_SPEAKERS, audio="none")
    click_at(page, 2, 0)
    rename_lane(page, 0, "spk02")
    page.select_option("#give", "2")
    assert saved_turns(page) == [(1, 4, "spk03"), *FOUR_SPEAKERS[1:]]


@pytest.mark.parametrize("is_selected_again", [False, True])
def test_turn_that_is_given_back_leaves_the_turns_it_overlapped(page, made, tmp_path, is_selected_again):
    open_report(page, made, tmp_path, audio="none")
    click_at(page, 2, 0)
    press(page, "2")
    if is_selected_again:
        page.reload()
        click_at(page, 2, 1)
    press(page, "1")
    assert saved_turns(page) == TURNS


def test_split_and_mark_change_nothing_after_a_turn_has_played(page, made, tmp_path):
    turns = [(1, 1.5, "spk01"), (1.2, 6, "spk02")]
    open_report(page, made, tmp_path, turns)
    click_at(page, 1.25, 0)
    until(page, "document.getElementById('clock').textContent == '0:01.5' && document.getElementById('audio').paused")
    press(page, "s", "i")
    assert saved_turns(page) == turns


def test_click_that_slips_near_an_edge_moves_no_boundary(page, made, tmp_path):
    open_report(page, made, tmp_path, audio="none")
    x, y = point(page, 13, 0)
    page.mouse.move(x - 2, y)
    page.mouse.down()
    page.mouse.move(x - 6, y)
    page.mouse.up()
    assert page.text_content("#status").startswith("spk01, 0:10.0") and saved_turns(page) == TURNS


def test_tap_beside_a_turn_selects_the_nearest(phone, made, tmp_path):
    open_report(phone, made, tmp_path, [(280, 285, "a"), (305, 330, "a"), (590, 600, "a")], audio="none")
    x, y = point(phone, 305, 0)
    phone.touchscreen.tap(x - 2, y)
    assert phone.text_content("#status").startswith("a, 5:05.0")


def test_join_spans_no_long_gap_and_add_stays_within_the_audio(page, made, tmp_path):
    turns = [(1, 4, "spk01"), (5, 12, "spk02"), (15, 17, "spk01")]
    open_report(page, made, tmp_path, turns, audio="none")
    click_at(page, 2, 0)
    press(page, "j")
    assert "next turn is at 0:15.0" in page.text_content("#notification")
    press(page, "Escape")
    click_at(page, 18.6, "axis")
    press(page, "a", "Escape", "Shift+L", "a")
    assert saved_turns(page) == [*turns, (18.6, 19, "spk03")]


def test_automatic_name_stays_marked_until_it_is_confirmed(page, made, tmp_path):
    turns = [RatedTurn.from_turn(Turn(1, 4, "Ann"), None, 0.93), RatedTurn.from_turn(Turn(5, 8, "Bo"), None, 0.85)]
    open_report(page, made, tmp_path, turns, audio="none")
    assert [turn.name_confidence for turn in read_rttm(saved(page))["m"].turns] == [0.93, 0.85]
    page.click("button:has-text('93% sure. Confirm')")
    assert [turn.name_confidence for turn in read_rttm(saved(page))["m"].turns] == [None, 0.85]
    rename_lane(page, 1, "Bo")
    assert [turn.name_confidence for turn in read_rttm(saved(page))["m"].turns] == [None, None]


def read_state(page):
    """Return the lines that Save would write, without the time that a download takes."""
    return page.evaluate("""async () => {
        let blob;
        URL.createObjectURL = (value) => (blob = value, "#");
        HTMLAnchorElement.prototype.click = () => {};
        document.getElementById("save").dispatchEvent(new Event("click"));
        return await blob.text();
    }""")


def compute_activity(state):
    """Return the 10 ms frames of each speaker in the lines of an RTTM."""
    activity = {}
    for fields in map(str.split, state.splitlines()):
        start, end = float(fields[3]), float(fields[3]) + float(fields[4])
        assert 0 <= start < end <= 19.001
        activity.setdefault(fields[7], np.zeros(1900, int))[round(100 * start) : round(100 * end)] += 1
    assert all(frames.max() <= 1 for frames in activity.values())
    return activity


def list_ends(state, notification):
    """Return the ends of the turns of the speaker whom `notification` names."""
    rows = map(str.split, state.splitlines())
    return [float(fields[3]) + float(fields[4]) for fields in rows if fields[7] in notification]


def parse_times(text):
    return [60 * int(minutes) + float(seconds) for minutes, seconds in re.findall(r"(\d+):(\d\d\.\d)", text)]


@pytest.mark.parametrize("seed", [0, 1])
def test_random_input_changes_only_the_selection_and_is_undone_step_by_step(page, made, tmp_path, seed):
    open_report(page, made, tmp_path, [*TURNS, (7, 9, "spk03")], transcript=write_transcript(tmp_path), audio="none")
    rng = random.Random(seed)
    states = [read_state(page)]
    # The view and these rows never move, so their positions are read once.
    row_positions = {row: point(page, 0, row)[1] for row in (0, 1, 2, "axis")}
    left, right = (point(page, time, 0)[0] for time in (0, 19))
    for _ in range(70):
        row = rng.choice([0, 1, 2, 0, 1, 2, "axis"])
        time = rng.uniform(0.1, 18.9)
        x = np.interp(time, [0, 19], [left, right])
        if rng.random() < 0.35:
            page.keyboard.down("Shift")
            page.mouse.move(x, row_positions[row])
            page.mouse.down()
            end = min(time + rng.uniform(0.3, 4), 18.9)
            page.mouse.move(np.interp(end, [0, 19], [left, right]), row_positions[row])
            page.mouse.up()
            page.keyboard.up("Shift")
        else:
            page.mouse.click(x, row_positions[row], click_count=rng.choice([1, 2]))
        press(page, *rng.sample(["ArrowRight", "ArrowLeft", "Shift+L", "k", "l", "ArrowDown"], rng.randrange(2)))
        is_elsewhere = rng.random() < 0.1
        if is_elsewhere:
            page.dblclick("#transcript span >> nth=0")
        assert read_state(page) == states[-1]
        selected_times = parse_times(page.text_content("#status"))
        (cursor_time,) = parse_times(page.text_content("#clock"))
        key = rng.choice([*"123nsjaio", "Delete"])
        press(page, key)
        state = read_state(page)
        if state == states[-1]:
            continue
        assert not is_elsewhere and page.text_content("#notification")
        times = selected_times + {"a": [cursor_time, cursor_time + 1], "i": [cursor_time], "o": [cursor_time]}.get(
            key, []
        )
        if key == "j":  # it may fill the gap after the last selected turn
            last_end = min(
                end for end in list_ends(states[-1], page.text_content("#notification")) if end > times[0] + 0.06
            )
            times.append(last_end + MAX_JOIN_GAP_SECONDS)
        before, after = compute_activity(states[-1]), compute_activity(state)
        changed_frames = np.flatnonzero(sum(abs(before.get(name, 0) - after.get(name, 0)) for name in before | after))
        assert all(min(times) - 0.07 <= frame / 100 <= max(times) + 0.07 for frame in changed_frames)
        if key in "123ns":
            assert ((sum(before.values()) > 0) <= (sum(after.values()) > 0)).mean() > 0.998
        states.append(state)
    assert len(states) > 15 and cells(page, "speakers")
    page.reload()
    for expected in reversed(states[:-1]):
        press(page, "Control+z")
        assert read_state(page) == expected
