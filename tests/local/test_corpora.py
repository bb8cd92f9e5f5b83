"""Preparation and downloads. The real annotations are read where AMI_SETUP and VOXCONVERSE name their checkouts."""

import os
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from outside import needs_executables
from recipes.miniatures import (
    check_with_kaldi,
    get_placeholder_wav,
    make_reference_lines,
    write_ami_audio,
    write_ami_setup,
    write_fake_sph2pipe,
    write_miniature_audio,
    write_mrt,
    write_text_lines,
)

from diarkit import DataDir


def get_checkout_or_skip(variable, repository):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} names no checkout of {repository}")
    return Path(os.environ[variable]).absolute()


def create_symlink(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


def read_sorted_lines(paths):
    return sorted(line.strip() for path in paths for line in path.read_text().splitlines())


def test_prepare_ami_reads_all_real_annotations(run_script, tmp_path):
    setup = get_checkout_or_skip("AMI_SETUP", "BUTSpeechFIT/AMI-diarization-setup")
    for key in read_sorted_lines(setup.glob("lists/*.meetings.txt")):
        arrays = [] if key in ("IS1003b", "IS1007d") else [f"Array1-0{number}" for number in range(1, 9)]
        for mic in "Mix-Headset", *arrays:
            create_symlink(tmp_path / f"ami/{key}/audio/{key}.{mic}.wav", get_placeholder_wav(tmp_path))
    data = tmp_path / "data"
    run_script("prepare_ami.py", tmp_path / "ami", data, "--annotations", setup, "--more-sets", "train")
    for name, mix_count, distant_count in ("dev", 18, 18), ("test", 16, 16), ("train", 136, 134):
        counts = [len(read_sorted_lines([data / f"{name}_{condition}/wav.scp"])) for condition in ("MIX", "SDM", "MDM")]
        assert counts == [mix_count, distant_count, 8 * distant_count]
        assert read_sorted_lines([data / f"{name}_MIX/rttm"]) == read_sorted_lines(
            setup.glob(f"only_words/rttms/{name}/*.rttm")
        )
        assert len(read_sorted_lines([data / f"{name}_MIX/uem"])) == mix_count
    check_with_kaldi(*data.glob("*_*"))


def test_prepare_voxconverse_reads_all_real_annotations(run_script, tmp_path):
    labels = get_checkout_or_skip("VOXCONVERSE", "joonson/voxconverse")
    for path in labels.glob("*/*.rttm"):
        create_symlink(tmp_path / f"vox/{path.parent.name}/{path.stem}.wav", get_placeholder_wav(tmp_path))
    data = tmp_path / "data"
    run_script("prepare_voxconverse.py", tmp_path / "vox", data, "--annotations", labels)
    for name, count in ("dev", 216), ("test", 232):
        assert len(DataDir(data / f"{name}_mono").meetings) == count
        assert read_sorted_lines([data / f"{name}_mono/rttm"]) == read_sorted_lines(labels.glob(f"{name}/*.rttm"))
    check_with_kaldi(*data.glob("*_*"))


def test_prepare_reports_missing_audio_and_preserves_user_files(run_script, tmp_path):
    corpus = tmp_path / "ami"
    data = tmp_path / "data"
    write_ami_setup(corpus / "setup", {"dev": ["IB4001", "IB4002"], "test": ["ES2004a"]})
    write_ami_audio(corpus, "IB4001")
    (corpus / "IB4001/audio/IB4001.Array1-03.wav").unlink()
    prepare = partial(run_script, "prepare_ami.py", corpus, data, "--conditions", "mdm")
    assert "dev_MDM: IB4001.Array1-03.wav, IB4002.Array1-01.wav" in prepare(status=1).stderr
    assert "holds no audio of test" in prepare("--sets", "dev test", "--allow-missing", status=1).stderr
    assert not data.exists()

    prepare("--allow-missing")
    notes = read_sorted_lines([data / "dev_MDM/meeting2note"])
    assert notes == ["IB4001 only 7 of 8 microphones", "IB4002 left out: found no audio"]
    user_files = [
        write_text_lines(data / "dev_MDM/reco2num_spk", "IB4001 4"),
        write_text_lines(data / "mine/wav.scp", "a a.wav"),
    ]
    write_text_lines(data / "dev_MDM/uem", "IB4001 1 2 3")
    assert "uem was not written by diarkit, or was edited" in prepare("--allow-missing").stderr
    assert read_sorted_lines([*user_files, *data.glob("dev_MDM/.backup/*/uem")]) == [
        "IB4001 1 2 3",
        "IB4001 4",
        "a a.wav",
    ]


def test_prepare_nist_rt_accepts_custom_lists(run_script, tmp_path):
    corpus = tmp_path / "rt"
    data = tmp_path / "data"
    keys = ["TNO_20041103-1130", "VT_20050623-1400"]
    for key in keys:
        write_text_lines(corpus / f"{key}.rttm", *make_reference_lines(f"{key}_d01_NONE"))
        write_text_lines(corpus / f"{key}.uem", f"{key} 1 1 7")
        for mic in "d01", "d02":
            write_miniature_audio(corpus / key / f"{key}_{mic}_NONE.sph")
    prepare = partial(run_script, "prepare_nist_rt.py", corpus, data)
    stderr = prepare("--allow-missing").stderr
    assert "TNO_20041103-1130: left out: NIST withdrew it" in stderr and "perhaps not NIST's" in stderr

    meeting_options = "--meetings", write_text_lines(tmp_path / "list", keys[0], f"{keys[1]} own coffee")
    sdm_options = "--sdm-list", write_text_lines(tmp_path / "sdm", f"{keys[0]} d02", f"{keys[1]}_d02_NONE.sph")
    other = write_text_lines(corpus / "aligned/all.rttm", *(make_reference_lines(key)[0] for key in keys))
    assert "disagree" in prepare(*meeting_options, status=1).stderr
    prepare(*meeting_options, *sdm_options, "--annotations", other.parent)
    meetings = DataDir(data / "own_SDM").meetings.values()
    assert [
        (meeting.subdomain, meeting.mics[meeting.id][-12:], len(meeting.reference.turns), meeting.uem)
        for meeting in meetings
    ] == [(subdomain, "d02_NONE.sph", 1, [(1, 7)]) for subdomain in ("conference", "coffee")]


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """Yield a directory, the loopback URL that serves it, and the list of requested paths."""
    requested_paths = []

    class LoggingHandler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requested_paths.append(self.path)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(LoggingHandler, directory=tmp_path / "site")) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield tmp_path / "site", f"http://127.0.0.1:{server.server_port}", requested_paths
        server.shutdown()


