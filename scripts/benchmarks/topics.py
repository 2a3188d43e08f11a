"""Measure one replica, with default settings, on many topics of 200 fields: memory, bytes fetched, the time to page,
writes, commands and a restart.

Needs confluent-kafka, a broker, Linux and `ss`. Exits 1 if a goal is missed.
"""

import argparse
import json
import os
import random
import re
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

from ..harness import check, cpu_seconds, eventually, fetch, free_address, peak_mib, running

GROUPS = 10
FIELDS = 20 * GROUPS
WINDOW_MILLIS = 300_000
# The windows that are learned from span this long, so that each state has a day and a week still gathering.
HISTORY_MILLIS = 2 * 86_400_000
LEARNED_MESSAGES = 2_160
OPEN_MESSAGES = 600
# In the live window, each topic gets a record this often, so that none is judged early for being idle.
LIVE_STEP_SECONDS = 2
LIVE_SECONDS = 90
# One topic in this many breaks the rule.
BROKEN_EVERY = 20
RULES = "topics: [{match: '*', fields: {g0.id: {required: true}}}]"
# For a busy topic. The simulator's test of a day holds the service to the first two.
SAVES_A_DAY, PROFILES_A_DAY, WINDOWS_A_DAY, HEARTBEATS_A_DAY = 30, 56, 288, 2_880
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


def value(draw: random.Random, number: int, millis: int) -> bytes:
    groups = {f"g{index}": group(draw, number, millis) for index in range(GROUPS)}
    return json.dumps(groups, separators=(",", ":")).encode()


