"""Break a `required` rule on live topics of many partition shapes, and time each page.

A page must come within one window plus 15 seconds of the bad record. Needs confluent-kafka and a broker.
"""

import argparse
import json
import random
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from ..harness import check, eventually, fetch, free_address, running

ALLOWANCE_SECONDS = 15
# Past the first windows, which may behave differently.
WARM_UP_SECONDS = 25
HOURS_MS = 3 * 3_600_000


@dataclass(frozen=True)
class Shape:
    name: str
    weights: Sequence[float]
    # Added to the timestamps of partition 0.
    skew_ms: int = 0
    # Where the one bad record goes.
    bad_partition: int = 0


ONE_HOT = [100.0] + [1.0] * 11
SHAPES = [
    Shape("even", [1, 1, 1]),
    Shape("zipf", [1 / rank for rank in range(1, 201)]),
    Shape("zipf-fault-in-the-coldest", [1 / rank for rank in range(1, 201)], bad_partition=199),
    Shape("one-hot", ONE_HOT),
    Shape("clock-behind", [1, 1, 1], -HOURS_MS),
    Shape("clock-behind-fault-elsewhere", [1, 1, 1], -HOURS_MS, 1),
    Shape("clock-ahead", [1, 1, 1], HOURS_MS),
    Shape("clock-ahead-fault-elsewhere", [1, 1, 1], HOURS_MS, 1),
    Shape("hot-partition-behind", ONE_HOT, -HOURS_MS),
    Shape("only-partition-ahead", [1], HOURS_MS),
]


def traffic(broker: str, prefix: str, rate: int) -> Callable[[bool], None]:
    """Gives a function that sends a tenth of a second's messages to every topic, and a bad one if asked."""
    producer, chance = Producer({"bootstrap.servers": broker, "log_level": 3}), random.Random(1)

    def send(with_fault: bool) -> None:
        for shape in SHAPES:
            picks = chance.choices(range(len(shape.weights)), shape.weights, k=rate // 10)
            records = [(partition, {"id": chance.getrandbits(40)}) for partition in picks]
            for partition, value in records + [(shape.bad_partition, {})] * with_fault:
                timestamp = int(time.time() * 1000) + (shape.skew_ms if partition == 0 else 0)
                producer.produce(f"{prefix}-{shape.name}", json.dumps(value), partition=partition, timestamp=timestamp)
        producer.poll(0)

    return send


def time_pages(broker: str, prefix: str, window: int, rate: int) -> dict[str, float]:
    send = traffic(broker, prefix, rate)
    events = Consumer({"bootstrap.servers": broker, "group.id": "unused", "enable.auto.commit": False})
    events.assign([TopicPartition(f"{prefix}.events", 0, OFFSET_BEGINNING)])
    # Just after a window begins, which is the longest that a record can wait.
    fault_at = ((time.time() + WARM_UP_SECONDS) // window + 1) * window + 0.2
    delays: dict[str, float] = {}
    due, is_sent = time.time(), False
    while len(delays) < len(SHAPES) and due < fault_at + 2 * (window + ALLOWANCE_SECONDS):
        send(not is_sent and due >= fault_at)
        is_sent, due = due >= fault_at, due + 0.1
        for record in events.consume(100, max(due - time.time(), 0)):
            event = json.loads(record.value() or b"{}")
            if event.get("severity") == "page":
                delays.setdefault(event["topic"].removeprefix(f"{prefix}-"), time.time() - fault_at)
    events.close()
    return delays


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the topicdrift binary")
    parser.add_argument("broker", help="HOST:PORT")
    parser.add_argument("--window", type=int, default=10, help="in seconds")
    parser.add_argument("--rate", type=int, default=30, help="messages a second in each topic")
    args = parser.parse_args()

    prefix, address = f"shapes{uuid.uuid4().hex[:8]}", free_address()
    admin, settings = AdminClient({"bootstrap.servers": args.broker}), {"message.timestamp.after.max.ms": "86400000"}
    topics = [NewTopic(f"{prefix}-{shape.name}", len(shape.weights), config=settings) for shape in SHAPES]
    for created in admin.create_topics(topics).values():
        created.result()
    with tempfile.TemporaryDirectory() as scratch:
        config = {"topics": [{"match": "*", "window": f"{args.window}s", "fields": {"id": {"required": True}}}]}
        Path(scratch, "config.json").write_text(json.dumps(config), encoding="utf-8")
        flags = ["-b", args.broker, "--prefix", prefix]
        command = [args.binary.resolve(), "run", *flags, "-t", f"{prefix}-*", "--config", "config.json"]
        with running([*command, "--listen", address], Path(scratch, "log")):
            eventually("the service is ready", lambda: fetch(f"http://{address}/readyz"))
            delays = time_pages(args.broker, prefix, args.window, args.rate)
            for shape in SHAPES:
                delay = delays.get(shape.name, float("inf"))
                check(0 < delay <= args.window + ALLOWANCE_SECONDS, f"{shape.name} pages in time ({delay:.1f} s)")
            names = [topic.topic for topic in topics]
            gate = subprocess.run([args.binary, "gate", *names, *flags, "-o", "json"], capture_output=True, check=False)
            passed = [json.loads(line)["passed"] for line in gate.stdout.splitlines()]
            check(passed == [False] * len(SHAPES), "gate holds each of them", gate.stderr)
    for deleted in admin.delete_topics(names).values():
        deleted.result()


if __name__ == "__main__":
    main()
