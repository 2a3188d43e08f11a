"""Ten times the messages or the fields, against the usual size."""

import json
import sys
from collections.abc import Iterator

from . import made_up
from .bench import Bench
from .lengthen import at_own_pace
from .streams import Stream
from .table import Ratio, Table
from .timing import Usage, best_of, output_of

# The allocator's peak wanders by some MiB from run to run.
FLAT = 1.25
USUAL_FIELDS = (20, 200)
BYTES_PER_FIELD = 22
# Enough that half of them are judged against a baseline.
WIDE_WINDOWS = 40


def table(title: str, subject: str, memory_goal: float | None = None) -> Table:
    time, memory = Ratio("Time", at_most=11), Ratio("Peak memory", at_most=memory_goal)
    return Table(
        title, [subject, "Usual, s", "Tenfold, s", "Usual, MiB", "Tenfold, MiB", time, Ratio("CPU time"), memory]
    )


def figures(usual: Usage, tenfold: Usage) -> list[float]:
    ratios = tenfold.seconds / usual.seconds, tenfold.cpu_seconds / usual.cpu_seconds, tenfold.peak_mib / usual.peak_mib
    return [usual.seconds, tenfold.seconds, usual.peak_mib, tenfold.peak_mib, *ratios]


def messages(bench: Bench) -> Iterator[Table]:
    binary, path = bench.programs.topicdrift, bench.scratch / "large.jsonl"
    profile, replay = (table(f"`{name}` of ten times the messages", "Stream", FLAT) for name in ("profile", "replay"))
    for usual in bench.streams:
        if usual.time_field:
            tenfold = at_own_pace(usual, path, 10 * usual.messages)
            replay.add(usual.name, *figures(*best_of(1, usual.replay(binary), tenfold.replay(binary))))
        else:
            tenfold = Stream.write(usual.name, path, usual.lines() * 10, None, usual.window_seconds)
            replay.note = "a file is replayed only with --time-field."
        profile.add(usual.name, *figures(*best_of(bench.sizes.rounds, usual.profile(binary), tenfold.profile(binary))))
    yield from (profile, replay)


def wide_stream(bench: Bench, count: int, fields: int) -> Stream:
    lines = made_up.wide(count, fields, per_second=count / WIDE_WINDOWS / 300)
    stream = Stream.write("wide", bench.scratch / f"wide-{fields}.jsonl", lines, "at", 300)
    # Keys that were folded into a map would be far less work.
    found = len(json.loads(output_of([bench.programs.topicdrift, "profile", stream.path, "-o", "json"]))["fields"])
    if found < fields:
        sys.exit(f"error: only {found} of {fields} made-up fields were profiled")
    return stream


def fields(bench: Bench) -> Iterator[Table]:
    binary = bench.programs.topicdrift
    profile, replay = (table(f"`{name}` of ten times the fields", "Fields") for name in ("profile", "replay"))
    for width in USUAL_FIELDS:
        count = bench.sizes.large_file_bytes // (10 * width * BYTES_PER_FIELD)
        usual, tenfold = wide_stream(bench, count, width), wide_stream(bench, count, 10 * width)
        label = f"{width} to {10 * width:,}, in {count:,} messages"
        profile.add(label, *figures(*best_of(bench.sizes.rounds, usual.profile(binary), tenfold.profile(binary))))
        replay.add(label, *figures(*best_of(bench.sizes.rounds, usual.replay(binary), tenfold.replay(binary))))
        tenfold.path.unlink()
    yield from (profile, replay)