def zip_directory(directory, archive):
    shutil.make_archive(str(archive), "zip", directory.parent, directory.name)


@needs_executables("wget")
def test_ami_is_downloaded_and_resumed(run_script, mirror, tmp_path):
    root, url, requested_paths = mirror
    setup = write_ami_setup(tmp_path / "AMI-diarization-setup", {"dev": ["IB4001", "IB4002"], "test": ["ES2004a"]})
    zip_directory(
        setup, root / "github.com/BUTSpeechFIT/AMI-diarization-setup/archive/2509d8933721023fab4def2618aabd5c28eb82e9"
    )
    served = root / "groups.inf.ed.ac.uk/ami/AMICorpusMirror/amicorpus"
    write_ami_audio(served, "IB4001")
    corpus = tmp_path / "my ami"
    selection = ("--sets", "dev", "--conditions", "SDM")
    download = partial(run_script, "download_corpus.py", "ami", corpus, *selection, "--mirror", url)
    assert "the same command fetches the rest" in download(status=1).stderr

    write_ami_audio(served, "IB4002")
    truncated = "IB4001/audio/IB4001.Array1-01.wav"
    os.truncate(corpus / (truncated), 1000)
    download()
    assert (corpus / truncated).read_bytes() == (served / truncated).read_bytes()
    assert len(list(corpus.rglob("*.wav"))) == 2 and sum(path.endswith(".zip") for path in requested_paths) == 1
    run_script("prepare_ami.py", corpus, tmp_path / "data", *selection)


