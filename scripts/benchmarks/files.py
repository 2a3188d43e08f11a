"""`profile` and `replay` of large files: against DuckDB, and against an older build."""

import sys
import time
from collections.abc import Iterator
from contextlib import suppress

import duckdb

from .bench import MEGABYTE, Bench
from .lengthen import as_busy_topic, at_own_pace
from .streams import Stream
from .table import Ratio, Table
from .timing import best_of

UNTIMED = "a file is replayed only with --time-field."


def large_files(bench: Bench) -> Iterator[Stream]:
    sizes, path = bench.sizes, bench.scratch / "large.jsonl"
    for stream in bench.streams:
        yield as_busy_topic(stream, path, stream.messages_in(sizes.large_file_bytes), sizes.busy_window_messages)


def summarize(stream: Stream) -> float:
    """The CPU seconds of DuckDB's plain SUMMARIZE, on one thread."""
    # DuckDB infers types from the start of a file. Where that misleads it, a user would have it read everything first.
    for options in ("", ", sample_size = -1"):
        settings: dict[str, str | bool | int | float | list[str]] = {
            "threads": 1,
            "autoinstall_known_extensions": False,
        }
        with duckdb.connect(config=settings) as connection, suppress(duckdb.InvalidInputException):
            started = time.process_time()
            rows = connection.execute(f"SUMMARIZE FROM read_ndjson('{stream.path}'{options})").fetchall()
            seconds = time.process_time() - started
            if rows[0][[column[0] for column in connection.description].index("count")] == stream.messages:
                return seconds
    sys.exit(f"error: DuckDB did not count the {stream.messages} messages of {stream.name}")


def against_duckdb(bench: Bench) -> Iterator[Table]:
    speed = Ratio("Speed against DuckDB", at_least=5)
    table = Table("CPU time of `profile FILE`", ["Stream", "MB", "topicdrift, s", "DuckDB's SUMMARIZE, s", speed])
    for large in large_files(bench):
        job = large.profile(bench.programs.topicdrift)
        rounds = [(job.measure().cpu_seconds, summarize(large)) for _ in range(bench.sizes.rounds)]
        ours, theirs = map(min, zip(*rounds, strict=True))
        table.add(large.name, large.size / MEGABYTE, ours, theirs, theirs / ours)
    yield table


def against_older(bench: Bench) -> Iterator[Table]:
    speed = Ratio("Speed against the older", at_least=2.5)
    columns = ["Stream", "MB", "Older, s", "topicdrift, s", "Older, MiB", "topicdrift, MiB"]
    table = Table("CPU time of `replay`, in the stream's own windows", [*columns, speed])
    if not bench.programs.older:
        table.note = "it needs --older BINARY."
        yield table
        return
    for stream in bench.streams:
        if not stream.time_field:
            table.note = UNTIMED
            continue
        paced = at_own_pace(stream, bench.scratch / "large.jsonl", stream.messages_in(bench.sizes.small_windows_bytes))
        older, ours = best_of(bench.sizes.rounds, *map(paced.replay, (bench.programs.older, bench.programs.topicdrift)))
        figures = older.cpu_seconds, ours.cpu_seconds, older.peak_mib, ours.peak_mib
        table.add(stream.name, paced.size / MEGABYTE, *figures, older.cpu_seconds / ours.cpu_seconds)
    yield table
