"""`run -e` on Apache Kafka: its rate against a consumer that discards, and its growth with the topics."""

import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from harness import ROOT

from . import tenfold
from .bench import MEGABYTE, Bench
from .streams import Stream, made_up_stream
from .table import Ratio, Table
from .timing import Job, Usage, Words, output_of

PARTITIONS = 6
PREFETCHES_MIB = (2, 8, 32, 128)
USUAL_TOPICS = 10
# Enough that half of them are judged against a baseline.
WINDOWS_PER_TOPIC = 40


@dataclass
class Cluster:
    bench: Bench
    address: str

    def client(self, *words: str | int) -> Words:
        return [self.bench.programs.built["broker"], "--broker", self.address, *words]

    def fill(self, stream: Stream, topics: Sequence[str], messages: int, per_window: int) -> int:
        """Gives the bytes that were written."""
        sizes = ["--partitions", str(PARTITIONS), "--messages", str(messages), "--per-window", str(per_window)]
        command = self.client("fill", str(stream.path), *topics, *sizes, "--compression", self.bench.compression)
        return int(output_of(command))

    def discard(self, topic: str, messages: int, size: int, prefetch_mib: int) -> Usage:
        sizes = ["--partitions", str(PARTITIONS), "--messages", str(messages), "--prefetch-mib", str(prefetch_mib)]
        return Job(self.client("discard", topic, *sizes), proof=rf"(?m)^{size}$").measure()

    def run(self, prefix: str, topics: Sequence[str], messages: int) -> Usage:
        binary, place = self.bench.programs.topicdrift, ["-b", self.address, "--prefix", prefix]
        # By default the service holds itself to a rate that spares the cluster.
        flags = ["-t", ",".join(topics), "--from", "beginning", "--max-read-rate", "1TB"]
        used = Job([binary, "run", "-e", *place, *flags]).measure()
        statuses = map(json.loads, output_of([binary, "topics", *place, "-o", "json"]).splitlines())
        judged = {each["topic"]: (each["state"], sum(each["judged_through"].values())) for each in statuses}
        for topic in topics:
            state, count = judged.get(topic, ("missing", 0))
            if count != messages or state == "opaque":
                sys.exit(f"error: {topic} is {state}, with {count} of its {messages} messages judged")
        return used

    def run_idle(self, prefix: str, topic: str) -> Usage:
        """Over one message a partition. The first run under a prefix also creates our own topics."""
        self.fill(self.bench.streams[0], [topic], PARTITIONS, PARTITIONS)
        return self.run(prefix, [topic], PARTITIONS)


@contextmanager
def empty_broker() -> Iterator[str]:
    script = ROOT / "scripts/kafka.sh"
    address = output_of([script, "start"]).strip()
    try:
        yield address
    finally:
        output_of([script, "stop"])


def rate(bench: Bench) -> Iterator[Table]:
    table = Table(
        "`run -e` against a consumer that discards",
        [
            *("Stream", "MB", "Consumer, MB/s", "topicdrift, MB/s", "Messages/s", "CPU s per GB", "Peak MiB"),
            Ratio("Rate against the consumer", at_least=0.7),
            Ratio("The same, less an idle run"),
        ],
    )
    with empty_broker() as address:
        cluster, prefetches = Cluster(bench, address), list(PREFETCHES_MIB)
        cluster.run_idle("rate", "first")
        idle = cluster.run_idle("rate", "idle").seconds
        for index, stream in enumerate(bench.streams):
            # Whole passes, since a part of one may have smaller messages than the rest.
            passes = -(-stream.messages_in(bench.sizes.broker_bytes) // stream.messages)
            topic, messages = f"stream{index}", passes * stream.messages
            size = cluster.fill(stream, [topic], messages, bench.sizes.busy_window_messages)
            tried = {prefetch: cluster.discard(topic, messages, size, prefetch).seconds for prefetch in prefetches}
            prefetches = sorted(tried, key=tried.__getitem__)[:2]
            consumer, ours = tried[prefetches[0]], cluster.run("rate", [topic], messages)
            output_of(cluster.client("delete", topic))
            # The short form can be over as soon as an idle run, and then nothing is taken off.
            megabytes, reading = size / MEGABYTE, ours.seconds - idle if ours.seconds > idle else ours.seconds
            rates = megabytes / consumer, megabytes / ours.seconds, messages / ours.seconds
            costs = ours.cpu_seconds / megabytes * 1000, ours.peak_mib
            table.add(stream.name, megabytes, *rates, *costs, consumer / ours.seconds, consumer / reading)
    table.note = (
        f"An idle run, over {PARTITIONS} messages, took {idle:.1f} s. Compression: {bench.compression}. "
        f"The consumer was last fastest with {prefetches[0]} MiB fetched ahead."
    )
    yield table


def tenfold_topics(bench: Bench) -> Iterator[Table]:
    messages, used = bench.sizes.messages_per_topic, []
    folder = bench.scratch / "topics"
    folder.mkdir(exist_ok=True)
    orders, topics = made_up_stream(folder, messages), [f"orders{index}" for index in range(10 * USUAL_TOPICS)]
    with empty_broker() as address:
        cluster = Cluster(bench, address)
        cluster.fill(orders, topics, messages, messages // WINDOWS_PER_TOPIC)
        for count in (USUAL_TOPICS, len(topics)):
            cluster.run_idle(f"of{count}", f"first{count}")
            used.append(cluster.run(f"of{count}", topics[:count], messages))
    table = tenfold.table("`run -e` of ten times the topics", "Topics")
    table.add(f"{USUAL_TOPICS} to {len(topics)}, of {messages:,} orders each", *tenfold.figures(*used))
    yield table


def thousand_topics(bench: Bench) -> Iterator[Table]:
    """That script prints its own figures."""
    command = [bench.programs.python, ROOT / "scripts/bench_topics.py", bench.programs.topicdrift]
    with empty_broker() as address:
        print("### 1,000 topics on one replica\n", flush=True)
        # A missed goal must not cost the summary of the other parts.
        if status := subprocess.run([*command, address], check=False).returncode:
            print(f"\nscripts/bench_topics.py exited with {status}.")
        print()
    return iter(())
