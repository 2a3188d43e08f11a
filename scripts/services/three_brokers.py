"""Three nodes of Apache Kafka on loopback, each a broker and a controller, that can be killed, frozen and restarted."""

import base64
import json
import os
import signal
import socket
import struct
import subprocess
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient, ClusterMetadata  # type: ignore[attr-defined]

from ..harness import IMPATIENT, ROOT, eventually, free_address

NODES = (1, 2, 3)
JAVA = ["java", "-Xmx320m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
# All else is as Kafka ships it, the timeouts and min.insync.replicas=1 included.
SETTINGS = {
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "default.replication.factor": 3,
    "offsets.topic.num.partitions": 6,
    "transaction.state.log.num.partitions": 6,
    "group.initial.rebalance.delay.ms": 0,
    "log.retention.ms": -1,
    "log.cleaner.dedupe.buffer.size": 8 << 20,
}

# For each partition of each topic, its replicas.
Assignment = dict[str, dict[int, list[int]]]


class Brokers:
    def __init__(self, folder: Path) -> None:
        subprocess.run([ROOT / "scripts/services/kafka.sh", "prepare"], check=True)
        jars = max(Path(os.environ.get("KAFKA_DIR", ROOT / "target/kafka")).glob("jars-*"))
        self.folder, self.java = folder, [*JAVA, "-cp", f"{jars.resolve()}/*"]
        self.addresses = {node: free_address() for node in NODES}
        self.bootstrap = ",".join(self.addresses.values())
        self.processes: dict[int, subprocess.Popen[bytes]] = {}
        self.frozen: set[int] = set()

    def format(self) -> None:
        controllers = {node: free_address() for node in NODES}
        cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        for node in NODES:
            settings = SETTINGS | {
                "node.id": node,
                "controller.quorum.voters": ",".join(f"{voter}@{address}" for voter, address in controllers.items()),
                "listeners": f"PLAINTEXT://{self.addresses[node]},CONTROLLER://{controllers[node]}",
                "log.dirs": self.folder / f"broker{node}",
            }
            text = "".join(f"{key}={value}\n" for key, value in settings.items())
            (self.folder / f"broker{node}.properties").write_text(text, encoding="utf-8")
            self.launch(node, ["kafka.tools.StorageTool", "format", f"--cluster-id={cluster_id}", "-c"])
        for node in NODES:
            if self.processes.pop(node).wait():
                raise RuntimeError((self.folder / f"broker{node}.log").read_text(encoding="utf-8"))

    def launch(self, node: int, arguments: list[str]) -> None:
        with (self.folder / f"broker{node}.log").open("ab") as log:
            command = [*self.java, *arguments, f"broker{node}.properties"]
            self.processes[node] = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)

    def start(self, node: int) -> None:
        self.launch(node, ["kafka.Kafka"])

    def stop(self, node: int, how: signal.Signals) -> None:
        process = self.processes.pop(node)
        process.send_signal(how)
        process.wait()

    def freeze(self, node: int) -> None:
        self.frozen.add(node)
        self.processes[node].send_signal(signal.SIGSTOP)

    def thaw(self, node: int) -> None:
        self.processes[node].send_signal(signal.SIGCONT)
        self.frozen.remove(node)

    def live(self) -> list[int]:
        return sorted(set(self.processes) - self.frozen)

    def admin(self) -> AdminClient:
        addresses = ",".join(self.addresses[node] for node in self.live())
        return AdminClient({"bootstrap.servers": addresses, "log_level": 0, **IMPATIENT})

    def metadata(self) -> ClusterMetadata:
        return self.admin().list_topics(timeout=10)

    def assignment(self) -> Assignment:
        topics = self.metadata().topics
        return {name: {id_: each.replicas for id_, each in topic.partitions.items()} for name, topic in topics.items()}

    def controller(self) -> int:
        """The active one. Clients are told of a broker picked at random instead."""
        state = self.folder / f"broker{self.live()[0]}/__cluster_metadata-0/quorum-state"
        return int(json.loads(state.read_text(encoding="utf-8"))["leaderId"])

    def is_in_sync(self) -> bool:
        """Whether the live brokers, and only they, are listed and have all that they should."""
        with suppress(KafkaException):
            metadata, live = self.metadata(), set(self.live())
            partitions = (each for topic in metadata.topics.values() for each in topic.partitions.values())
            return set(metadata.brokers) == live and all(set(it.isrs) == set(it.replicas) & live for it in partitions)
        return False

    def settle(self) -> None:
        eventually(f"brokers {self.live()} are in sync", self.is_in_sync)

    def reassign(self, wanted: Assignment) -> None:
        """Sends AlterPartitionReassignments, which confluent-kafka lacks, and waits until the replicas have moved."""

        def array(items: list[bytes]) -> bytes:
            assert len(items) < 127, "a longer one needs a varint"
            return bytes([len(items) + 1]) + b"".join(items)

        def partition(id_: int, replicas: list[int]) -> bytes:
            return struct.pack(">i", id_) + array([struct.pack(">i", node) for node in replicas]) + b"\0"

        topics = [
            array([bytes([byte]) for byte in name.encode()]) + array([partition(*it) for it in parts.items()]) + b"\0"
            for name, parts in wanted.items()
        ]
        request = struct.pack(">hhihbi", 45, 0, 1, -1, 0, 30_000) + array(topics) + b"\0"
        host, port = self.addresses[self.live()[0]].split(":")
        with socket.create_connection((host, int(port)), timeout=30) as connection:
            connection.sendall(struct.pack(">i", len(request)) + request)
            connection.recv(4)
        eventually("the partitions have moved", lambda: wanted.items() <= self.assignment().items())


@contextmanager
def three_brokers(folder: Path) -> Iterator[Brokers]:
    """Takes the jars that scripts/services/kafka.sh downloads, from KAFKA_DIR if that is set."""
    brokers = Brokers(folder)
    try:
        brokers.format()
        for node in NODES:
            brokers.start(node)
        brokers.settle()
        yield brokers
    finally:
        for node in list(brokers.processes):
            brokers.stop(node, signal.SIGKILL)
