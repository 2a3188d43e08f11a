"""Starting servers on loopback and waiting for them, for the scripts that check a running service."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any, TypeVar

Found = TypeVar("Found")

ROOT = Path(__file__).resolve().parent.parent
# Only a hang should reach it, even on a busy machine.
PATIENCE_SECONDS = 120
# For a check's own Kafka clients, which must get over a broker's failure sooner than the service that they time.
IMPATIENT: dict[str, Any] = {
    "socket.timeout.ms": 3000,
    "socket.connection.setup.timeout.ms": 2000,
    "topic.metadata.refresh.interval.ms": 1000,
    "metadata.max.age.ms": 60_000,
    "reconnect.backoff.max.ms": 500,
}


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def peak_mib(process: "subprocess.Popen[bytes]") -> float:
    status = Path(f"/proc/{process.pid}/status").read_text(encoding="utf-8")
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def cpu_seconds(process: "subprocess.Popen[bytes]") -> float:
    fields = Path(f"/proc/{process.pid}/stat").read_text(encoding="utf-8").rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def fetch(url: str) -> bytes:
    with urllib.request.urlopen(url, timeout=PATIENCE_SECONDS) as response:
        return bytes(response.read())


def get_status(url: str, token: str | None = None) -> int:
    request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"} if token else {})
    try:
        with urllib.request.urlopen(request, timeout=PATIENCE_SECONDS) as response:
            return int(response.status)
    except urllib.error.HTTPError as refusal:
        return refusal.code


def fetch_json(url: str) -> Any:  # noqa: ANN401
    return json.loads(fetch(url))


def check(holds: object, what: str, found: object = "") -> None:
    if not holds:
        sys.exit(f"error: expected that {what}\n{found}")
    print(f"ok: {what}", flush=True)


def eventually(what: str, attempt: Callable[[], Found | None]) -> Found:
    """Repeats `attempt` until it gives something. A server that is still starting gives nothing."""
    deadline, why = time.monotonic() + PATIENCE_SECONDS, ""
    while time.monotonic() < deadline:
        try:
            if found := attempt():
                check(True, what)
                return found
        except OSError as error:
            why = str(error)
        time.sleep(0.1)
    sys.exit(f"error: gave up waiting until {what}\n{why}")


def receive(address: str) -> list[dict[str, Any]]:
    """Takes JSON posts from now on, and gives the list that they are added to."""
    received: list[dict[str, Any]] = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            received.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response_only(204)
            self.end_headers()

    host, port = address.split(":")
    threading.Thread(target=HTTPServer((host, int(port)), Hook).serve_forever, daemon=True).start()
    return received


@contextmanager
def running(command: Sequence[str | Path], log: Path) -> Iterator["subprocess.Popen[bytes]"]:
    """Runs a server in the folder of its log, which is shown if the block fails."""
    with log.open("ab") as file:
        process = subprocess.Popen(command, cwd=log.parent, stdout=file, stderr=file)
    try:
        yield process
    except BaseException:
        print(f"--- the end of {log.name}\n{log.read_text(encoding='utf-8')[-3000:]}", file=sys.stderr)
        raise
    finally:
        process.terminate()
        process.wait()
