"""Starts the services of docker-compose.yml with its very settings, but for the registry. scripts/checks/deployment.sh runs it."""

import json
import socket
import subprocess
import sys
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from ..harness import ROOT, check, eventually, get_status, running
from ..services.container import Container

Json = dict[str, Any]

HOSTS = b"127.0.0.1 localhost kafka registry\n"
TOPICS = "http://127.0.0.1:8080/api/v1/topics"


def start_kafka(service: Json, jars: Path, folder: Path) -> AbstractContextManager[object]:
    """The image turns each KAFKA_ variable into a property in this way."""
    settings = {
        name.removeprefix("KAFKA_").lower().replace("_", "."): it for name, it in service["environment"].items()
    }
    lines = [f"{key}={value}\n" for key, value in (settings | {"log.dirs": "kafka"}).items()]
    (folder / "server.properties").write_text("".join(lines), encoding="utf-8")
    (folder / "hosts").write_bytes(HOSTS + f"127.0.0.1 {socket.gethostname()}".encode())
    java = ["java", "-XX:TieredStopAtLevel=1", "-Djdk.net.hosts.file=hosts", "-cp", f"{jars}/*"]
    storage = ["kafka.tools.StorageTool", "format", "--cluster-id=AAAAAAAAAAAAAAAAAAAAZw", "-c", "server.properties"]
    subprocess.run([*java, *storage], cwd=folder, capture_output=True, check=True)
    return running([*java, "kafka.Kafka", "server.properties"], folder / "kafka.log")


def create_topic_of(health_check: list[str]) -> None:
    """It goes through the listener for the host, which that tests too."""
    flags = dict(word.split("=") for word in health_check if "=" in word)
    admin = AdminClient({"bootstrap.servers": "localhost:9092", "log_level": 0})
    admin.create_topics([NewTopic(flags["--topic"], int(flags["--partitions"]))])[flags["--topic"]].result()


def container(service: Json, binary: Path, root: Path) -> Container:
    variables = {name: value for name, value in service.get("environment", {}).items() if value is not None}
    made = Container(binary, root, variables)
    made.add_file("/etc/hosts", HOSTS)
    for path in service["tmpfs"]:
        made.add_volume(path)
    for volume in service.get("volumes", []):
        if volume["type"] == "bind":
            made.add_file(volume["target"], Path(volume["source"]).read_bytes())
        else:
            made.add_volume(volume["target"])
    return made


def read_services(*variables: str) -> Json:
    command = ["env", "--unset=TOPICDRIFT_TOKEN", *variables, "docker-compose", "config", "--format=json"]
    return dict(json.loads(subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout)["services"])


def main(binary: Path, jars: Path, folder: Path) -> None:
    services = read_services()
    hosts = {port["host_ip"] for service in services.values() for port in service.get("ports", [])}
    check(hosts == {"127.0.0.1"}, "ports are published only on loopback", hosts)
    shop, watcher = (container(services[name], binary, folder / name) for name in ("shop", "topicdrift"))
    health_check = services["topicdrift"]["healthcheck"]["test"][1:]
    check(watcher.attempt(health_check).returncode == 2, "the health check fails while nothing runs")
    with start_kafka(services["kafka"], jars, folder):
        create_topic_of(services["kafka"]["healthcheck"]["test"])
        with shop.start(services["shop"]["command"]), watcher.start(services["topicdrift"]["command"]):
            eventually("the health check passes", lambda: watcher.attempt(health_check).returncode == 0)
            events = ["topicdrift", "events", "-o", "json"]
            lines = eventually("the shop drifts", lambda: watcher.attempt(events).stdout).splitlines()
            first = json.loads(lines[0])
            found = [first[key] for key in ("kind", "path", "owners")]
            check(found == ["field_removed", "order.referrer", ["checkout"]], "its first event is the story's", lines)
            check(get_status(TOPICS) == 200, "the page answers")
        guarded = read_services("TOPICDRIFT_TOKEN=not-a-secret")["topicdrift"]
        watcher = container(guarded, binary, folder / "guarded")
        with watcher.start(guarded["command"]):
            eventually("the health check passes with a token", lambda: watcher.attempt(health_check).returncode == 0)
            statuses = [get_status(TOPICS, token) for token in (None, "not-a-secret")]
            check(statuses == [401, 200], "the page then needs it", statuses)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