def messages(windows: int) -> list[tuple[int, bytes]]:
    """Timestamps and values: the windows to learn from, and then one that stays open."""
    draw, last = random.Random(1), (int(time.time() * 1000) // WINDOW_MILLIS - 2) * WINDOW_MILLIS
    step = HISTORY_MILLIS // windows // WINDOW_MILLIS * WINDOW_MILLIS
    sizes = [LEARNED_MESSAGES // windows] * windows + [OPEN_MESSAGES]
    times = [
        last - (windows - window) * step + index * WINDOW_MILLIS // size
        for window, size in enumerate(sizes)
        for index in range(size)
    ]
    return [(millis, value(draw, number, millis)) for number, millis in enumerate(times)]


class Cluster:
    """The watched topics, and what the service writes about them."""

    def __init__(self, broker: str, count: int, partitions: int) -> None:
        self.broker, self.partitions, self.prefix = broker, partitions, f"many{secrets.token_hex(4)}"
        self.topics = [f"{self.prefix}-{number:04}" for number in range(count)]
        self.admin = AdminClient({"bootstrap.servers": broker})
        new = [NewTopic(topic, partitions) for topic in self.topics]
        for created in self.admin.create_topics(new, request_timeout=300).values():
            created.result()
        settings = {"compression.type": "lz4", "enable.idempotence": True, "linger.ms": 50, "log_level": 3}
        self.producer = Producer({"bootstrap.servers": broker, **settings})
        self.sent = 0
        self.statuses: dict[str, bytes] = {}
        self.places: dict[tuple[str, int], int] = {}

    def send(self, records: list[tuple[int, bytes]]) -> None:
        for topic in self.topics:
            for number, (millis, data) in enumerate(records, self.sent):
                self.producer.produce(topic, data, partition=number % self.partitions, timestamp=millis)
            while len(self.producer) > 20_000:
                self.producer.poll(0.05)
        self.sent += len(records)
        if self.producer.flush(300):
            check(False, f"each of {len(self.topics)} topics has {self.sent} messages")

    def time_to_page(self) -> float:
        """Keeps every topic busy past the end of a window in which some break the rule. Gives the seconds from that
        end until the last of them has paged."""
        draw, waiting = random.Random(2), set(self.topics[::BROKEN_EVERY])
        # The records' clock trails the wall clock, by so much that a window ends in LIVE_SECONDS.
        end_millis, end = int(time.time() * 1000) // WINDOW_MILLIS * WINDOW_MILLIS, time.monotonic() + LIVE_SECONDS
        events = Consumer({"bootstrap.servers": self.broker, "group.id": "none", "enable.auto.commit": False})
        events.assign([TopicPartition(f"{self.prefix}.events", 0, 0)])
        is_first, paged_at = True, end
        while waiting and (now := time.monotonic()) < end + LOADING_SECONDS:
            millis = end_millis + int((now - end) * 1000)
            data = value(draw, self.sent, millis)
            for topic in self.topics:
                sent = data.replace(b'"id"', b'"di"', 1) if is_first and topic in waiting else data
                self.producer.produce(topic, sent, partition=self.sent % self.partitions, timestamp=millis)
            self.sent, is_first = self.sent + 1, False
            while (left := now + LIVE_STEP_SECONDS - time.monotonic()) > 0:
                self.producer.poll(0)
                event = json.loads(record.value() or b"{}") if (record := events.poll(left)) else {}
                if event.get("severity") == "page" and event["topic"] in waiting:
                    waiting.remove(event["topic"])
                    paged_at = time.monotonic()
        events.close()
        check(not waiting and self.producer.flush(300) == 0, "every topic that broke the rule has paged", waiting)
        return paged_at - end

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

    def await_judgement(self, topics: list[str]) -> None:
        deadline, left = time.monotonic() + LOADING_SECONDS, set(topics)
        while left and time.monotonic() < deadline:
            time.sleep(1)
            self.statuses.update(self.read("status"))
            for topic in left & self.statuses.keys():
                status = json.loads(self.statuses[topic])
                if status["state"] == "stalled":
                    check(False, "no topic is quarantined", status)
                if (status["state"], sum(status["judged_through"].values())) == ("watching", self.sent):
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


def socket_bytes(pid: int, counter: str) -> int:
    """One of the kernel's counters, summed over the connections that a process has open."""
    sockets = subprocess.check_output(["ss", "--tcp", "--info", "--processes", "--numeric", "--oneline"], text=True)
    own = [line for line in sockets.splitlines() if f"pid={pid}," in line]
    return sum(int(count) for line in own for count in re.findall(rf"\b{counter}:(\d+)", line))


def seconds(command: list[str | Path]) -> float:
    started = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def measure(binary: Path, cluster: Cluster, windows: int, flags: list[str], log: Path) -> bool:
    address, ours = free_address(), ["-b", cluster.broker, "--prefix", cluster.prefix]
    rules = log.with_name("rules.yaml")
    rules.write_text(RULES, encoding="utf-8")
    run: list[str | Path] = [binary, "run", *ours, "--config", rules, "--listen", address, *flags]
    command = [*run, "-t", f"{cluster.prefix}-*"]
    records = messages(windows)
    cluster.send(records)
    stored = socket_bytes(os.getpid(), "bytes_acked")

    # A tenth of the topics show what the process takes anyway. The full run then restores these, and learns the rest.
    few = cluster.topics[::10]
    with running([*run, "-t", f"{cluster.prefix}-*0"], log) as service:
        eventually("the service is ready", lambda: fetch(f"http://{address}/readyz"))
        cluster.await_judgement(few)
        few_peak, fetched = peak_mib(service), socket_bytes(service.pid, "bytes_received")
    with running(command, log) as service:
        eventually("it is ready for all topics", lambda: fetch(f"http://{address}/readyz"))
        cluster.await_judgement(cluster.topics)
        learning_peak, learning_cpu = peak_mib(service), cpu_seconds(service)
        fetched += socket_bytes(service.pid, "bytes_received")
        paging = cluster.time_to_page()
        live_peak, live_cpu, stopped_at = peak_mib(service), cpu_seconds(service) - learning_cpu, time.monotonic()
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
        cluster.await_judgement(cluster.topics)
        round_seconds, cpu = time.monotonic() - started_at, cpu_seconds(service)
        listing = max(seconds([binary, "topics", *ours]) for _ in range(3))
        showing = max(seconds([binary, "show", topic, *ours]) for topic in random.sample(cluster.topics, 5))
        peak = peak_mib(service)
    state, written = cluster.written_a_day()

    # The live run stops at its last page, when other topics may have yet to close their window.
    per_field = (max(live_peak, peak) - few_peak) * 1024 / ((len(cluster.topics) - len(few)) * FIELDS)
    rows = [
        (f"Peak resident while learning, which took {learning_cpu:.0f} CPU seconds, MiB", learning_peak, 1536),
        ("Peak resident after a live window too, MiB", live_peak, 1536),
        ("Peak resident after a restart, MiB", peak, 1536),
        (f"For each field past a tenth of the topics ({few_peak:.0f} MiB), KiB", per_field, 6),
        # Beside the records come lookups, a restored state for each of the few, and their open window again.
        (f"Bytes received for each of the {stored / 1e9:.2f} GB that were produced", fetched / stored, 1.1),
        (f"From a window's end until the last page, with {live_cpu:.0f} CPU seconds in all, seconds", paging, 15),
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
    parser.add_argument("--topics", type=int, default=1_000)
    parser.add_argument("--partitions", type=int, default=1, help="of each topic")
    parser.add_argument("--windows", type=int, default=24, help="to learn from; fewer than 24 leave a smaller state")
    parser.add_argument("--data-dir", action="store_true", help="give the service a cache")
    args = parser.parse_args()
    cluster = Cluster(args.broker, args.topics, args.partitions)
    try:
        with tempfile.TemporaryDirectory() as folder:
            flags = ["--data-dir", "cache"] if args.data_dir else []
            is_met = measure(args.binary.resolve(), cluster, args.windows, flags, Path(folder, "log"))
    finally:
        cluster.delete()
    check(is_met, "every goal is met")


if __name__ == "__main__":
    main()
