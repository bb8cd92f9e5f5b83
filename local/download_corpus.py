#!/usr/bin/env python3
"""Download a freely available corpus, by passing lists of URLs to `wget -c`."""

import shutil
import subprocess
import zipfile
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

import prepare_ami
import prepare_icsi
import prepare_voxconverse
from console import print_message
from corpora.decoders import require_programs
from corpora.files import Tree, make_annotations_error
from corpora.inventory import AnnotationsOption, ConditionsOption, MoreSetsOption, PartRequest, SetsOption
from typer import Argument, Option

from diarkit.cli import script
from diarkit.errors import DiarkitError
from diarkit.formats.text import write_lines

EDINBURGH_SITE = "groups.inf.ed.ac.uk/ami"
OXFORD_SITE = "www.robots.ox.ac.uk/~vgg/data/voxconverse/data"
AMI_SETUP_URL = "github.com/BUTSpeechFIT/AMI-diarization-setup/archive/2509d8933721023fab4def2618aabd5c28eb82e9.zip"
VOXCONVERSE_RTTMS_URL = "github.com/joonson/voxconverse/archive/24bf60be297701cd7e4ef18550c6d390c1b87365.zip"  # v0.3
ICSI_TRANSCRIPTS_URL = f"{EDINBURGH_SITE}/ICSICorpusAnnotations/ICSI_original_transcripts.zip"


@dataclass(frozen=True)
class Downloader:
    corpus: Path
    annotations: Path | None
    mirror: str

    def fetch_files(self, name: str, site: str, filenames: Iterable[str], output_directory: Path) -> None:
        """Download each `site/filename` to `output_directory/filename`, listing the URLs in `downloads/<name>.urls`.

        wget skips complete files and resumes partial ones.
        """
        base_url = f"{self.mirror.rstrip('/')}/{site}" if self.mirror else f"https://{site}"
        urls = [f"{base_url}/{filename}" for filename in dict.fromkeys(filenames)]
        if not urls:
            return
        list_path = self.corpus / "downloads" / f"{name}.urls"
        list_path.parent.mkdir(parents=True, exist_ok=True)
        write_lines(list_path, urls)
        print_message(f"downloading the {len(urls)} files of {list_path}")
        layout_options = ["-x", "-nH", f"--cut-dirs={urlsplit(base_url).path.count('/')}", "-P", str(output_directory)]
        status = subprocess.run(["wget", "-c", "-nv", *layout_options, "-i", str(list_path)], stdout=2).returncode
        if status:
            raise DiarkitError(f"wget ended with status {status} on {list_path}; the same command fetches the rest")

    def fetch_archive(self, name: str, url: str) -> None:
        """Download a zip file and extract it atomically to the directory `name`, unless that exists."""
        target = self.corpus / name
        if target.exists():
            return
        site, _, filename = url.rpartition("/")
        archive_path = self.corpus / "downloads" / filename
        staging_directory = self.corpus / f".{name}.part"
        self.fetch_files(name, site, [filename], archive_path.parent)
        shutil.rmtree(staging_directory, ignore_errors=True)
        try:
            with zipfile.ZipFile(archive_path) as archive:
                archive.extractall(
                    staging_directory, [entry for entry in archive.namelist() if "__MACOSX" not in entry]
                )
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise DiarkitError(f"{archive_path} is damaged ({error}); remove it, and download again") from None
        staging_directory.rename(target)

    def fetch_annotations(self, url: str, has_annotations: Callable[[Tree], object]) -> Tree:
        """Return the tree of the annotations, which are downloaded unless the user has them."""
        self.corpus.mkdir(parents=True, exist_ok=True)
        if not self.annotations and not has_annotations(Tree(self.corpus)):
            self.fetch_archive("annotations", url)
        tree = Tree(self.annotations or self.corpus)
        if not has_annotations(tree):
            raise make_annotations_error(tree, "the corpus's annotations are not here")
        return tree

    def select_files(
        self, filenames: Iterable[str], output_directory: Path, find_file: Callable[[Tree, str], Path | None]
    ) -> list[str]:
        """Return the `filenames` that have no copy elsewhere in the corpus. A file at its target may be partial."""
        tree = Tree(self.corpus)
        copies = {filename: find_file(tree, filename) for filename in filenames}
        return [filename for filename, copy in copies.items() if copy in (None, output_directory / filename)]


