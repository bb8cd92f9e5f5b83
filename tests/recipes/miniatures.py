"""Tiny corpora with the real ones' layouts, names and quirks."""

import csv
import shutil
import subprocess
from functools import cache

import numpy as np
import soundfile
from outside import KALDI_EGS, ROOT
from signals import RATE, synthesize_meeting

from diarkit.formats.rttm import format_rttm_lines

PATTERN = ("ann", 2), ("bob", 2)
TURNS = synthesize_meeting(pattern=PATTERN)[1]  # 1 to 3 s, and 4.5 to 6.5 s, of 8
SHORTEN_CODING = b"pcm,embedded-shorten-v2.00"


def write_text_lines(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def copy_recipes(directory):
    """Copy the recipes, and the directories that they link to, into `directory`."""
    outputs = shutil.ignore_patterns("corpus", "data", "exp", "__pycache__")
    for name in "recipes", "local", "steps", "utils":
        shutil.copytree(ROOT / name, directory / name, symlinks=True, ignore=outputs)
    shutil.copy(ROOT / "path.sh", directory)
    return directory


def make_reference_lines(name):
    return format_rttm_lines(name, TURNS)


def get_miniature_samples(mic=0, channels=1):
    return synthesize_meeting(10, pattern=PATTERN)[0][mic : mic + channels].T


def write_miniature_audio(path, mic=0, channels=1, format=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(
        path, get_miniature_samples(mic, channels), RATE, "PCM_16", format=format or {".sph": "NIST"}.get(path.suffix)
    )
    return path


def write_shorten_sphere(path, mic=0):
    """Write a WAV file behind a compressed SPHERE header, which libsndfile rejects and the fake sph2pipe skips."""
    header = (
        b"NIST_1A\n   1024\nchannel_count -i 1\nsample_rate -i 16000\nsample_coding -s26 %s\nend_head\n"
        % SHORTEN_CODING
    )
    path.write_bytes(header.ljust(1024) + write_miniature_audio(path, mic, format="WAV").read_bytes())


def write_fake_sph2pipe(directory):
    write_text_lines(directory / "sph2pipe", "#!/bin/sh", '[ "$1 $2 $3" = "-f wav -p" ] && tail -c +1025 "$4"').chmod(
        0o755
    )
    return directory


def write_ami_setup(root, sets):
    for name, meetings in sets.items():
        write_text_lines(root / f"lists/{name}.meetings.txt", *meetings)
        for key in meetings:
            write_text_lines(root / f"uems/{name}/{key}.uem", f"{key} 1 0.000 8.000000")
            write_text_lines(root / f"only_words/rttms/{name}/{key}.rttm", *make_reference_lines(key))
            write_text_lines(root / f"word_and_vocalsounds/rttms/{name}/{key}.rttm", *make_reference_lines(key)[:1])
    return root


def write_ami_audio(root, key):
    write_miniature_audio(root / f"{key}/audio/{key}.Mix-Headset.wav")
    write_miniature_audio(root / f"{key}/audio/{key}.Headset-0.wav")
    for mic in range(8) if key != "IS1003b" else ():
        write_miniature_audio(
            root / f"{key}/audio/{key}.Array1-{mic + 1:02}.wav", mic, 2 if (key, mic) == ("ES2010d", 0) else 1
        )


def write_mrt(path, key, table_channels="67EF"):
    channels = "".join(
        f'<Channel Name="chan{channel}" Mic="c2" AudioFile="chan{channel}.sph"/>' for channel in table_channels
    )
    text = f"""<?xml version="1.0" encoding="iso-8859-1"?>
<!DOCTYPE Meeting SYSTEM "Meeting1.dtd">
<Meeting Session="{key}" Version="2"><Preamble>
<Channels><Channel Name="chan0" Mic="l1" AudioFile="chan0.sph"/>{channels}</Channels>
<Participants><Participant Name="fe001" Channel="chan0"/><Participant Name="me002"/></Participants></Preamble>
<Transcript StartTime="0.0" EndTime="7.9">
<Segment StartTime="0.1" EndTime="0.4" CloseMic="false"><NonVocalSound Description="chair"/></Segment>
<Segment StartTime="1.0" EndTime="2.0" Participant="fe001"> The caf\xe9 is <Emphasis> shut. </Emphasis></Segment>
<Segment StartTime="2.0" EndTime="3.0" Participant="fe001"><Pause/> O_K?</Segment>
<Segment StartTime="3.2" EndTime="3.9" Participant="me002"> <VocalSound Description="laugh"/> . </Segment>
<Segment StartTime="4.5" EndTime="6.5" Participant="me002" CloseMic="false"><Uncertain> @@ </Uncertain></Segment>
<Segment StartTime="7.2" EndTime="7.8" Participant="fe001" DigitTask="true"><Comment Description="Digits"/></Segment>
</Transcript></Meeting>"""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode("latin-1"))


@cache
def get_placeholder_wav(directory):
    path = directory / "stand-in"
    soundfile.write(path, np.zeros(160), RATE, format="WAV")
    return path


def read_csv_rows(path, *keys):
    with path.open(encoding="utf-8") as file:
        return {tuple(row[key] for key in keys): row for row in csv.DictReader(file)}


def check_with_kaldi(*directories):
    """Run Kaldi's validate_data_dir.sh on each directory, if KALDI_ROOT names a checkout."""
    assert directories
    for data in directories if KALDI_EGS.is_dir() else ():
        link_directory = data.parent / ".plain"  # Kaldi's script fails on a path with a space
        command = ["utils/validate_data_dir.sh", "--no-text", "--no-feats", "data"]
        link_directory.mkdir(exist_ok=True)
        for name, target in ("data", data), ("utils", KALDI_EGS / "utils"):
            (link_directory / name).unlink(missing_ok=True)
            (link_directory / name).symlink_to(target)
        process = subprocess.run(command, cwd=link_directory, capture_output=True, text=True)
        assert process.returncode == 0, process.stdout + process.stderr
