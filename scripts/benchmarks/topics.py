"""Measure one replica, with default settings, on many topics of 200 fields: memory, writes, commands and a restart.

Needs confluent-kafka, a broker and Linux. Exits 1 if a goal is missed.
"""

import argparse
import json
import random
import secrets
import subprocess
import tempfile
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from ..harness import check, eventually, fetch, free_address, peak_mib, running

GROUPS = 10
WINDOW_MILLIS = 300_000
# The windows that are learned from span this long, so that each state has a day and a week still gathering.
HISTORY_MILLIS = 2 * 86_400_000
LEARNED_MESSAGES = 2_160
# Past 512 values, a field's sketches have stopped growing.
OPEN_MESSAGES = 600
# For a busy topic in rotation. The simulator's test of a day holds the service to the first two.
SAVES_A_DAY, PROFILES_A_DAY, WINDOWS_A_DAY, HEARTBEATS_A_DAY = 10, 56, 288, 2_880
# What a record costs in Kafka beside its key and value, if it is alone in its batch.
FRAMING_BYTES = 75
# An hour of heartbeats lies in the status topic before it is compacted.
UNCOMPACTED_HEARTBEATS = 120
LOADING_SECONDS = 3_600
WORDS = ("box", "left", "at", "front", "door", "call", "before", "delivery", "gift", "fragile", "second", "floor")


def group(draw: random.Random, number: int, millis: int) -> dict[str, object]:
    """Twenty fields: three ids, six numbers, six enums, two times and three texts."""
    return {
        "id": f"{draw.getrandbits(48):012x}",
        "seq": 1_000_000 + number,
        "ref": draw.randrange(50_000),
        "price": round(draw.lognormvariate(3, 1), 2),
        "qty": 1 + int(draw.expovariate(0.5)),
        "lat": round(draw.gauss(48, 2), 4),
        "ms": int(draw.lognormvariate(5, 0.7)),
        "pct": draw.randrange(101),
        "tip": round(draw.expovariate(0.3), 1) if draw.random() < 0.3 else None,
        "state": draw.choices(("new", "paid", "sent", "lost"), (30, 40, 29, 1))[0],
        "via": draw.choice(("web", "app", "shop")),
        "cur": draw.choices(("EUR", "USD", "GBP"), (6, 3, 1))[0],
        "zone": f"z{draw.randrange(25)}",
        "ok": draw.random() < 0.9,
        "tier": draw.randrange(4),
        "at": millis - draw.randrange(1_000),
        "seen": f"{datetime.fromtimestamp(millis // 1000 - draw.randrange(600), UTC):%FT%TZ}",
        "sku": f"{draw.choice('ABCD')}-{draw.randrange(300):03}",
        "city": f"{draw.choice(WORDS)}{draw.choice(WORDS)}".title(),
        "note": " ".join(draw.choices(WORDS, k=draw.randint(1, 4))),
    }


