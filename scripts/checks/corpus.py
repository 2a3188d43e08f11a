"""Watch real streams on a real broker, break one of them, and read the event back with kcat.

Each stream is written twice: over three even partitions, and over 100 skewed ones. Both must give the same tickets.
Needs confluent-kafka, kcat, and a broker with none of the corpus's topics (scripts/services/kafka.sh starts one).
"""

import argparse
import gzip
import json
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

Json = dict[str, Any]

EVEN_PARTITIONS = 3
SKEWED_PARTITIONS = 100
SKEWED = ".skewed"
TIMEOUT_SECONDS = 600
# The last fifth of this stream arrives while the service runs, with every 25th total quoted.
FAULTY_STREAM = "taxi_trips"
FAULTY_PATH = "payment.total_amount"
FAULTY_TAIL = 0.2
FAULT_EVERY = 25


@dataclass
class Stream:
    name: str
    window: str
    time_field: str
    lines: list[bytes]
    partition_count: int
    # The partition of each line.
    partitions: list[int]
    sent: int = 0

    def ends(self) -> dict[str, int]:
        """Each partition's end offset, as a status spells it."""
        counts = Counter(self.partitions[: self.sent])
        return {str(index): counts[index] for index in range(self.partition_count)}

    def place(self, index: int) -> tuple[int, int]:
        """A line's partition and offset."""
        return self.partitions[index], self.partitions[:index].count(self.partitions[index])


def load_streams(corpus: Path) -> Iterator[Stream]:
    for entry in json.loads((corpus / "streams.json").read_text(encoding="utf-8")):
        if entry["time_field"]:
            lines = gzip.decompress((corpus / entry["file"]).read_bytes()).splitlines()
            name, timing = entry["name"], (entry["window"], entry["time_field"])
            yield Stream(
                name, *timing, lines, EVEN_PARTITIONS, [index % EVEN_PARTITIONS for index in range(len(lines))]
            )
            weights = [1 / rank for rank in range(1, SKEWED_PARTITIONS + 1)]
            by_zipf = random.Random(1).choices(range(SKEWED_PARTITIONS), weights, k=len(lines))
            yield Stream(name + SKEWED, *timing, list(lines), SKEWED_PARTITIONS, by_zipf)


def locate(message: Json, path: str) -> tuple[Json, str]:
    """The object that holds a dotted path's last key, and that key."""
    *parents, last = path.split(".")
    for key in parents:
        message = message[key]
    return message, last


def timestamp_ms(line: bytes, path: str) -> int:
    parent, key = locate(json.loads(line), path)
    value = parent[key]
    return value if isinstance(value, int) else int(datetime.fromisoformat(value).timestamp() * 1000)


def quote_number(line: bytes, path: str) -> bytes:
    message = json.loads(line)
    parent, key = locate(message, path)
    parent[key] = str(parent[key])
    return json.dumps(message).encode()


def create_topics(broker: str, streams: list[Stream]) -> None:
    admin = AdminClient({"bootstrap.servers": broker})
    taken = set(admin.list_topics(timeout=10).topics) & {"topicdrift.state", *(stream.name for stream in streams)}
    if taken:
        sys.exit(f"error: the broker already has {', '.join(sorted(taken))}; start an empty one")
    topics = [NewTopic(stream.name, stream.partition_count, config={"retention.ms": "-1"}) for stream in streams]
    for created in admin.create_topics(topics).values():
        created.result()


def produce(broker: str, stream: Stream, until: int) -> None:
    # A new broker's first answer to an idempotent producer is a harmless warning.
    producer = Producer(
        {"bootstrap.servers": broker, "enable.idempotence": True, "compression.type": "zstd", "log_level": 3}
    )
    for index in range(stream.sent, until):
        line = stream.lines[index]
        producer.produce(
            stream.name, line, partition=stream.partitions[index], timestamp=timestamp_ms(line, stream.time_field)
        )
    if producer.flush(TIMEOUT_SECONDS):
        sys.exit(f"error: the broker did not take all of {stream.name}")
    stream.sent = until


def write_config(path: Path, streams: list[Stream]) -> None:
    entries: list[Json] = [{"match": stream.name, "window": stream.window} for stream in streams]
    entries.append({"match": FAULTY_STREAM + "*", "owner": "finance", "fields": {FAULTY_PATH: {"arithmetic": True}}})
    path.write_text(json.dumps({"cluster": "corpus", "topics": entries}), encoding="utf-8")


def kcat_command(broker: str, topic: str) -> list[str]:
    return ["kcat", "-b", broker, "-C", "-t", topic, "-e", "-q"]


