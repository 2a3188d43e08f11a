"""Runs DuckDB's SUMMARIZE over a JSON Lines file on one thread, and prints the CPU time that follows the imports."""

import json
import sys
import time
from collections.abc import Iterator
from typing import Any

import duckdb  # type: ignore[import-not-found]

Connection = Any
Type = Any

# Otherwise an object with many or rare keys becomes one column, a map.
NO_MAPS = ", map_inference_threshold = -1, field_appearance_threshold = 0"


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def leaves(expression: str, column_type: Type) -> Iterator[tuple[str, Type]]:
    if column_type.id == "struct":
        for name, child in column_type.children:
            yield from leaves(f"{expression}.{quoted(name)}", child)
    else:
        yield expression, column_type


def statements(connection: Connection, source: str, table: str) -> Iterator[str]:
    """Summarises every leaf of `source`, with each array's elements as a table of their own."""
    relation = connection.sql(f"FROM {source}")
    columns = zip(relation.columns, relation.types, strict=True)
    found = list(enumerate(leaf for name, kind in columns for leaf in leaves(f"t.{quoted(name)}", kind)))
    select = f"SELECT {', '.join(f'{expression} AS c{index}' for index, (expression, _) in found)} FROM {source} t"
    arrays = [f"c{index}" for index, (_, kind) in found if kind.id == "list"]
    if not arrays:
        yield f"SUMMARIZE {select}"
        return
    # So that the JSON is parsed once.
    yield f"CREATE OR REPLACE TEMPORARY TABLE {table} AS {select}"
    if len(arrays) < len(found):
        yield f"SUMMARIZE SELECT * EXCLUDE ({', '.join(arrays)}) FROM {table}"
    for name in arrays:
        yield from statements(connection, f"(SELECT unnest({name}) AS element FROM {table})", f"{table}_{name}")


def timed(connection: Connection, statement: str) -> tuple[float, list[Any]]:
    started = time.process_time()
    rows = connection.execute(statement).fetchall()
    return time.process_time() - started, rows


def measure(path: str, options: str) -> dict[str, float]:
    connection = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
    read = "read_ndjson('" + path.replace("'", "''") + "'" + options
    # Working out the statements is left out of the time, since a person would write them once.
    runs = [(each, *timed(connection, each)) for each in statements(connection, f"{read}{NO_MAPS})", "flat")]
    summaries = [rows for statement, _, rows in runs if statement.startswith("SUMMARIZE")]
    plain_seconds, plain = timed(connection, f"SUMMARIZE FROM {read})")
    return {
        "messages": plain[0][[column[0] for column in connection.description].index("count")],
        "leaves": sum(map(len, summaries)),
        "plain_seconds": plain_seconds,
        "leaves_seconds": sum(seconds for _, seconds, _ in runs),
    }


def main() -> None:
    try:
        figures = measure(sys.argv[1], "")
    except duckdb.InvalidInputException:
        print(f"note: the start of {sys.argv[1]} misleads DuckDB, so it infers types from all of it", file=sys.stderr)
        figures = measure(sys.argv[1], ", sample_size = -1")
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