@needs_executables("wget")
def test_icsi_and_voxconverse_are_downloaded(run_script, mirror, tmp_path, monkeypatch):
    root, url, _ = mirror
    monkeypatch.setenv("PATH", f"{write_fake_sph2pipe(tmp_path / 'bin')}{os.pathsep}{os.environ['PATH']}")
    edinburgh = root / "groups.inf.ed.ac.uk/ami"
    for key, channel in ("Bmr021", "6"), ("Bns001", "A"):
        write_mrt(tmp_path / f"transcripts/{key}.mrt", key, channel)
        write_miniature_audio(edinburgh / f"ICSIsignals/SPH/{key}/chan{channel}.sph")
        write_miniature_audio(edinburgh / f"ICSIsignals/NXT/{key}.interaction.wav")
    zip_directory(tmp_path / "transcripts", edinburgh / "ICSICorpusAnnotations/ICSI_original_transcripts")
    labels = write_text_lines(tmp_path / "labels/dev/abjxc.rttm", *make_reference_lines("abjxc")).parents[1]
    zip_directory(labels, root / "github.com/joonson/voxconverse/archive/24bf60be297701cd7e4ef18550c6d390c1b87365")
    oxford = root / "www.robots.ox.ac.uk/~vgg/data/voxconverse/data"
    zip_directory(write_miniature_audio(tmp_path / "audio/abjxc.wav").parent, oxford / "voxconverse_dev_wav")
    for name, expected in ("icsi", ["dev_MDM", "dev_MIX", "dev_SDM"]), ("voxconverse", ["dev_mono"]):
        run_script("download_corpus.py", name, tmp_path / name, "--sets", "dev", "--mirror", url)
        run_script(f"prepare_{name}.py", tmp_path / name, tmp_path / "data")
        assert read_sorted_lines([tmp_path / "data/datadirs"]) == expected


@pytest.fixture
def lhotse_icsi(tmp_path):
    """The output of lhotse's `download_icsi` with `ihm-mix` and `sdm`. It unpacks no MRT file but the preambles."""
    for key in "Bmr021", "Bns001":
        write_mrt(tmp_path / f"source/transcripts/{key}.mrt", key)
        write_miniature_audio(tmp_path / f"icsi/speech/{key}/Mix-Headset.wav")
        write_miniature_audio(tmp_path / f"icsi/speech/{key}/chan6.sph")
    write_text_lines(tmp_path / "icsi/transcripts/transcripts/preambles.mrt", "<Meetings/>")
    zip_directory(tmp_path / "source/transcripts", tmp_path / "icsi/ICSI_original_transcripts")
    return tmp_path / "icsi"


def test_prepare_icsi_reads_the_lhotse_layout(run_script, lhotse_icsi, tmp_path):
    before = sorted(lhotse_icsi.rglob("*"))
    data = tmp_path / "data"
    run_script("prepare_icsi.py", lhotse_icsi, data)
    assert read_sorted_lines([data / "datadirs"]) == ["dev_MIX", "dev_SDM"] and sorted(lhotse_icsi.rglob("*")) == before
    for key, meeting in DataDir(data / "dev_MIX").meetings.items():
        assert meeting.mics == {key: f"{lhotse_icsi}/speech/{key}/Mix-Headset.wav"}
        assert meeting.reference.turns == [(1, 3, "fe001"), (4.5, 6.5, "me002")]
    assert (
        "Bmr021/chan7.sph" in run_script("prepare_icsi.py", lhotse_icsi, data, "--conditions", "MDM", status=1).stderr
    )

    archive = lhotse_icsi / "ICSI_original_transcripts.zip"
    archive.write_bytes(archive.read_bytes()[:500])
    assert "zip is damaged" in run_script("prepare_icsi.py", lhotse_icsi, data, status=1).stderr


@needs_executables("wget")
def test_download_skips_files_from_lhotse(run_script, lhotse_icsi, mirror):
    run_script("download_corpus.py", "icsi", lhotse_icsi, "--sets", "dev", "--conditions", "MIX", "--mirror", mirror[1])
    assert not (lhotse_icsi / "downloads").exists()
