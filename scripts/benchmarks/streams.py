"""The files that are measured, uncompressed, and the commands that read them."""

import gzip
import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from . import made_up
from .timing import Job

UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


@dataclass(frozen=True)
class Stream:
    name: str
    path: Path
    messages: int
    time_field: str | None
    window_seconds: int

    @staticmethod
    def write(name: str, path: Path, lines: Iterable[bytes], time_field: str | None, window_seconds: int) -> "Stream":
        messages = 0
        with path.open("wb", buffering=1 << 20) as file:
            for line in lines:
                file.write(line + b"\n")
                messages += 1
        if not messages:
            sys.exit(f"error: {name} has no messages; give JSON Lines")
        return Stream(name, path, messages, time_field, window_seconds)

    def lines(self) -> list[bytes]:
        return self.path.read_bytes().splitlines()

    @property
    def size(self) -> int:
        return self.path.stat().st_size

    def messages_in(self, size: int) -> int:
        """How many make `size` bytes or a little more, when the stream is repeated."""
        return -(-size * self.messages // (self.size - self.messages))

    def profile(self, binary: Path) -> Job:
        return Job([binary, "profile", self.path], self.all_read())

    def replay(self, binary: Path) -> Job:
        flags = ["--time-field", str(self.time_field), "--window", f"{self.window_seconds}s"]
        # It exits 1 if it finds drift.
        return Job([binary, "replay", self.path, *flags], self.all_read(), exit_codes=(0, 1))

    def all_read(self) -> str:
        return rf"(?<![\d,]){self.messages:,} messages?\b(?!.*undecodable)"


def seconds_of(window: str) -> int:
    found = re.fullmatch(r"([1-9]\d*)([smhd])", window)
    if not found:
        sys.exit(f"error: cannot read the window {window!r}; write one such as 30s, 5m, 1h or 1d")
    return int(found[1]) * UNIT_SECONDS[found[2]]


def leading_lines(path: Path, most_bytes: int) -> Iterator[bytes]:
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if line.strip():
                if not isinstance(json.loads(line), dict):
                    raise ValueError(f"line {number} is not an object")
                yield line.strip()
            if (most_bytes := most_bytes - len(line)) <= 0:
                return


def open_streams(
    files: Sequence[Path], time_field: str | None, window: str, scratch: Path, most_bytes: int
) -> Iterator[Stream]:
    """A `streams.json` stands for those of its files that have times, and gives them when one is named alone."""
    for index, given in enumerate(files):
        listing = given.with_name("streams.json")
        entries = json.loads(listing.read_text(encoding="utf-8")) if listing.exists() else []
        timed = {given.with_name(entry["file"]): entry for entry in entries if entry["time_field"]}
        for path in timed if given == listing and timed else [given]:
            entry, name = timed.get(path, {"time_field": time_field, "window": window}), path.name.split(".")[0]
            plain, lines = scratch / f"{name}-{index}.jsonl", leading_lines(path, most_bytes)
            try:
                yield Stream.write(name, plain, lines, entry["time_field"], seconds_of(entry["window"]))
            except (OSError, EOFError, ValueError) as error:
                sys.exit(f"error: cannot read {path}: {error}; give JSON Lines of objects, plain or gzipped")


def made_up_stream(scratch: Path, count: int) -> Stream:
    return Stream.write("made-up orders", scratch / "orders.jsonl", made_up.orders(count), "created_at", 300)
