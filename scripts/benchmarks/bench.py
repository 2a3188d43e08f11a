"""What every part is given: its inputs, their sizes, and programs that are built when first needed."""

import json
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..harness import ROOT
from .streams import Stream
from .timing import output_of

MEGABYTE = 1_000_000


@dataclass(frozen=True)
class Sizes:
    rounds: int
    decoding_rounds: int
    broker_rounds: int
    orders: int
    most_file_bytes: int
    decoding_windows: int
    large_file_bytes: int
    # Judging many small windows is slow, so fewer bytes take as long.
    small_windows_bytes: int
    busy_window_messages: int
    broker_bytes: int


FULL = Sizes(
    rounds=3,
    decoding_rounds=5,
    broker_rounds=2,
    orders=100_000,
    # A given file is held in memory.
    most_file_bytes=256 * MEGABYTE,
    decoding_windows=4,
    large_file_bytes=200 * MEGABYTE,
    small_windows_bytes=50 * MEGABYTE,
    busy_window_messages=60_000,
    broker_bytes=1_000 * MEGABYTE,
)
SHORT = Sizes(
    rounds=1,
    decoding_rounds=1,
    broker_rounds=1,
    orders=5_000,
    most_file_bytes=2 * MEGABYTE,
    decoding_windows=1,
    large_file_bytes=20 * MEGABYTE,
    small_windows_bytes=4 * MEGABYTE,
    busy_window_messages=6_000,
    broker_bytes=40 * MEGABYTE,
)


@dataclass
class Programs:
    given_binary: Path | None
    older: Path | None
    is_unoptimised: bool

    @property
    def topicdrift(self) -> Path:
        return self.given_binary or self.built["topicdrift"]

    @cached_property
    def built(self) -> dict[str, Path]:
        """One command with one set of features, so that the library is compiled once."""
        targets = ["--bin", "topicdrift", "--bench", "profiling"]
        flags = [
            "--locked",
            "--message-format=json-render-diagnostics",
            *([] if self.is_unoptimised else ["--release"]),
        ]
        lines = output_of([os.environ.get("CARGO", "cargo"), "build", *targets, *flags], folder=ROOT).splitlines()
        artifacts = (artifact for artifact in map(json.loads, lines) if artifact.get("executable"))
        return {artifact["target"]["name"]: Path(artifact["executable"]) for artifact in artifacts}


@dataclass
class Bench:
    streams: list[Stream]
    sizes: Sizes
    scratch: Path
    programs: Programs
    compression: str