def await_judgement(broker: str, streams: list[Stream], service: "subprocess.Popen[bytes]") -> dict[str, Json]:
    """Waits until every status covers all that was sent, and returns the statuses."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while service.poll() is None and time.monotonic() < deadline:
        time.sleep(1)
        # kcat fails until the service has created the topic.
        read = subprocess.run(kcat_command(broker, "topicdrift.status"), capture_output=True, check=False)
        latest = {status["topic"]: status for status in map(json.loads, read.stdout.splitlines())}
        if all(latest.get(stream.name, {}).get("judged_through") == stream.ends() for stream in streams):
            return latest
    sys.exit("error: the service stopped, or did not judge every stream in time")


def faulty(streams: list[Stream]) -> list[Stream]:
    return [stream for stream in streams if stream.name.removesuffix(SKEWED) == FAULTY_STREAM]


def alerts(events: list[Json], is_skewed: bool) -> Counter[str]:
    """What must not depend on the partitions, of one layout's tickets and pages."""
    keys = ("state", "severity", "kind", "segment", "path", "window")
    return Counter(
        json.dumps([event["topic"].removesuffix(SKEWED), *(event[key] for key in keys)])
        for event in events
        if event["severity"] != "log" and event["topic"].endswith(SKEWED) == is_skewed
    )


def report(broker: str, streams: list[Stream], statuses: dict[str, Json], fault_index: int) -> None:
    command = kcat_command(broker, "topicdrift.events")
    lines = subprocess.run(command, capture_output=True, check=True, encoding="utf-8").stdout.split("\n")[:-1]
    events = [json.loads(line) for line in lines]
    opened = Counter((event["topic"], event["severity"]) for event in events if event["state"] == "opened")
    print(f"{'topic':<23} {'messages':>8} {'state':>9} {'pages':>6} {'tickets':>8} {'logs':>5}")
    for stream in streams:
        pages, tickets, logs = (opened[stream.name, severity] for severity in ("page", "ticket", "log"))
        state = statuses[stream.name]["state"]
        print(f"{stream.name:<23} {stream.sent:>8} {state:>9} {pages:>6} {tickets:>8} {logs:>5}")

    page_lines = [line for line in lines if '"severity":"page"' in line]
    print(f"""\n$ {" ".join(command)} | grep '"severity":"page"'""", *page_lines, sep="\n")
    found = [
        (page["topic"], page["kind"], page["path"], page["first_seen"]["partition"], page["first_seen"]["offset"])
        for page in map(json.loads, page_lines)
    ]
    expected = [(stream.name, "type_changed", FAULTY_PATH, *stream.place(fault_index)) for stream in faulty(streams)]
    if sorted(found) != expected:
        sys.exit(f"error: expected the pages {expected}, and found {found}")
    even, skewed = (alerts(events, is_skewed) for is_skewed in (False, True))
    if even != skewed:
        sys.exit(f"error: only even partitions gave {even - skewed}, and only skewed ones {skewed - even}")
    print(f"\nBoth layouts gave the same {even.total()} events above log, in the same windows.")
    if len({event["id"] for event in events}) < len(events):
        sys.exit("error: an event was published twice")
    if set(statuses) != {stream.name for stream in streams}:
        sys.exit(f"error: the service watched other topics too: {sorted(statuses)}")
    if any(status["state"] != "watching" for status in statuses.values()):
        sys.exit("error: a stream is not being watched")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the topicdrift binary")
    parser.add_argument("corpus", type=Path, help="a folder with streams.json and the streams that it lists")
    parser.add_argument("broker", help="HOST:PORT")
    args = parser.parse_args()

    streams = list(load_streams(args.corpus))
    broken = faulty(streams)
    fault_index = int(len(broken[0].lines) * (1 - FAULTY_TAIL))
    for stream in broken:
        for index in range(fault_index, len(stream.lines), FAULT_EVERY):
            stream.lines[index] = quote_number(stream.lines[index], FAULTY_PATH)
    create_topics(args.broker, streams)
    for stream in streams:
        produce(args.broker, stream, fault_index if stream in broken else len(stream.lines))

    with tempfile.TemporaryDirectory() as scratch:
        write_config(Path(scratch, "config.json"), streams)
        command = [args.binary.resolve(), "run", "-b", args.broker, "--from", "beginning"]
        log_path = Path(scratch, "log")
        with log_path.open("wb") as log:
            service = subprocess.Popen(
                [*command, "--config", "config.json", "--data-dir", "cache"], cwd=scratch, stderr=log
            )
        try:
            await_judgement(args.broker, streams, service)
            for stream in broken:
                produce(args.broker, stream, len(stream.lines))
            statuses = await_judgement(args.broker, streams, service)
        finally:
            service.terminate()
            if service.wait() != 0:
                sys.exit(f"{log_path.read_text(encoding='utf-8')}error: the service exited with {service.returncode}")
    report(args.broker, streams, statuses, fault_index)


if __name__ == "__main__":
    main()
