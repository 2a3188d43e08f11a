"""Check that a cluster and data directories which a release wrote carry on under a new build.

The release watches the first part of a story, twice over, and an operator decides on its incidents. One copy then
goes on under the release and the other under the new build, and both must give the same events.
"""

import argparse
import base64
import json
import subprocess
import tarfile
import tempfile
import threading
import uuid
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from ..harness import PATIENCE_SECONDS, check
from .upgrade_story import CONFIG, PARTITIONS, REGISTRY, TOPICS, Json, records

OWN_TOPICS = ["state", "status", "events", "history", "commands"]
LONGEST_MUTE = "366d"


class Registry(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        answer = REGISTRY.get(self.path.split("?")[0], "")
        self.send_response_only(200 if answer else 404)
        self.end_headers()
        self.wfile.write(answer.encode())


@dataclass
class Stage:
    folder: Path
    broker: str
    registry: str
    # Source topics are `<stem>-orders` and so on.
    stem: str

    def produce(self, is_after: bool) -> None:
        producer = Producer({"bootstrap.servers": self.broker, "enable.idempotence": True})
        for name in TOPICS:
            dump = list(records(name, is_after))
            self.dump(name, is_after).write_text(as_lines(dump), encoding="utf-8")
            for record in dump:
                value, headers = record["payload"].encode("latin-1"), dict([record["headers"]])
                place = {"partition": record["partition"], "timestamp": record["ts"]}
                producer.produce(f"{self.stem}-{name}", value, headers=headers, **place)
        check(producer.flush(PATIENCE_SECONDS) == 0, "the records are produced")

    def dump(self, name: str, is_after: bool) -> Path:
        return self.folder / f"{name}.{'after' if is_after else 'before'}.jsonl"

    def own_records(self, suffix: str) -> list[Json]:
        settings = {"bootstrap.servers": self.broker, "group.id": self.stem, "enable.partition.eof": True}
        consumer, found = Consumer({**settings, "enable.auto.commit": False}), []
        consumer.assign([TopicPartition(f"{self.stem}.{suffix}", 0, 0)])
        while (record := consumer.poll(PATIENCE_SECONDS)) is not None and not record.error():
            value = record.value()
            found.append({"key": (record.key() or b"").decode(), "value": value and base64.b64encode(value).decode()})
        error = record.error() if record is not None else None
        check(error and error.code() == KafkaError._PARTITION_EOF, f"the {suffix} topic is read to its end", error)
        consumer.close()
        return found


@dataclass
class Deployment:
    stage: Stage
    # `cluster`, `local` or `replay`
    kind: str
    # Its prefix or its data directory.
    name: str

    def command(self, binary: Path, *arguments: str) -> list[Json]:
        place = (
            ["-b", self.stage.broker, "--prefix", self.name] if self.kind == "cluster" else ["--data-dir", self.name]
        )
        line = [str(binary), *arguments, *place, "-o", "json"]
        done = subprocess.run(line, cwd=self.stage.folder, capture_output=True, text=True, check=False)
        if done.returncode not in ((0, 1) if arguments[0] == "replay" else (0,)):
            check(False, f"{' '.join(line)} succeeds", done.stderr)
        return [json.loads(line) for line in done.stdout.splitlines()]

    def watch(self, binary: Path, is_after: bool) -> None:
        stage = self.stage
        if self.kind == "replay":
            # A dump of Avro would need its bytes as kcat writes them.
            for name in [name for name in TOPICS if name != "payments"]:
                self.command(binary, "replay", stage.dump(name, is_after).name, "-t", name, "--config", "config.yaml")
            return
        flags = ["-e", "-t", f"{stage.stem}-*", "--config", "config.yaml", "-r", stage.registry]
        flags += ["--local", "-b", stage.broker] if self.kind == "local" else ["--data-dir", f"{self.name}.cache"]
        # Without `--from`, a build that had lost the state would learn the rest in silence, and miss its events.
        self.command(binary, "run", *flags, *([] if is_after else ["--from", "beginning"]))

    def begin(self, release: Path) -> None:
        self.watch(release, is_after=False)
        orders = "orders" if self.kind == "replay" else f"{self.stage.stem}-orders"

        def decide(*arguments: str) -> None:
            self.command(release, *arguments, "--by", "ana", "--reason", "agreed", "--wait", "0s")

        decide("accept", "--topic", orders, "--kind", "value_added")
        decide("mute", "--topic", orders, "--kind", "field_removed", "--for", LONGEST_MUTE)
        decide("purge", orders, "customer.town")
        if self.kind == "cluster":
            self.watch(release, is_after=False)
        # On a cluster, this one is left for the next version to apply.
        decide("accept", "--topic", orders, "--kind", "field_added")

    def carry_on(self, release: Path, binary: Path) -> list[str]:
        """Gives the new events, such as `orders opened ticket unit_changed weight`, in order of name."""
        before = self.command(release, "events")
        self.watch(binary, is_after=True)
        after = self.command(binary, "events")
        ids = [event["id"] for event in after]
        check(len(set(ids)) == len(ids), f"{self.name} has no event twice")
        check(ids[: len(before)] == [event["id"] for event in before], f"{self.name} keeps its {len(before)} events")
        known = {event["incident"] for event in before}
        return sorted(describe(event, event["incident"] in known) for event in after[len(before) :])


def describe(event: Json, is_known: bool) -> str:
    words = [event["topic"].split("-")[-1], event["state"], event["severity"], event["kind"], event["path"] or "-"]
    return " ".join([*words, "known" if is_known else "new"])


def as_lines(documents: list[Json]) -> str:
    return "".join(json.dumps(document, separators=(",", ":")) + "\n" for document in documents)


def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    return member.replace(mtime=0, uid=0, gid=0, uname="", gname="", deep=False)


def check_upgrade(stage: Stage, release: Path, binary: Path, fixture: tarfile.TarFile) -> None:
    def keep(name: str, text: str | None = None) -> None:
        if text is not None:
            (stage.folder / name).write_text(text, encoding="utf-8")
        fixture.add(stage.folder / name, name, filter=anonymous)

    names = {"cluster": stage.stem, "local": "local", "replay": "replay"}
    pairs = [(Deployment(stage, kind, name), Deployment(stage, kind, f"{name}_old")) for kind, name in names.items()]
    admin = AdminClient({"bootstrap.servers": stage.broker})
    topics = [NewTopic(f"{stage.stem}-{name}", PARTITIONS, config={"retention.ms": "-1"}) for name in TOPICS]
    # With one shard, a test can give the topics other names.
    topics += [NewTopic(f"{each.name}.state", 1, config={"cleanup.policy": "compact"}) for each in pairs[0]]
    for created in admin.create_topics(topics).values():
        created.result()

    keep("config.yaml", CONFIG)
    cluster_id = admin.list_topics(timeout=PATIENCE_SECONDS).cluster_id
    keep("setting.json", json.dumps({"prefix": stage.stem, "cluster_id": cluster_id, "registry": REGISTRY}))
    stage.produce(is_after=False)
    for upgraded, undisturbed in pairs:
        upgraded.begin(release)
        undisturbed.begin(release)
    keep("local")
    keep("replay")
    for suffix in OWN_TOPICS:
        own = stage.own_records(suffix)
        compacted = list({record["key"]: record for record in own}.values())
        keep(f"topicdrift.{suffix}.jsonl", as_lines(compacted if suffix in ("state", "status") else own))

    stage.produce(is_after=True)
    for name in TOPICS:
        keep(stage.dump(name, is_after=False).name)
        keep(stage.dump(name, is_after=True).name)
    for upgraded, undisturbed in pairs:
        query = ["sql", "select * from column_info"]
        trail = upgraded.command(release, *query)
        if upgraded.kind == "replay":
            keep("replay.trail.jsonl", as_lines(trail))
        expected = undisturbed.carry_on(release, release)
        keep(f"{upgraded.kind}.expected.txt", "".join(f"{line}\n" for line in expected))
        found = upgraded.carry_on(release, binary)
        check(expected and found == expected, f"{upgraded.name} gives the release's {len(expected)} events", found)
        rows = [len(upgraded.command(binary, *query)), len(undisturbed.command(release, *query))]
        check(rows[0] == rows[1] >= len(trail), f"{upgraded.name} has the release's {rows[1]} intervals", rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path, help="the released binary")
    parser.add_argument("binary", type=Path, help="the new build")
    parser.add_argument("broker")
    parser.add_argument("--fixture", type=Path, help="keep what the release wrote in this .tar.xz")
    arguments = parser.parse_args()
    registry = ThreadingHTTPServer(("127.0.0.1", 0), Registry)
    threading.Thread(target=registry.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        address, stem = f"http://127.0.0.1:{registry.server_port}", f"test{uuid.uuid4().hex[:8]}"
        with tarfile.open(arguments.fixture or Path(folder, "unused.tar.xz"), "w:xz") as fixture:
            stage = Stage(Path(folder), arguments.broker, address, stem)
            check_upgrade(stage, arguments.release.resolve(), arguments.binary.resolve(), fixture)


if __name__ == "__main__":
    main()
