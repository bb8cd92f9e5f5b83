"""No speech is lost to the choice of a clock, to a recording in parts or to channel selection, in any interface."""

import json
import subprocess

import numpy as np
import pytest
import soundfile
from dialogue import synthesize_dialogue
from outside import needs_executables
from signals import RATE, write_audio_file, write_tables
from test_input_cases import check_turns, diarize_with_all_interfaces, synthesize_microphones

import diarkit
from diarkit.datadir.prepare import prepare_data_dir
from diarkit.formats.rttm import format_rttm_lines, read_rttm
from diarkit.stages.recordings import group_files

LATE_START_SECONDS = 9  # these seconds contain the first turn


def write_late_first_file(directory):
    return [
        write_audio_file(directory / "a.wav", synthesize_microphones()[0, LATE_START_SECONDS * RATE :]),
        write_audio_file(directory / "b.wav", synthesize_microphones()[1]),
    ]


def write_data_directory(directory, paths, **tables):
    wav = [f"{path.stem} {path}" for path in paths]
    grouping = [f"{path.stem} m" for path in paths]
    return write_tables(directory, wav=wav, reco2meeting=grouping, **tables)


def read_duration(data):
    return float((data.path / "reco2dur").read_text().split()[1])


def get_full_duration():
    return synthesize_microphones().shape[1] / RATE


@pytest.mark.slow
def test_clock_is_that_of_earliest_recorder(cli, tmp_path):
    write_late_first_file(tmp_path / "m")
    turns_by_meeting, stderr, _ = diarize_with_all_interfaces(cli, tmp_path / "m", "mics", "--mics", tmp_path / "m")
    check_turns(turns_by_meeting["m"])
    assert f"times are those of b, which started {LATE_START_SECONDS}.00 s before a" in stderr


def test_first_clock_is_kept_when_only_noise_precedes_it(tmp_path, caplog):
    lead = 1e-3 * np.random.default_rng(1).standard_normal(LATE_START_SECONDS * RATE)
    paths = (
        write_audio_file(tmp_path / "a.wav", synthesize_microphones()[0]),
        write_audio_file(tmp_path / "b.wav", np.r_[lead, synthesize_microphones()[1]]),
    )
    check_turns(diarkit.diarize(paths))
    assert "9.00 s before a" in caplog.text and "left out" not in caplog.text


def test_speech_is_kept_during_pause_of_first_file(tmp_path, caplog):
    paused = np.delete(synthesize_microphones()[0], np.s_[12 * RATE : 17 * RATE])
    check_turns(
        diarkit.diarize(
            [
                write_audio_file(tmp_path / "a.wav", paused),
                write_audio_file(tmp_path / "b.wav", synthesize_microphones()[1]),
            ]
        )
    )
    assert "with its pauses put back" in caplog.text


def test_tracks_use_clock_of_earliest_recorder(tmp_path):
    sides = synthesize_dialogue()[0]
    noise = 1e-3 * np.random.default_rng(0).standard_normal(synthesize_dialogue()[0].shape)
    ada, ben = sides + 0.1 * np.roll(sides[::-1], 40, axis=1) + noise
    late = int(synthesize_dialogue()[1][0].end * RATE)
    check_turns(
        diarkit.diarize(
            [write_audio_file(tmp_path / "Ben.wav", ben[late:]), write_audio_file(tmp_path / "Ada.wav", ada)],
            tracks=True,
        )
    )


@pytest.mark.parametrize(
    "labels",
    [{"uem": ["m 1 0 20"]}, {"rttm": format_rttm_lines("m", [diarkit.Turn(1, 5, "x")])}, {"segments": ["u a 1 5"]}],
)
def test_first_clock_is_kept_with_labels(labels, tmp_path):
    data = write_data_directory(tmp_path / "data", write_late_first_file(tmp_path), **labels)
    sad = diarkit.run_stage("sad", data, tmp_path / "sad")
    assert read_duration(diarkit.run_stage("diarize", sad, tmp_path / "out")) == pytest.approx(
        get_full_duration() - LATE_START_SECONDS, abs=0.01
    )


def test_first_clock_is_kept_with_uem_argument(tmp_path):
    signal = diarkit.beamform(write_late_first_file(tmp_path), uem=[(0, 20)]).signal
    assert signal.samples / RATE == pytest.approx(get_full_duration() - LATE_START_SECONDS, abs=0.01)


