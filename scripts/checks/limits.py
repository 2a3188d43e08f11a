"""Check that floods of HTTP requests and extreme queries are handled or refused quickly, in little memory. Needs Linux."""

import argparse
import os
import resource
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from ..harness import check, eventually, free_address, get_status, peak_mib, running

MAX_MIB = 512
# Kubernetes gives up on our probes after this long.
PROBE_SECONDS = 5
QUERY_TIMEOUT_SECONDS = 3
# For starting, printing and exiting on a busy machine.
SLACK_SECONDS = 7
FLOOD = 900

HEAD = b"GET /topics/orders HTTP/1.1\r\nHost: localhost\r\n"
FLOODS = {
    "silent connections": b"",
    "unfinished requests of 60 kB": HEAD + b"Cookie: " + b"c" * 60_000,
    "requests whose body never comes": HEAD + b"Content-Length: 1000000000\r\n\r\n",
    "requests whose answer is never read": HEAD + b"\r\n",
}


def letters(count: int) -> str:
    return f"printf('%.*c', {count}, 'a')"


def rows(count: int, columns: str) -> str:
    return f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count}) SELECT {columns} FROM n"


QUERIES = {
    "one large GLOB": f"SELECT {letters(8_000_000)} GLOB '*' || {letters(40_000)} || 'b'",
    "one large instr": f"SELECT instr({letters(16_000_000)}, {letters(8_000_000)} || 'b')",
    "a pattern of 24,000 wildcards": f"SELECT {letters(30_000)} LIKE replace({letters(24_000)}, 'a', '%a')",
    "a cell of 900 kB among 5,000 rows": rows(5000, f"iif(i = 1, {letters(900_000)}, 'b'), i"),
    "a cell of 4 million words": f"SELECT 1, replace({letters(4_000_000)}, 'a', 'a ')",
    "a cell of a million control characters": "SELECT CAST(zeroblob(1300000) AS TEXT), 1",
    "a heading of 900 kB": rows(5000, f"length('{'a' * 900_000}'), i"),
    "2,000 wide columns": rows(5000, ", ".join([f"iif(i % 50 = 1, {letters(300)}, 'b')"] * 2000)),
    "a row of 2,000 large cells": "SELECT " + ", ".join(["zeroblob(16000000)"] * 2000),
    "a sort of 100 GB": rows(1_000_000, letters(100_000)) + " ORDER BY -i",
    "30,000 nested queries": "WITH t0 AS (SELECT 1 a)"
    + "".join(f",t{n + 1} AS(SELECT a FROM t{n})" for n in range(30_000))
    + " SELECT a FROM t30000",
    "a query that doubles 60 times": "WITH t0 AS (SELECT 1 a)"
    + "".join(f",t{n + 1} AS(SELECT x.a FROM t{n} x, t{n} y)" for n in range(60))
    + " SELECT a FROM t60",
}


def check_floods(binary: Path, folder: Path) -> None:
    address = free_address()
    host, port = address.split(":")
    # The service gets the usual limit on files, and this script needs more.
    command = ["prlimit", "--nofile=1024", str(binary), "demo", "--keep", "--listen", address]
    resource.setrlimit(resource.RLIMIT_NOFILE, (4 * FLOOD, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    with running(command, folder / "demo.log") as demo:
        eventually("the demo shows its topic", lambda: get_status(f"http://{address}/topics/orders") == 200)
        print(f"before any flood: {peak_mib(demo):.0f} MiB")
        for what, request in FLOODS.items():
            with ExitStack() as clients:
                slowest = 0.0
                for number in range(1, FLOOD + 1):
                    client = clients.enter_context(socket.create_connection((host, int(port)), PROBE_SECONDS))
                    # The server hangs up on what it refuses.
                    with suppress(ConnectionError):
                        client.sendall(request)
                    if number % 100 == 0:
                        started = time.monotonic()
                        is_live = get_status(f"http://{address}/healthz") == 200
                        slowest = max(slowest, time.monotonic() - started if is_live else float("inf"))
                figures = f"/healthz in {slowest * 1000:.0f} ms at worst, {peak_mib(demo):.0f} MiB"
                check(slowest < PROBE_SECONDS and peak_mib(demo) < MAX_MIB, f"it bears {FLOOD} {what}: {figures}")
        eventually("the page still works", lambda: get_status(f"http://{address}/topics/orders") == 200)


def check_queries(binary: Path, folder: Path) -> None:
    replay = [str(binary), "replay", "-", "-t", "orders", "--time-field", "t", "--data-dir", "trail"]
    subprocess.run(replay, cwd=folder, input=b'{"t": 1772620000}\n', capture_output=True, check=True)
    command = [str(binary), "sql", "-", "--data-dir", "trail", "--timeout", f"{QUERY_TIMEOUT_SECONDS}s"]
    piped = {name: value for name, value in os.environ.items() if name != "COLUMNS"}
    for what, query in QUERIES.items():
        (folder / "query.sql").write_text(query, encoding="utf-8")
        for where, variables in (("a pipe", piped), ("120 columns", piped | {"COLUMNS": "120"})):
            with (folder / "query.sql").open() as given, tempfile.TemporaryFile("w+") as errors:
                started = time.monotonic()
                process = subprocess.Popen(
                    command, cwd=folder, env=variables, stdin=given, stdout=subprocess.DEVNULL, stderr=errors
                )
                _, status, usage = os.wait4(process.pid, 0)
                seconds, mib = time.monotonic() - started, usage.ru_maxrss / 1024
                errors.seek(0)
                outcome = errors.readline().strip()[:80] or "answered"
            is_orderly = os.waitstatus_to_exitcode(status) in (0, 2) and "panicked" not in outcome
            is_bounded = seconds < QUERY_TIMEOUT_SECONDS + SLACK_SECONDS and mib < MAX_MIB
            check(
                is_orderly and is_bounded, f"sql bears {what}, for {where}: {seconds:.1f} s, {mib:.0f} MiB, {outcome}"
            )
            if status != 0:
                break


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the topicdrift binary")
    parser.add_argument("--only", choices=["http", "sql"])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if args.only != "sql":
            check_floods(args.binary.resolve(), Path(scratch))
        if args.only != "http":
            check_queries(args.binary.resolve(), Path(scratch))


if __name__ == "__main__":
    main()
