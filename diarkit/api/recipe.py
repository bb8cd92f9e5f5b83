"""Copying of a recipe from the package into a self-contained directory."""

import os
import re
import shlex
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import quote

from diarkit.errors import InputError, OutputError
from diarkit.version import VERSION

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel's copy of the checkout (see setup.py), or else the checkout itself.
KIT = PACKAGE / "kit" if (PACKAGE / "kit").is_dir() else PACKAGE.parent
RECIPE_PATTERNS = "run.sh", "cmd.sh", "README.md", "conf/**/*", "scripts/**/*"
SHARED_PATTERNS = "path.sh", "local/**/*", "steps/**/*", "utils/**/*"
# By recipe: the extra that it needs with its default options, and a module that the extra installs.
EXTRAS = {"bench": ("neural", "onnxruntime"), "demo": ("demo", "espeakng_loader"), "models": ("train", "torch")}
LINK_TARGET = re.compile(r"(?<=\]\()(?!\w+:)[^)#]+")  # the file that a Markdown link names


def list_recipes() -> dict[str, str]:
    """Return each recipe's description by name, from the comment on the second line of its run.sh."""
    scripts = sorted(KIT.glob("recipes/*/run.sh"))
    return {path.parent.name: path.read_text("utf-8").split("\n")[1].lstrip("# ") for path in scripts}


def find_missing_extra(name: str) -> str | None:
    """Return the extra that the recipe `name` needs, if it is not installed."""
    if name not in EXTRAS:
        return None
    extra, module = EXTRAS[name]
    return None if find_spec(module) else extra


def copy_recipe(name: str, directory: Path) -> None:
    """Copy the recipe `name` into a new or empty `directory`. run.sh is moved in last, as a completion marker."""
    if name not in list_recipes():
        raise InputError(f"there is no recipe {name!r}; choose from: {' '.join(list_recipes())}")
    if os.pathsep in str(directory.absolute()):
        raise OutputError(
            f"{directory.absolute()} has a {os.pathsep!r} in it, so it cannot go on PATH; choose another name"
        )
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise OutputError(f"{directory} is not an empty folder, so it is left alone; choose another name")
    files = _read_recipe_files(name) | _make_wrappers()
    try:
        directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=directory) as staging_directory:
            for path, content in files.items():
                _write_file(staging_directory / path, content)
            for path in sorted(Path(staging_directory).iterdir(), key=lambda path: path.name == "run.sh"):
                path.rename(directory / path.name)
    except OSError as error:
        raise OutputError(f"cannot write {directory}: {error.strerror}") from None


def _read_recipe_files(name: str) -> dict[Path, bytes]:
    destinations = {
        path: path.relative_to(root)
        for root, patterns in [(KIT / "recipes" / name, RECIPE_PATTERNS), (KIT, SHARED_PATTERNS)]
        for pattern in patterns
        for path in root.glob(pattern)
        if path.is_file() and "__pycache__" not in path.relative_to(root).parts
    }
    return {
        destination: _rewrite_readme(path, name, destinations).encode() if path.suffix == ".md" else path.read_bytes()
        for path, destination in destinations.items()
    }


def _rewrite_readme(path: Path, name: str, destinations: dict[Path, Path]) -> str:
    """Rewrite a README for the copy: a link points to the copied file if there is one, or else to the installed one."""

    def rewrite_link(link: re.Match[str]) -> str:
        target = Path(os.path.normpath(path.parent / link[0]))
        return quote(
            os.path.relpath(destinations[target], destinations[path].parent)
            if target in destinations
            else bytes(target)
        )

    text = re.sub(rf"(?<![\w/])recipes/{re.escape(name)}/", "./", path.read_text("utf-8"))
    title, _, body = LINK_TARGET.sub(rewrite_link, text).partition("\n")
    note = (
        f"> Laid out by `diarkit recipe {name}`, version {VERSION}. Run its commands in the folder of `run.sh`, after\n"
    )
    note += "> `. ./path.sh`. Any other recipe that it names needs laying out too."
    return f"{title}\n\n{note}\n{body}"


def _make_wrappers() -> dict[Path, bytes]:
    """Return the wrappers that path.sh puts on PATH. A symlink to Python would lose its virtual environment."""
    return {
        Path("bin/python3"): os.fsencode(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n'),
        Path("bin/diarkit"): b"#!/usr/bin/env python3\nfrom diarkit.cli import main\n\nmain()\n",
    }


def _write_file(path: Path, content: bytes) -> None:
    """Write a file, executable if it has a shebang, since installers and archives may not preserve modes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o777 if content.startswith(b"#!") else 0o666)
    path.write_bytes(content)
