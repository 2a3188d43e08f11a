"""Profiling in one thread, against a library's decoding alone. benches/profiling does the work."""

import json
from collections.abc import Iterator

from .bench import MEGABYTE, Bench
from .table import Ratio, Table
from .timing import output_of

BASELINES = {
    "json": ("JSON", "serde_json", 3),
    "avro": ("Avro", "apache-avro", 2),
    "protobuf": ("Protobuf", "prost-reflect", 1.5),
}


def compare(wire_format: str, bench: Bench) -> Iterator[Table]:
    name, library, goal = BASELINES[wire_format]
    speed = Ratio(f"Speed against {library}", at_least=goal)
    columns = ["Stream", "Bytes a message", f"{library}, MB/s", "topicdrift, MB/s", "Messages/s"]
    table = Table(f"Profiling {name} on one core", [*columns, speed, Ratio("The same, decoding alone")])
    sizes = ["--windows", str(bench.sizes.decoding_windows), "--rounds", str(bench.sizes.decoding_rounds)]
    for stream in bench.streams:
        found = json.loads(
            output_of([bench.programs.built["profiling"], "--formats", wire_format, *sizes, stream.path])
        )
        messages, decoding, profiling = found["messages"], found["decoding_seconds"], found["profiling_seconds"]
        megabytes = found["bytes"] / MEGABYTE
        rates = megabytes / decoding, megabytes / profiling, messages / profiling
        ratios = decoding / profiling, decoding / found["own_decoding_seconds"]
        table.add(stream.name, found["bytes"] // messages, *rates, *ratios)
    yield table