def download_ami(downloader: Downloader, request: PartRequest) -> None:
    parts = request.list_parts(prepare_ami.SETS, prepare_ami.MICS)
    setup = prepare_ami.find_setup(downloader.fetch_annotations(AMI_SETUP_URL, prepare_ami.find_setup))
    filenames = [
        f"{meeting_id}/audio/{name}"
        for part in parts
        for meeting_id in (prepare_ami.read_meeting_ids(setup, part.set) if setup else ())
        for name in prepare_ami.list_audio_filenames(meeting_id, part.condition)
    ]
    selected = downloader.select_files(filenames, downloader.corpus, lambda tree, name: tree.find(Path(name).name))
    downloader.fetch_files("audio", f"{EDINBURGH_SITE}/AMICorpusMirror/amicorpus", selected, downloader.corpus)


def download_icsi(downloader: Downloader, request: PartRequest) -> None:
    parts = request.list_parts(prepare_icsi.SETS, prepare_icsi.CONDITIONS)
    if any(part.condition != "MIX" for part in parts):
        require_programs(["sph2pipe"])
    labels = downloader.fetch_annotations(ICSI_TRANSCRIPTS_URL, prepare_icsi.find_all_transcripts)
    mrt_paths = prepare_icsi.find_all_transcripts(labels)
    filenames = [
        name
        for part in parts
        for meeting_id in prepare_icsi.read_meeting_ids(part.set)
        for name in prepare_icsi.list_audio_filenames(meeting_id, part.condition, mrt_paths.get(meeting_id))
    ]
    for kind, suffix in ("SPH", ".sph"), ("NXT", ".wav"):
        output_directory = downloader.corpus / kind
        matching = (name for name in filenames if name.endswith(suffix))
        selected = downloader.select_files(matching, output_directory, prepare_icsi.find_audio)
        downloader.fetch_files(kind, f"{EDINBURGH_SITE}/ICSIsignals/{kind}", selected, output_directory)


def download_voxconverse(downloader: Downloader, request: PartRequest) -> None:
    parts = request.list_parts(prepare_voxconverse.SETS, prepare_voxconverse.CONDITIONS)
    labels = downloader.fetch_annotations(
        VOXCONVERSE_RTTMS_URL, lambda tree: any(prepare_voxconverse.find_references(tree).values())
    )
    rttm_paths = prepare_voxconverse.find_references(labels)
    audio = Tree(downloader.corpus)
    for part in parts:
        if not all(audio.find(f"{meeting_id}.wav") for meeting_id in rttm_paths[part.set]):
            downloader.fetch_archive(f"{part.set}_wav", f"{OXFORD_SITE}/voxconverse_{part.set}_wav.zip")


def main(
    name: Annotated[Literal["ami", "icsi", "voxconverse"], Argument(help="The corpus.")],
    corpus: Annotated[Path, Argument(help="Output directory.")],
    annotations: AnnotationsOption = None,
    sets: SetsOption = "",
    more_sets: MoreSetsOption = "",
    conditions: ConditionsOption = "",
    mirror: Annotated[str, Option(help="Fetch MIRROR/host/path instead of https://host/path.")] = "",
) -> None:
    """Fetch the annotations, and the audio of the chosen sets and conditions. A rerun fetches only what is missing."""
    require_programs(["wget"])
    download = {"ami": download_ami, "icsi": download_icsi, "voxconverse": download_voxconverse}[name]
    download(Downloader(corpus, annotations, mirror), PartRequest(sets, conditions, more_sets))


if __name__ == "__main__":
    script(main)
