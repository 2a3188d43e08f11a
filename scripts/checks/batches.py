"""Check that a batch which inflates to 150 MB is read, or skipped as a gap, quickly and in little memory. Needs Linux."""

import argparse
import json
import multiprocessing
import os
import re
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from ..harness import check

INFLATED_BYTES = 150_000_000
MAX_MIB = 512
MAX_SECONDS = 20
ORDINARY = 50
# The codec, the batch's records, and whether they are skipped.
CASES = [
    ("zstd", 150_000, True),
    ("gzip", 1, True),
    ("gzip", 150, False),
    ("lz4", 1, True),
    ("snappy", 150, False),
]


def write(broker: str, topic: str, codec: str, records: int) -> None:
    """The huge batch lies between two ordinary ones."""
    sizes = {"message.max.bytes": 10**9, "batch.size": 10**9, "batch.num.messages": 10**6, "linger.ms": 60_000}
    queue = {"queue.buffering.max.messages": 10**6, "enable.idempotence": True}
    producer = Producer({"bootstrap.servers": broker, "compression.type": codec, **sizes, **queue})
    producer.list_topics(topic)
    for count, length in ((ORDINARY, 1), (records, INFLATED_BYTES // records), (ORDINARY, 1)):
        value = b'{"text": "' + b"x" * length + b'"}'
        for _ in range(count):
            producer.produce(topic, value, partition=0)
        producer.flush()


def check_topic(binary: Path, broker: str, topic: str, case: tuple[str, int, bool]) -> None:
    codec, records, is_skipped = case
    flags = ["--local", "-e", "--from", "beginning", "--max-memory", f"{MAX_MIB}MiB", "-o", "json"]
    with tempfile.TemporaryFile("w+") as printed, tempfile.TemporaryFile("w+") as logged:
        started = time.monotonic()
        process = subprocess.Popen([binary, "run", "-b", broker, "-t", topic, *flags], stdout=printed, stderr=logged)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, mib = time.monotonic() - started, usage.ru_maxrss / 1024
        printed.seek(0)
        logged.seek(0)
        events, log = [json.loads(line) for line in printed], logged.read()
    missed = sum(event["observed"]["missed_offsets"] for event in events if event["kind"] == "data_gap")
    read = sum(map(int, re.findall(r"read (\d+) messages", log)))
    is_counted = (missed, read) == ((records, 2 * ORDINARY) if is_skipped else (0, records + 2 * ORDINARY))
    check(
        status == 0 and is_counted and seconds < MAX_SECONDS and mib < MAX_MIB,
        f"a {codec} batch of {records} is {'skipped' if is_skipped else 'read'}: {seconds:.1f} s, {mib:.0f} MiB",
        log,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("broker", help="HOST:PORT")
    args = parser.parse_args()
    admin = AdminClient({"bootstrap.servers": args.broker})
    for case in CASES:
        topic = f"batches-{uuid.uuid4().hex[:6]}"
        # Snappy cannot bring so much down to the usual megabyte.
        admin.create_topics([NewTopic(topic, 1, config={"max.message.bytes": "10000000"})])[topic].result()
        # A process inherits its parent's peak of memory, so another one holds the batch.
        writer = multiprocessing.get_context("spawn").Process(target=write, args=(args.broker, topic, *case[:2]))
        writer.start()
        writer.join()
        check_topic(args.binary, args.broker, topic, case)
        admin.delete_topics([topic])[topic].result()


if __name__ == "__main__":
    main()
