"""The commands that speed.py times: bash command lines that name the files of inputs.py."""

import os
import shutil
from collections.abc import Sequence
from typing import NamedTuple

from bench.programs import Beamformer, Diarizer, Peer

SIZES = "small", "large"


class Case(NamedTuple):
    """diarkit command lines, and the peer that does the same work: a command line or an entry of the peers file."""

    lines: list[str]
    peer: str | Diarizer | Beamformer = ""
    sizes: tuple[str, ...] = SIZES


def build_startup_cases(peer_import: str) -> list[Case]:
    return [
        Case(["diarkit run one/m.wav --nj 1"], peer_import, ("small",)),
        Case(["diarkit --help", 'python3 -c "import diarkit"'], sizes=("small",)),
    ]


def build_audio_cases(peers: Sequence[Peer]) -> list[Case]:
    systems = [
        "diarkit run one/m.wav --system fusion --nj 1",
        "diarkit run one/m.wav --system neural --nj 1",
        "diarize_audio.py one/m.wav --system icsi --nj 1",
        "diarkit diarize mono out",
        "diarize.py mono out --system lia",
        """python3 -c 'import diarkit; diarkit.diarize("one/m.wav")'""",
    ]
    mfcc = _get_kaldi_peer("compute-mfcc-feats --dither=0 scp:whole/wav.scp ark:out")
    return [
        Case(systems, next((peer for peer in peers if isinstance(peer, Diarizer)), "")),
        Case(["diarkit beamform array out"], next((peer for peer in peers if isinstance(peer, Beamformer)), "")),
        Case(["diarkit features whole out --config mfcc.conf"], mfcc),
        Case(["diarkit run --mics mics --nj 1", "diarkit sad mono out", "diarkit embed mono out"]),
        Case(["diarkit separate mics one/m.rttm out --meeting m", "diarkit live <one/m.wav"]),
        Case(["diarkit report mono one/m.rttm -o out.html", "report.py mono one/m.rttm -o out.html --no-audio"]),
        Case(["train.py ubm mono out", "diarkit train fusion mono out --parts listener --steps 10"]),
        Case(["diarkit train sad mono out"], sizes=("large",)),  # a clip has too little silence
    ]


def build_table_cases() -> list[Case]:
    subset = "--utt-list half1/utt2spk kaldi out"
    jobs = "JOB=1:100 out/JOB true"
    return [
        Case(["diarkit score corpus hyp.rttm"], _get_md_eval_peer("-r corpus/rttm -s hyp.rttm -u corpus/uem")),
        Case(["diarkit score corpus hyp.rttm corpus/rttm"]),
        Case(["diarkit validate kaldi"], _get_kaldi_peer("utils/validate_data_dir.sh kaldi")),
        Case(["diarkit fix kaldi"], _get_kaldi_peer("utils/fix_data_dir.sh kaldi")),
        Case([f"diarkit subset {subset}"], _get_kaldi_peer(f"utils/subset_data_dir.sh {subset}")),
        Case(["diarkit split kaldi 2"], _get_kaldi_peer("utils/split_data.sh kaldi 2")),
        Case(["diarkit combine out half1 half2"], _get_kaldi_peer("utils/combine_data.sh out half1 half2")),
        Case([f"run_local.py {jobs}"], _get_kaldi_peer(f"utils/run.pl {jobs}"), ("small",)),
        Case(["diarkit report corpus hyp.rttm -o out.html --no-audio", "diarkit convert hyp.rttm --to csv"]),
    ]


def build_long_meeting_cases() -> list[Case]:
    return [
        Case(["diarkit score long.ref long.rttm"], _get_md_eval_peer("-r long.ref -s long.rttm")),
        Case(["diarkit report long.wav long.rttm --ref long.ref -o out.html --no-audio"]),
        Case(["diarkit convert long.rttm --to textgrid", "diarkit attribute long.rttm long.ctm --to vtt"]),
    ]


def _get_kaldi_peer(line: str) -> str:
    return line if "KALDI_ROOT" in os.environ else ""


def _get_md_eval_peer(arguments: str) -> str:
    return f"sctk md-eval {arguments}" if shutil.which("sctk") else ""
