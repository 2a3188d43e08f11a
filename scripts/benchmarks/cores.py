"""`profile` and `replay` of a large file on two cores, against one."""

import os
from collections.abc import Iterator

from .bench import MEGABYTE, Bench
from .lengthen import as_busy_topic, at_own_pace
from .streams import Stream
from .table import Ratio, Table
from .timing import Job, best_of

COLUMNS: list[str | Ratio] = [
    "Stream",
    "MB",
    "One core, MB/s",
    "Two cores, MB/s",
    Ratio("Speed against one core", at_least=1.7),
]


def compare(bench: Bench) -> Iterator[Table]:
    sizes, binary, path = bench.sizes, bench.programs.topicdrift, bench.scratch / "large.jsonl"
    cores = sorted(os.sched_getaffinity(0))[:2]
    profile = Table("`profile` on two cores", COLUMNS)
    busy = Table(f"`replay` on two cores, in windows of {sizes.busy_window_messages:,} messages", COLUMNS)
    small = Table("`replay` on two cores, in the stream's own windows", COLUMNS)

    def add(table: Table, stream: Stream, job: Job) -> None:
        one, two = best_of(sizes.rounds, job.on_cores(cores[:1]), job.on_cores(cores))
        megabytes = stream.size / MEGABYTE
        table.add(stream.name, megabytes, megabytes / one.seconds, megabytes / two.seconds, one.seconds / two.seconds)

    if len(cores) < 2:
        profile.note = "this machine has one core."
        yield profile
        return
    for stream in bench.streams:
        large = as_busy_topic(stream, path, stream.messages_in(sizes.large_file_bytes), sizes.busy_window_messages)
        add(profile, large, large.profile(binary))
        if not stream.time_field:
            busy.note = small.note = "a file is replayed only with --time-field."
            continue
        add(busy, large, large.replay(binary))
        paced = at_own_pace(stream, path, stream.messages_in(sizes.small_windows_bytes))
        add(small, paced, paced.replay(binary))
    yield from (profile, busy, small)
