"""What the tests of the report's pages share."""

import json

import diarkit
from diarkit.formats.rttm import read_rttm

PATTERN = ("ann", 3), ("bob", 3), ("ann", 3), ("bob", 3)  # from 1, 5.5, 10 and 14.5 s; 19 s in all
TURNS = [(1, 4, "spk01"), (3.5, 4, "spk02"), (5.5, 7.5, "spk02"), (10, 13, "spk01"), (14.5, 17.5, "spk01")]
WORDS = [(1.2, "Good"), (2, "<b>morning.</b>"), (6, "Héllo"), (6.5, "there."), (11, "Good"), (15, "bye.")]
PLAYING = "!document.getElementById('audio').paused"


def view(page):
    return page.eval_on_selector("#stage", "stage => [+stage.dataset.start, +stage.dataset.span]")


def point(page, time, row, down=0.3):
    """Where a time lies in a row of the timeline."""
    (start, span), stage = view(page), page.locator("#stage").bounding_box()
    label = page.locator(f"[data-row='{row}']").bounding_box()
    return stage["x"] + (time - start) / span * stage["width"], label["y"] + down * label["height"]


def colour(page, *place):
    script = """([x, y]) => new Promise((done) => requestAnimationFrame(() => {
        const canvas = document.getElementById("canvas"), box = canvas.getBoundingClientRect();
        done([...canvas.getContext("2d").getImageData(x - box.left, y - box.top, 1, 1).data]) }))"""
    return "#" + bytes(page.evaluate(script, point(page, *place))[:3]).hex()


def until(page, condition):
    page.wait_for_function(f"() => {condition}")


def audio_time(page):
    return page.eval_on_selector("#audio", "audio => audio.currentTime")


def cells(page, table):
    rows = "rows => rows.map((row) => [...row.cells].map((cell) => cell.textContent.trim()))"
    return page.eval_on_selector_all(f"#{table} tbody tr:not([hidden])", rows)


def saved(page, button="#save"):
    """The file that the button saves."""
    with page.expect_download() as download:
        page.click(button)
    return download.value.path()


def saved_turns(page):
    (annotation,) = read_rttm(saved(page)).values()
    return [(round(start, 1), round(end, 1), who) for start, end, who in annotation.turns]


def open_report(page, made, folder, turns=TURNS, **options):
    page.goto(diarkit.write_report(made / "m.wav", turns, folder / "m.html", **options).page.as_uri())


def write_transcript(directory, words=WORDS):
    entries = [{"start": at, "end": at + 0.4, "word": f" {text}"} for at, text in words]
    segments = [{"start": one["start"], "end": one["end"], "text": one["word"], "words": [one]} for one in entries]
    (path := directory / "m.json").write_text(json.dumps({"segments": segments}))
    return path


def drag(page, start, end, row):
    page.mouse.move(*point(page, start, row))
    page.mouse.down()
    page.mouse.move(*point(page, end, row), steps=3)
    page.mouse.up()


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
