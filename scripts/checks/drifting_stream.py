"""Topics that drift every few seconds, their schema registry, and what topicdrift made of them."""

import json
import subprocess
import sys
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from ..harness import IMPATIENT

Json = dict[str, Any]

PARTITIONS = 3
PER_WINDOW = 42
WINDOW_MILLIS = 120_000
# Written at once, for topicdrift to learn from. They end 20 minutes before a midnight.
STEADY_WINDOWS = 60
START_MILLIS = int(datetime(2026, 3, 4, 21, 40, tzinfo=UTC).timestamp() * 1000)
SECONDS_PER_WINDOW = 0.4
NUMBERS = 8
CONFIG = {"topics": [{"match": "*", "window": "2m", "fields": {"id": {"required": True}, "n0": {"arithmetic": True}}}]}


def json_value(age: int, index: int) -> bytes:
    """`age` counts windows since drifting began. Each drift is sharp, so that it has one name however it is cut."""
    value: Json = {"id": 1 + index % 5} | {f"n{number}": 1 + (index + number) % 7 for number in range(NUMBERS)}
    if age >= 0:
        if age % 20 == 0 and index % 3 == 0:
            value[f"n{age // 20 % NUMBERS}"] = "none"
        if age % 130 == 10:
            del value["id"]
        value |= {f"added{number}": True for number in range((age + 95) // 100)}
    return json.dumps(value).encode()


def avro_schema(schema_id: int) -> str:
    names = ["id", *(f"n{number}" for number in range(schema_id))]
    return json.dumps({"type": "record", "name": "Row", "fields": [{"name": name, "type": "long"} for name in names]})


def avro_value(age: int, index: int) -> bytes:
    """Gains a field, and so needs the registry, every 50 windows."""
    schema_id = 1 + max(0, age + 45) // 50
    return b"\0" + schema_id.to_bytes(4, "big") + bytes(2 * (1 + (index + field) % 7) for field in range(schema_id + 1))


class Registry(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), RegistryRequest)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.is_down = False
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, *_: object) -> None:
        """Its clients are killed in the middle of requests."""


class RegistryRequest(BaseHTTPRequestHandler):
    server: Registry

    def do_GET(self) -> None:
        schema_id = self.path.removeprefix("/schemas/ids/").split("?")[0]
        body = json.dumps({"schema": avro_schema(int(schema_id))} if schema_id.isdigit() else []).encode()
        self.send_response(503 if self.server.is_down else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


class Stream(threading.Thread):
    """Writes one window to every topic at a time, until it is told to finish."""

    def __init__(self, broker: str, name: str, topics: int) -> None:
        super().__init__(daemon=True)
        self.topics = [f"{name}-{'avro' if number % 4 == 3 else 'json'}{number}" for number in range(topics)]
        self.registry = Registry()
        self.windows = 0
        self.finishing = threading.Event()
        self.failures: list[str] = []
        admin = AdminClient({"bootstrap.servers": broker})
        for created in admin.create_topics([NewTopic(topic, PARTITIONS) for topic in self.topics]).values():
            created.result()
        self.producer = Producer({"bootstrap.servers": broker, "enable.idempotence": True, "log_level": 0, **IMPATIENT})
        while self.windows < STEADY_WINDOWS:
            self.write_window()

    def write_window(self) -> None:
        for number, topic in enumerate(self.topics):
            encode = avro_value if "avro" in topic else json_value
            for index in range(PER_WINDOW):
                self.producer.produce(
                    topic,
                    encode(self.windows - STEADY_WINDOWS - 2 * number, index),
                    partition=index * PARTITIONS // PER_WINDOW,
                    timestamp=START_MILLIS + self.windows * WINDOW_MILLIS + index,
                    on_delivery=lambda error, _: self.failures.append(str(error)) if error else None,
                )
        self.producer.flush()
        self.windows += 1

    def run(self) -> None:
        while not self.finishing.wait(SECONDS_PER_WINDOW):
            self.write_window()

    def finish(self) -> None:
        self.finishing.set()
        self.join()
        if self.failures:
            sys.exit(f"error: the broker did not take all that was produced: {self.failures[0]}")

    def end(self) -> int:
        """Of every partition."""
        return self.windows * PER_WINDOW // PARTITIONS

    def messages_by_day(self) -> Counter[str]:
        starts = (START_MILLIS + window * WINDOW_MILLIS for window in range(self.windows))
        days = Counter(datetime.fromtimestamp(start / 1000, UTC).date().isoformat() for start in starts)
        return Counter({day: windows * PER_WINDOW for day, windows in days.items()})

    def run_flags(self, broker: str, scratch: Path) -> list[str]:
        config = scratch / "config.json"
        if not config.exists():
            config.write_text(json.dumps(CONFIG), encoding="utf-8")
        selection = ["-t", ",".join(self.topics), "--from", "beginning"]
        return ["run", "-b", broker, "-r", self.registry.url, "--config", str(config), *selection]


def ask(command: Sequence[str | Path]) -> list[Json]:
    """Runs a command of topicdrift's, and gives its JSON lines."""
    done = subprocess.run([*command, "-o", "json"], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"error: {' '.join(map(str, command))} exited with {done.returncode}\n{done.stderr[-3000:]}")
    text = done.stdout.strip()
    return [json.loads(text)] if text.startswith("{\n") else [json.loads(line) for line in text.splitlines()]


def spell_events(events: list[Json]) -> list[str]:
    return [
        " ".join(str(event[key]) for key in ("topic", "id", "kind", "path", "severity", "state")) for event in events
    ]


def intervals(binary: Path, access: Sequence[str], stream: Stream) -> list[str]:
    """Every column of every interval in the paper trail, but for when it was recorded."""
    rows = (row for topic in stream.topics for row in ask([binary, "history", topic, *access]))
    return [json.dumps(row | {"recorded_at": None}) for row in rows]


def differences(what: str, found: list[str], expected: list[str]) -> Iterator[str]:
    yield from (f"{what} lost: {line}" for line in (Counter(expected) - Counter(found)).elements())
    yield from (f"{what} repeated or extra: {line}" for line in (Counter(found) - Counter(expected)).elements())


def miscounts(binary: Path, access: Sequence[str], stream: Stream) -> Iterator[str]:
    for topic in stream.topics:
        for day, sent in stream.messages_by_day().items():
            counted = sum(shown["messages"] for shown in ask([binary, "show", topic, "--as-of", day, *access]))
            if counted != sent:
                yield f"{topic} had {sent} messages on {day}, and its profile has {counted}"
