"""Parse the manual's examples and check their output. docs/testing.md says which of them are run."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

CODE_BLOCK = re.compile(r"^(?:<!-- not run: ([^\n]+) -->\n+)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FILE_HEADER = re.compile(r"# ([\w/.-]+\.\w+)\n")

# Command pattern -> reason not to run it, or "" to run it. The first match applies.
SKIP_REASONS = {
    r"\b(pipx?|venv|uv|git|apt(-get)?) |-completion\b": "installs something",
    r"--cmd\b|KALDI_ROOT|steps/\w+\.sh": "needs a cluster or Kaldi",
    r"\bneural\b": "downloads a model",
    r"train fusion|benchmarks/run|check_faults|recipes/(bench|papers|models)/run": "takes minutes or hours",
    r"^((\.venv/bin/)?diarkit|(recipes/custom|paper)/run\.sh) ": "",
    r"run\.sh|local/": "needs a corpus; tests/recipes and tests/local run it on a miniature",
    r"": "is not a diarkit command",
}

RTTM_LINE = r"SPEAKER \S+ 1 \d+\.\d+ \d+\.\d+ <NA> <NA> \S+ <NA> <NA>\n"

# Example pattern -> pattern that its stdout must contain. Every match applies.
EXPECTED_OUTPUTS = {
    r"^\S*diarkit (run|live) (?!.*(-o|--out-dir) )": rf"\A({RTTM_LINE})+\Z",
    r"^diarkit score ": r"^OVERALL +\d+\.\d\d ",
    r"^diarkit attribute (?!.*-o )": r"(?is)\A(?=.*spk01)(?=.*hello)",
    r"^\S+/run\.sh .*--systems ": r"\b(icsi|ward)\b.* \d+\.\d+ ",
    r"\bprint\(": r"\S",
    r"print\(diarkit\.to_rttm\(": rf"\A({RTTM_LINE})+$",
    r"print\(diarkit\.score\(": r"^\d+\.\d+$",
    r"print\(diarkit\.to_transcript\(": r"^\d\d:\d\d:\d\d,\d{3} --> .*\nspk01: Hello\.$",
    r"print\(turn\)": r"Turn\(start=\d+\.\d+, end=\d+\.\d+, speaker='spk01'",
    r'print\(segment\["speaker"\]': r"^spk01 1\.0 +Hello\.$",
}


class Example(NamedTuple):
    kind: str  # sh, python, diff or file
    text: str  # one command, or a whole block of the other kinds
    skip_reason: str = ""


def parse_examples(page):
    """Yield each shell command, and each other code block, of the Markdown file `page`."""
    for skip_reason, language, text in CODE_BLOCK.findall(page.read_text()):
        if language and FILE_HEADER.match(text):
            yield Example("file", text, skip_reason)
        elif language in ("python", "diff"):
            yield Example(language, text, skip_reason)
        elif language == "sh":
            lines = (line.strip() for line in text.replace("\\\n", " ").splitlines())
            for line in (line for line in lines if line and not line.startswith("#")):
                yield Example("sh", line, skip_reason or get_skip_reason(line))


def get_skip_reason(line):
    command = " ".join(shlex.split(line, comments=True))
    return next(reason for pattern, reason in SKIP_REASONS.items() if re.search(pattern, command))


def check_output(text, stdout):
    """Assert that `stdout` matches every pattern in EXPECTED_OUTPUTS that applies to the example `text`."""
    for example_pattern, output_pattern in EXPECTED_OUTPUTS.items():
        if re.search(example_pattern, text):
            assert re.search(output_pattern, stdout, re.MULTILINE), f"{text}\nexpected {output_pattern}; got {stdout!r}"


def write_file(text):
    """Write the code block `text` to the path in its first line, and return that path."""
    path = Path(FILE_HEADER.match(text)[1])
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def apply_diff(text):
    """Apply `text`: a `--- FILE` header, then one hunk with no line numbers."""
    header, *lines = text.splitlines(keepends=True)
    path = Path(header.split()[1])
    before, after = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
    assert path.read_text().count(before) == 1
    path.write_text(path.read_text().replace(before, after))


def split_commands(line):
    """Yield [program, *arguments] for each command in the shell line `line`."""
    words = shlex.shlex(line, posix=True, punctuation_chars=True)
    words.whitespace_split = True
    command = []
    for word in [*words, ";"]:
        if word in ("&&", "||", "|", ";"):
            if command:
                yield command
            command = []
        elif command or not re.match(r"\w+=", word):
            command.append(word)
