"""An option that the chosen system and detector never read is rejected, unless it is in a conf file."""

import numpy as np
import pytest
from signals import RATE, synthesize_meeting, write_tables

import diarkit
from diarkit.config import FIELDS, GROUPS, Settings
from diarkit.config.unused_options import reject_unused_options
from diarkit.formats.conf import combine_options
from diarkit.pipelines.dispatch import run_system
from diarkit.pipelines.front_end import FrontEnd
from diarkit.pipelines.meeting_audio import MeetingInput


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"speech_bias": 1}, "--system fusion --sad listener does not read --speech-bias, which needs --sad hmm"),
        ({"min_speaker": 3}, r"--system fusion does not read --min-speaker,.*did you mean --min-speakers\?"),
        ({"system": "icsi", "sad": "hmm", "energy_on": 3}, "--system icsi --sad hmm does not read --energy-on"),
        ({"system": "lia", "purify": False}, "--system lia does not read --purify"),
        ({"system": "lia", "weights": "snr"}, "--signal sum does not read --weights, which needs --signal beam"),
        ({"system": "lia", "delay_median": 1}, "needs --delay-weight"),
        ({"embedding_model": "owner/model", "system": "icsi"}, "for --system fusion or neural, not icsi"),
    ],
)
def test_unused_keyword_is_rejected(options, message):
    with pytest.raises(diarkit.SettingsError, match=message):
        diarkit.diarize(np.zeros(9), sample_rate=RATE, **options)


def test_unused_option_is_rejected_by_every_command(cli, mono, tmp_path):
    output_directory = tmp_path / "out"
    for command in (
        ["run", tmp_path / "audio/m.wav"],
        ["sad", mono, output_directory],
        ["diarize", mono, output_directory, "--cmd", "true"],
    ):
        assert "fusion --sad listener does not read --speech-bias" in cli(*command, "--speech-bias", 1, status=1).stderr
    assert "does not read --weights" in cli("train", "ubm", mono, output_directory, "--weights", "snr", status=1).stderr
    assert "does not read --num-ceps" in cli("train", "sad", mono, output_directory, "--num-ceps", 12, status=1).stderr
    with pytest.raises(diarkit.SettingsError, match="does not read --gaussians"):
        diarkit.run_stage("diarize", mono, output_directory, gaussians=3)
    assert not output_directory.exists()


def test_detector_options_are_rejected_when_speech_is_given(cli, mono, tmp_path):
    output_directory = tmp_path / "out"
    stderr = cli("diarize", mono, output_directory, "--speech", "reference", "--padding", 1, status=1).stderr
    assert "no detector runs and --padding is not read" in stderr
    write_tables(mono, segments=["m-1 m 1 8"], utt2spk=["m-1 m-1"])
    with pytest.raises(diarkit.SettingsError, match=r"--sad is not read.*--speech detect"):
        diarkit.run_stage("sad", mono, output_directory, system="icsi", sad="hmm")
    assert not output_directory.exists()
    assert not diarkit.run_stage("sad", mono, output_directory, system="icsi", sad="hmm", speech="detect").failed
    conf = tmp_path / "shared.conf"
    conf.write_text("--padding=1\n")
    assert diarkit.run_stage("sad", mono, output_directory, system="icsi", config=conf).meetings["m"].regions == [
        (1, 8)
    ]


def test_system_models_are_accepted_when_speech_is_given():
    options = {"system": "neural", "window_layers": 3, "segmentation_model": "owner/model", "fusion_model": "m.npz"}
    reject_unused_options(options, options, runs_detector=False)
    with pytest.raises(diarkit.SettingsError, match="--window-layers is not read"):
        reject_unused_options({"window_layers": 3}, options | {"system": "icsi", "sad": "neural"}, runs_detector=False)


def test_conf_file_may_hold_unused_settings_and_select_the_system(mono, tmp_path):
    conf = tmp_path / "shared.conf"
    conf.write_text("--speech-bias=1\n--min-speaker=3\n--gaussians=3\n")
    audio_path = tmp_path / "audio/m.wav"
    assert diarkit.diarize(audio_path, config=conf) == diarkit.diarize(audio_path) != []
    assert not diarkit.run_stage("sad", mono, tmp_path / "out", config=conf).failed
    conf.write_text("--system=lia\n")
    assert combine_options(conf, {"min_speaker": 3}) == {"system": "lia", "min_speaker": 3}


def test_options_are_checked_against_the_inherited_detector(mono, tmp_path):
    sad_output = diarkit.run_stage("sad", mono, tmp_path / "sad", system="icsi", sad="hmm")
    diarkit.run_stage("diarize", sad_output, tmp_path / "out", system="icsi", speech_bias=1)
    assert "--speech-bias=1.0" in (tmp_path / "out/settings.conf").read_text()
    with pytest.raises(diarkit.SettingsError, match="--sad hmm does not read --energy-on"):
        diarkit.run_stage("diarize", sad_output, tmp_path / "out", system="icsi", energy_on=3)


@pytest.mark.parametrize(
    "options",
    [
        {"system": "fusion"},
        {"system": "icsi"},
        {"system": "icsi", "sad": "hmm"},
        {"system": "lia", "delay_weight": 0.1},
    ],
    ids=str,
)
def test_settings_read_by_a_run_are_accepted(options, monkeypatch):
    settings = Settings.from_options(options)
    accessed_names = set()
    values = settings.get_options(GROUPS)
    mics = diarkit.audio.blocks.audio_from_array(synthesize_meeting(2)[0], RATE)
    with monkeypatch.context() as patch:
        for group_class in GROUPS.values():
            patch.setattr(
                group_class,
                "__getattribute__",
                lambda self, name: accessed_names.add(name) or object.__getattribute__(self, name),
            )
        assert run_system(FrontEnd(MeetingInput(lambda: mics), settings), settings.speakers.get_bounds())
    explicit_options = {name: values[name] for name in accessed_names & FIELDS.keys()}
    assert len(explicit_options) > 15
    assert combine_options(None, options | explicit_options).keys() >= options.keys()