def messages(windows: int) -> list[tuple[int, bytes]]:
    """Timestamps and values: the windows to learn from, and then one that stays open."""
    draw, last = random.Random(1), (int(time.time() * 1000) // WINDOW_MILLIS - 1) * WINDOW_MILLIS
    step = HISTORY_MILLIS // windows // WINDOW_MILLIS * WINDOW_MILLIS
    sizes = [LEARNED_MESSAGES // windows] * windows + [OPEN_MESSAGES]
    times = [
        last - (windows - window) * step + index * WINDOW_MILLIS // size
        for window, size in enumerate(sizes)
        for index in range(size)
    ]

    def value(number: int, millis: int) -> bytes:
        groups = {f"g{index}": group(draw, number, millis) for index in range(GROUPS)}
        return json.dumps(groups, separators=(",", ":")).encode()

    return [(millis, value(number, millis)) for number, millis in enumerate(times)]


class Cluster:
    """The watched topics, and what the service writes about them."""

    def __init__(self, broker: str, count: int) -> None:
        self.broker, self.prefix = broker, f"many{secrets.token_hex(4)}"
        self.topics = [f"{self.prefix}-{number:04}" for number in range(count)]
        self.admin = AdminClient({"bootstrap.servers": broker})
        for created in self.admin.create_topics([NewTopic(it, 1) for it in self.topics], request_timeout=300).values():
            created.result()
        settings = {"compression.type": "lz4", "enable.idempotence": True, "linger.ms": 50, "log_level": 3}
        self.producer = Producer({"bootstrap.servers": broker, **settings})
        self.sent = 0
        self.statuses: dict[str, bytes] = {}
        self.places: dict[tuple[str, int], int] = {}

    def send(self, records: list[tuple[int, bytes]]) -> None:
        for topic in self.topics:
            for millis, value in records:
                self.producer.produce(topic, value, partition=0, timestamp=millis)
            while len(self.producer) > 20_000:
                self.producer.poll(0.05)
        self.sent += len(records)
        check(self.producer.flush(300) == 0, f"each of {len(self.topics)} topics has {self.sent} messages")

    def read(self, suffix: str) -> Iterator[tuple[str, bytes]]:
        """What one of our topics has gained since the last call."""
        topic = f"{self.prefix}.{suffix}"
        consumer = Consumer(
            {"bootstrap.servers": self.broker, "group.id": "none", "enable.partition.eof": True}
            | {"enable.auto.commit": False, "fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 10}
        )
        unread = set(consumer.list_topics(topic, 30).topics[topic].partitions)
        consumer.assign([TopicPartition(topic, each, self.places.get((topic, each), 0)) for each in unread])
        while unread and (record := consumer.poll(30)):
            partition, error = record.partition() or 0, record.error()
            if error and error.code() == KafkaError._PARTITION_EOF:
                unread.discard(partition)
            elif not error:
                self.places[topic, partition] = (record.offset() or 0) + 1
                yield (record.key() or b"").decode(), record.value() or b""
        consumer.close()

    def await_judgement(self) -> None:
        deadline, left = time.monotonic() + LOADING_SECONDS, set(self.topics)
        while left and time.monotonic() < deadline:
            time.sleep(1)
            self.statuses.update(self.read("status"))
            for topic in left & self.statuses.keys():
                status = json.loads(self.statuses[topic])
                if status["state"] == "stalled":
                    check(False, "no topic is set aside", status)
                if (status["state"], status["judged_through"]) == ("watching", {"0": self.sent}):
                    left.remove(topic)
        check(not left, "every topic has a baseline, and is judged to its end", sorted(left))

    def age_statuses(self) -> None:
        """Repeats each status as an hour of heartbeats would. Only while the service is stopped."""
        self.statuses.update(self.read("status"))
        plain = Producer({"bootstrap.servers": self.broker})
        for _ in range(UNCOMPACTED_HEARTBEATS):
            for topic, status in self.statuses.items():
                plain.produce(f"{self.prefix}.status", status, topic)
            plain.flush()
        self.statuses.update(self.read("status"))

    def written_a_day(self) -> tuple[float, float]:
        """The mean size of a state, and a day's bytes in the state and status topics."""
        sizes = {key: len(key) + len(value) + FRAMING_BYTES for key, value in self.read("state")}

        def total(family: str) -> int:
            return sum(size for key, size in sizes.items() if key.startswith(f"{family}/"))

        profile = max(size for key, size in sizes.items() if key.startswith("profile/"))
        statuses = sum(len(topic) + len(status) + FRAMING_BYTES for topic, status in self.statuses.items())
        return total("state") / len(self.topics), (
            (total("state") + total("status")) * SAVES_A_DAY
            + profile * len(self.topics) * PROFILES_A_DAY
            + total("judged") * WINDOWS_A_DAY
            + statuses * (HEARTBEATS_A_DAY + WINDOWS_A_DAY)
        )

    def delete(self) -> None:
        ours = [topic for topic in self.admin.list_topics(timeout=60).topics if topic.startswith(self.prefix)]
        for deleted in self.admin.delete_topics(ours, request_timeout=300).values():
            deleted.result()


def cpu_seconds(service: "subprocess.Popen[bytes]") -> float:
    fields = Path(f"/proc/{service.pid}/stat").read_text(encoding="utf-8").split()
    return (int(fields[13]) + int(fields[14])) / 100


def seconds(command: list[str | Path]) -> float:
    started = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def measure(binary: Path, cluster: Cluster, windows: int, flags: list[str], log: Path) -> bool:
    address, ours = free_address(), ["-b", cluster.broker, "--prefix", cluster.prefix]
    command: list[str | Path] = [binary, "run", *ours, "-t", f"{cluster.prefix}-*", "--listen", address, *flags]
    records = messages(windows)
    cluster.send(records)
    with running(command, log) as service:
        eventually("the service is ready", lambda: fetch(f"http://{address}/readyz"))
        cluster.await_judgement()
        learning_peak, stopped_at = peak_mib(service), time.monotonic()
    stop = time.monotonic() - stopped_at

    # It closes the open window, which must therefore be read again, judged and learned.
    cluster.send([(int(time.time() * 1000), records[-1][1])])
    cluster.age_statuses()
    started_at = time.monotonic()
    with running(command, log) as service:
        eventually("it is ready again", lambda: fetch(f"http://{address}/readyz"))
        renewed: set[str] = set()

        def are_all_renewed() -> bool:
            news = dict(cluster.read("status"))
            cluster.statuses.update(news)
            renewed.update(news)
            return len(renewed) == len(cluster.topics)

        eventually("every status is renewed", are_all_renewed)
        start = time.monotonic() - started_at
        cluster.await_judgement()
        round_seconds, cpu = time.monotonic() - started_at, cpu_seconds(service)
        listing = max(seconds([binary, "topics", *ours]) for _ in range(3))
        showing = max(seconds([binary, "show", topic, *ours]) for topic in random.sample(cluster.topics, 5))
        peak = peak_mib(service)
    state, written = cluster.written_a_day()

    rows = [
        ("Peak resident while learning, MiB", learning_peak, 1024),
        ("Peak resident after a restart, MiB", peak, 1024),
        (f"State and status written in a day, GB, estimated from states of {state / 1000:.0f} kB", written / 1e9, 10),
        ("`topics`, slowest of 3, seconds", listing, 2),
        ("`show`, slowest of 5, seconds", showing, 2),
        (f"A restart, of which {stop:.1f} to stop, seconds", stop + start, 30),
    ]
    print(f"| {len(cluster.topics)} topics | Measured | Goal |\n| --- | --- | --- |")
    for name, figure, goal in rows:
        print(f"| {name} | {figure:.{0 if figure > 100 else 2}f} | {goal} |")
    print(
        f"| From the start until every topic had closed a window, seconds | {round_seconds:.0f}, {cpu:.0f} of CPU | |"
    )
    return all(figure <= goal for _, figure, goal in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the topicdrift binary")
    parser.add_argument("broker", help="HOST:PORT")
    parser.add_argument("--topics", type=int, default=1_000, help="from 50 on, they are read in rotation")
    parser.add_argument("--windows", type=int, default=24, help="to learn from; fewer than 24 leave a smaller state")
    parser.add_argument("--data-dir", action="store_true", help="give the service a cache")
    args = parser.parse_args()
    cluster = Cluster(args.broker, args.topics)
    try:
        with tempfile.TemporaryDirectory() as folder:
            flags = ["--data-dir", "cache"] if args.data_dir else []
            is_met = measure(args.binary.resolve(), cluster, args.windows, flags, Path(folder, "log"))
    finally:
        cluster.delete()
    check(is_met, "every goal is met")


if __name__ == "__main__":
    main()