def test_stage_clock_is_kept_after_segments_are_edited(tmp_path):
    sad = diarkit.run_stage(
        "sad", write_data_directory(tmp_path / "data", write_late_first_file(tmp_path)), tmp_path / "sad"
    )
    first = synthesize_dialogue()[1][0]
    write_tables(sad.path, segments=[f"u m {first.start} {first.end:.2f}"], utt2spk=["u m"], spk2utt=["m u"])
    out = diarkit.run_stage("diarize", sad.path, tmp_path / "out", system="icsi")  # icsi beamforms again
    assert read_duration(out) == pytest.approx(get_full_duration(), abs=0.01) and out.meetings["m"].origin.retimed


def test_first_clock_is_inherited_from_previous_stage(tmp_path):
    """The stage's output is as 0.2.0 wrote it: on the first file's clock, with no labels."""
    data = write_data_directory(
        tmp_path / "data", write_late_first_file(tmp_path), rttm=format_rttm_lines("m", [diarkit.Turn(1, 5, "x")])
    )
    sad = diarkit.run_stage("sad", data, tmp_path / "sad")
    (sad.path / "rttm").unlink()
    assert "retimed" not in json.loads((sad.path / "meeting2origin").read_text().split(maxsplit=1)[1])
    out = diarkit.run_stage("diarize", sad.path, tmp_path / "out", system="icsi")
    assert read_duration(out) == pytest.approx(get_full_duration() - LATE_START_SECONDS, abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(("labels", "lost_seconds"), [({}, 0), ({"segments": ["u a 1 5"]}, LATE_START_SECONDS)])
def test_report_audio_uses_clock_of_turns(labels, lost_seconds, cli, tmp_path):

    data = write_data_directory(tmp_path / "data", write_late_first_file(tmp_path), **labels)
    diarkit.run_stage("diarize", data, tmp_path / "out")
    (tmp_path / "page").mkdir()
    cli("report", data, tmp_path / "out", "-o", tmp_path / "page/m.html", "--audio", "beside")
    (sound,) = (path for path in (tmp_path / "page").rglob("*") if path.suffix in (".mp3", ".ogg", ".opus"))
    assert soundfile.info(sound).duration == pytest.approx(get_full_duration() - lost_seconds, abs=0.2)


def test_false_start_is_excluded(cli, tmp_path):
    write_audio_file(tmp_path / "m/a.wav", synthesize_microphones()[0, RATE : 4 * RATE][::-1])
    write_audio_file(tmp_path / "m/b.wav", synthesize_microphones()[0])
    turns_by_meeting, stderr, _ = diarize_with_all_interfaces(cli, tmp_path / "m", "mics", "--mics", tmp_path / "m")
    check_turns(turns_by_meeting["m"])
    assert "a is left out" in stderr and "times are those of b" in stderr


def test_false_start_with_speech_is_excluded(tmp_path, caplog):
    paths = (
        write_audio_file(tmp_path / "1.wav", synthesize_microphones()[0, : 4 * RATE]),
        write_audio_file(tmp_path / "2.wav", synthesize_microphones()[0, 5 * RATE :]),
    )
    assert diarkit.diarize(paths) == diarkit.diarize(paths[1]) and "false start" in caplog.text


@pytest.mark.parametrize(
    ("cut", "names"),
    [
        (0.5, [["rec_001"], ["rec_002"]]),
        (0.4, [["morning"], ["noon"]]),
        (0.85, [["rec_001"], ["rec_002"]]),
        (0.5, [["1_left", "1_right"], ["2_left", "2_right"]]),
        (0.5, [["rec_001", "phone"], ["rec_002"]]),
    ],
)
def test_consecutive_files_raise_error_with_join_hint(cut, names, tmp_path):
    halves = np.split(synthesize_microphones(), [int(cut * get_full_duration() * RATE)], axis=1)
    paths = [
        write_audio_file(tmp_path / f"{name}.wav", half[n])
        for half, part in zip(halves, names, strict=True)
        for n, name in enumerate(part)
    ]
    with pytest.raises(diarkit.AudioError, match=f"{names[0][0]} and {names[1][0]} .* join them"):
        diarkit.diarize(paths)


def test_unmatched_file_is_excluded_when_two_others_match(tmp_path, caplog):
    channels = [*synthesize_microphones()[:2], synthesize_microphones()[2, 15 * RATE :: -1]]
    check_turns(
        diarkit.diarize([write_audio_file(tmp_path / f"mic{n}.wav", channel) for n, channel in enumerate(channels)])
    )
    assert "mic2 is left out" in caplog.text


def test_files_with_part_suffix_are_joined(tmp_path):
    parts = np.array_split(synthesize_microphones()[0], 11)
    for number, part in enumerate(parts, 1):
        write_audio_file(tmp_path / f"m/x@part{number}.wav", [part] * (2 if number == 3 else 1))
    assert diarkit.diarize(tmp_path / "m") == diarkit.diarize(
        write_audio_file(tmp_path / "x.wav", synthesize_microphones()[0])
    )
    write_audio_file(tmp_path / "m/x.wav", parts[0])
    with pytest.raises(diarkit.AudioError, match="whole and in parts"):
        diarkit.diarize(tmp_path / "m")


def write_zoom_directory(directory, files):
    """Encode `files`, which maps a name to (part index, samples). The cut is in the pause after turn 2."""
    cut = int((synthesize_dialogue()[1][1].end + 0.7) * RATE) // 1024 * 1024
    for name, (part, samples) in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        source = write_audio_file(directory.parent / "x.wav", np.split(samples, [cut])[part])
        subprocess.run(["ffmpeg", "-v", "error", "-i", source, directory / name], check=True)
    return directory


@pytest.mark.slow
@needs_executables("ffmpeg", "ffprobe")
def test_zoom_mix_parts_are_concatenated(cli, tmp_path):
    names = {"zoom_0.mp4": 0, "audio_only.m4a": 0, "zoom_1.mp4": 1, "audio_only_1.m4a": 1}
    directory = write_zoom_directory(
        tmp_path / "m", {name: (part, synthesize_microphones()[0]) for name, part in names.items()}
    )
    turns_by_meeting, stderr, _ = diarize_with_all_interfaces(cli, directory, "mics", "--mics", directory)
    check_turns(turns_by_meeting["m"])
    assert "part 2 starts at" in stderr
    prepare_data_dir(directory, tmp_path / "tracks", "tracks")
    check_turns(read_rttm(diarkit.run_stage("diarize", tmp_path / "tracks", tmp_path / "o").path / "rttm")["m"].turns)


@pytest.mark.slow
@needs_executables("ffmpeg", "ffprobe")
def test_zoom_track_parts_are_concatenated(cli, tmp_path):
    ada, ben = synthesize_dialogue()[0]
    files = {
        "Audio Record/audioAda11234567890.m4a": (
            0,
            ada[: int(synthesize_dialogue()[1][1].start * RATE)],
        ),  # she left early
        "Audio Record/audioBen21234567890.m4a": (0, ben),
        "Audio Record/audioBen12234567890.m4a": (1, ben),
        "Audio Record/audioAda22234567890.m4a": (1, ada),
        "audio1234567890.m4a": (0, ada + ben),
        "audio2234567890.m4a": (1, ada + ben),
    }
    directory = write_zoom_directory(tmp_path / "m", files)
    turns = diarize_with_all_interfaces(cli, directory, "tracks", "--tracks", directory)[0]["m"]
    check_turns(turns)
    assert list(dict.fromkeys(turn.speaker for turn in turns)) == ["Ada", "Ben"]


@pytest.mark.parametrize(
    ("layout", "ids"),
    [
        ("mics", {"zoom_10.mp4": "zoom@part3", "zoom_2.mp4": "zoom@part2", "zoom_0.mp4": "zoom@part1"}),
        ("mics", {"GMT20260504-110000_Recording.m4a": "zoom@part2", "GMT20260504-100000_Recording.m4a": "zoom@part1"}),
        ("mics", {"audio1234567890.m4a": "audio1234567890", "audio1999999999.m4a": "audio1999999999"}),  # two hosts
        ("mics", {"a/zoom_0.mp4": "zoom_0", "b/zoom_1.mp4": "zoom_1"}),
        ("tracks", {"audioAl11234567890.m4a": "Al@part1", "audioAl12234567890.m4a": "Al@part2"}),
        ("tracks", {"audioAl11234567890.m4a": "Al", "audioAl21234567890.m4a": "Al_2"}),  # he joined again
        ("tracks", {"audio_only_16778240_Bo.m4a": "Bo@part1", "audio_only_1_16778240_Bo.m4a": "Bo@part2"}),
        ("tracks", {"audio_only_1_Al.m4a": "Al", "audio_only_2_Bo.m4a": "Bo"}),
        ("tracks", {"audio1234567890.m4a": "zoom@part1", "audioAl12234567890.m4a": "Al@part2"}),
    ],
)
def test_part_order_is_parsed_from_zoom_filenames(layout, ids, tmp_path):
    for name in ids:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (paths_by_id,) = group_files([tmp_path / name for name in ids], layout).values()
    assert paths_by_id == {key: str(tmp_path / name) for name, key in ids.items()}


def generate_music(seed):
    """Return random chords with a drum beat."""
    rng = np.random.default_rng(seed)
    time = np.arange(RATE // 2) / RATE
    beats = []
    for _ in range(int(2 * get_full_duration()) + 1):
        notes = 220 * 2 ** (rng.choice([0, 2, 4, 5, 7, 9, 11, 12], 3) / 12)
        chord = sum(np.sin(2 * np.pi * note * n * time) / n for note in notes for n in range(1, 9)) * np.exp(-6 * time)
        beats.append(rng.uniform(0.3, 1) * chord + 2 * rng.standard_normal(len(time)) * np.exp(-30 * time))
    return 0.03 * np.concatenate(beats)[: synthesize_microphones().shape[1]]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["three", "film", "bleed"])
def test_speech_channel_is_kept_among_music_channels(kind, cli, tmp_path):
    tune = generate_music(0)
    other = generate_music(1)
    speech = synthesize_microphones()[0]
    left = tune + 0.3 * other
    right = 0.8 * np.roll(tune, 5) + 0.5 * other
    channels = [left, right, speech + 0.03 * tune * (kind == "bleed")]
    if kind != "three":
        channels += [0 * left, 0.3 * np.roll(left, 300), 0.3 * np.roll(right, 330)]
    path = write_audio_file(tmp_path / "in/m.wav", channels)
    check_turns(
        diarize_with_all_interfaces(cli, path.parent, "files", path)[0]["m"]
        if kind == "film"
        else diarkit.diarize(path)
    )


def test_minority_channel_with_unique_speech_is_kept(tmp_path, caplog):
    room = synthesize_microphones()[:2, : 12 * RATE]
    line = synthesize_microphones()[2, 12 * RATE : 24 * RATE]
    beam = diarkit.beamform(write_audio_file(tmp_path / "m.wav", [*room, line]))
    assert beam.weights[:, 2].all() and "left out" not in caplog.text
    assert np.corrcoef(beam.samples, line)[0, 1] > 0.3


@pytest.mark.parametrize("case", ["second", "first", "inverted", "both"])
def test_near_copy_with_unique_speech_is_kept(case, tmp_path):
    """Ada is on both channels. Ben says a few words on one; or on each, at different times."""
    ada, ben = np.tile(synthesize_dialogue()[0], 3)
    turns = synthesize_dialogue()[1]
    starts = [round(turn.start * RATE) for turn in turns[1::2]]
    words = [slice(start, start + 2 * RATE) for start in starts[: 1 + (case == "both")]]
    channels = np.tile(ada + 1e-3 * np.random.default_rng(0).standard_normal(len(ada)), (2, 1))
    for channel, span in zip([0] if case == "first" else [1, 0], words, strict=False):
        channels[channel, span] += 0.4 * ben[span]
    channels[1] *= -1 if case == "inverted" else 1
    assert abs(np.corrcoef(np.diff(channels))[0, 1]) > 0.98
    signal = diarkit.beamform(write_audio_file(tmp_path / "m.wav", channels)).samples
    assert all(abs(np.corrcoef(signal[span], ben[span])[0, 1]) > 0.9 for span in words)


def test_near_copy_with_only_unique_noise_is_excluded(tmp_path):
    channels = np.tile(synthesize_microphones()[0], (2, 1))
    channels[1, :RATE] += 0.1 * generate_music(0)[:RATE]
    assert not diarkit.beamform(write_audio_file(tmp_path / "m.wav", channels)).weights[:, 1].any()


def test_consecutive_files_are_rejected_as_tracks(cli, tmp_path):
    halves = np.array_split(synthesize_microphones()[0], 2)
    paths = [write_audio_file(tmp_path / f"m/rec_00{number}.wav", half) for number, half in enumerate(halves, 1)]
    stderr = cli("run", "--tracks", *paths, status=1).stderr
    assert "rec_001 and rec_002 seem to be consecutive files" in stderr and "x@part1.wav" in stderr
    prepare_data_dir(tmp_path / "m", tmp_path / "data", "tracks")
    with pytest.raises(diarkit.FailedMeetings, match="consecutive files"):
        diarkit.run_stage("diarize", tmp_path / "data", tmp_path / "out")
    parts = [path.rename(path.with_stem(f"rec@part{number}")) for number, path in enumerate(paths, 1)]
    assert diarkit.diarize(parts, tracks=True)[-1].end > synthesize_dialogue()[1][-1].end - 1


def test_numbered_tracks_that_alternate_are_two_speakers(tmp_path):
    paths = [
        write_audio_file(tmp_path / f"rec_00{number}.wav", track)
        for number, track in enumerate(synthesize_dialogue()[0], 1)
    ]
    check_turns(diarkit.diarize(paths, tracks=True))
