import re

from signals import synthesize_meeting, write_audio_file

import diarkit
from diarkit.datadir.prepare import prepare_data_dir

PEERS = 'beamformer first set -- {mics}; cp "$1" {out}\ndiarizer mute true {wavs} {out}\n'


def test_speed_times_commands_and_their_peers(run_benchmark, tmp_path):
    samples, turns = synthesize_meeting(2)
    for index, channel in enumerate(samples):
        write_audio_file(tmp_path / f"m/d{index}.wav", channel)
    (tmp_path / "m.rttm").write_text(diarkit.to_rttm(turns, "m"))
    (tmp_path / "peers").write_text(PEERS)
    prepare_data_dir(tmp_path / "m", tmp_path / "data", "mics")
    sizes = "--minutes", 1, "--hours", 2, "--long-hours", 0.01
    only = "^diarkit (beamform|combine|attribute|diarize)"
    process = run_benchmark("speed", tmp_path / "data", "--peers", tmp_path / "peers", "--only", only, *sizes, status=1)

    rows = [
        [cell.strip() for cell in line.split("|")[1:-1]] for line in re.findall(r"^\| [`*].*", process.stdout, re.M)
    ]
    cells = {label.strip("`").split(" out")[0]: figures for label, *figures in rows}
    for command in "diarkit beamform array", "diarkit combine", "diarkit attribute long.rttm long.ctm --to vtt":
        assert all(float(cell) > 0 for cell in cells[command][:3] + cells[command][4:7])
    # `cp` is much faster than diarkit, and its peak memory must not include its parent's.
    assert float(cells["diarkit beamform array"][3]) > 1
    assert float(cells["*Peer:* first"][2]) < 20 < float(cells["diarkit beamform array"][2])
    assert cells["*Peer:* mute"][0] == "failed" and "did not write" in process.stderr
