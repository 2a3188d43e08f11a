"""The CPU time of `run -e` on busy windows, against kcat reading the same topic from Apache Kafka."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle, islice

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from ..harness import PATIENCE_SECONDS, ROOT
from .bench import MEGABYTE, Bench
from .lengthen import BUSY_WINDOW_SECONDS
from .streams import Stream
from .table import Ratio, Table
from .timing import Job, Usage, output_of

PARTITIONS = 6


@contextmanager
def empty_broker() -> Iterator[str]:
    script = ROOT / "scripts/services/kafka.sh"
    address = output_of([script, "start"]).strip()
    try:
        yield address
    finally:
        output_of([script, "stop"])


def fill(bench: Bench, broker: str, topic: str, stream: Stream, messages: int) -> None:
    """Writes the stream over and over, with evenly spaced times that end now."""
    batching = {"compression.type": bench.compression, "linger.ms": 50, "delivery.report.only.error": True}
    producer = Producer({"bootstrap.servers": broker, "enable.idempotence": True, "log_level": 3, **batching})
    step = BUSY_WINDOW_SECONDS * 1000 / bench.sizes.busy_window_messages
    start = time.time() * 1000 - messages * step
    for index, line in enumerate(islice(cycle(stream.lines()), messages)):
        producer.produce(topic, line, partition=index % PARTITIONS, timestamp=int(start + index * step))
        # The producer's queue holds 100,000 messages.
        if index % 50_000 == 0:
            producer.flush(PATIENCE_SECONDS)
    producer.flush(PATIENCE_SECONDS)


def run_to_the_end(bench: Bench, broker: str, topic: str, messages: int, prefix: str) -> Usage:
    binary, place = bench.programs.topicdrift, ["-b", broker, "--prefix", prefix]
    # By default the service holds itself to a rate that spares the cluster.
    used = Job([binary, "run", "-e", *place, "-t", topic, "--from", "beginning", "--max-read-rate", "1TB"]).measure()
    status = json.loads(output_of([binary, "topics", *place, "-o", "json"]))
    if (judged := sum(status["judged_through"].values())) != messages or status["state"] == "opaque":
        sys.exit(f"error: {topic} is {status['state']}, with {judged} of its {messages} messages judged")
    return used


def against_kcat(bench: Bench) -> Iterator[Table]:
    columns = ["Stream", "MB", "kcat, s", "topicdrift, s", "CPU s per GB", "topicdrift, MB/s", "Peak MiB"]
    table = Table("CPU time of `run -e`", [*columns, Ratio("Cost against kcat", at_most=3)])
    table.note = f"Windows of {bench.sizes.busy_window_messages:,} messages. Compression: {bench.compression}."
    with empty_broker() as broker:
        admin = AdminClient({"bootstrap.servers": broker})
        for index, stream in enumerate(bench.streams):
            # Whole passes, since a part of one may have smaller messages than the rest.
            passes = -(-stream.messages_in(bench.sizes.broker_bytes) // stream.messages)
            topic, messages = f"stream{index}", passes * stream.messages
            admin.create_topics([NewTopic(topic, PARTITIONS)])[topic].result()
            fill(bench, broker, topic, stream, messages)
            kcat = Job(["kcat", "-b", broker, "-t", topic, "-C", "-e", "-q", "-f", ""])
            # Each run has a prefix of its own, or it would resume at the end.
            rounds = [
                (kcat.measure(), run_to_the_end(bench, broker, topic, messages, f"run{index}-{number}"))
                for number in range(bench.sizes.broker_rounds)
            ]
            admin.delete_topics([topic])[topic].result()
            theirs, ours = (min(runs, key=lambda run: run.cpu_seconds) for runs in zip(*rounds, strict=True))
            megabytes = passes * (stream.size - stream.messages) / MEGABYTE
            costs = theirs.cpu_seconds, ours.cpu_seconds, ours.cpu_seconds / megabytes * 1000
            ratio = ours.cpu_seconds / theirs.cpu_seconds
            table.add(stream.name, megabytes, *costs, megabytes / ours.seconds, ours.peak_mib, ratio)
    yield table
