"""The CPU time of `topicdrift profile FILE`, against other profilers'."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from .bench import MEGABYTE, Bench
from .table import Ratio, Table
from .timing import best_of, output_of

# Our own runs are short, so they are cheap to repeat and easily disturbed.
OWN_ROUNDS = 3


def whylogs(bench: Bench) -> Iterator[Table]:
    yield compare(bench, "whylogs", goal=50, rounds=1)


def duckdb(bench: Bench) -> Iterator[Table]:
    yield compare(bench, "DuckDB", goal=8, rounds=bench.sizes.rounds)


def compare(bench: Bench, rival: str, goal: float, rounds: int) -> Table:
    script = Path(__file__).with_name(f"with_{rival.lower()}.py")
    table = Table(
        f"CPU time of `profile FILE` against {rival}",
        [
            *("Stream", "MB", "topicdrift, s", f"{rival} to the leaves, s", f"{rival} plain, s"),
            Ratio("Speed against leaves", at_least=goal),
            Ratio("Speed against plain", at_least=goal),
        ],
    )
    for stream in bench.streams:
        ours, theirs = [], []
        for _ in range(rounds):
            ours += best_of(OWN_ROUNDS, stream.profile(bench.programs.topicdrift))
            theirs.append(json.loads(output_of([bench.programs.python, script, stream.path])))
        if any(run["messages"] != stream.messages for run in theirs):
            sys.exit(f"error: {rival} did not count the {stream.messages} messages of {stream.name}: {theirs}")
        own = min(run.cpu_seconds for run in ours)
        leaves, plain = (min(run[key] for run in theirs) for key in ("leaves_seconds", "plain_seconds"))
        table.add(stream.name, stream.size / MEGABYTE, own, leaves, plain, leaves / own, plain / own)
    return table
