"""Installs the chart on a real kube-apiserver, and starts the pod that it describes beside a secured broker.

scripts/checks/deployment.sh runs it.
"""

import base64
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from confluent_kafka import Producer
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
)
from confluent_kafka.cimpl import NewTopic

from ..harness import ROOT, check, eventually, fetch, get_status, receive, running
from ..services.container import USER, Container

Json = dict[str, Any]

CHART = ROOT / "helm"
PLAIN_BROKER, SASL_BROKER, MUTUAL_BROKER = "127.0.0.1:19092", "127.0.0.1:19142", "127.0.0.1:19143"
PASSWORD = "not-a-secret"
SLACK = "127.0.0.1:19200"
POD = "http://127.0.0.1:8080"


def attempt(*words: str | Path, given: object = None) -> "subprocess.CompletedProcess[str]":
    return subprocess.run(words, input=json.dumps(given), capture_output=True, text=True, check=False)


def run(*words: str | Path, given: object = None) -> str:
    done = attempt(*words, given=given)
    if done.returncode != 0 or "Warning:" in done.stderr:
        sys.exit(f"error: {' '.join(map(str, words))}\n{done.stdout}{done.stderr}")
    return done.stdout


def get(kind: str, name: str) -> Json:
    return dict(json.loads(run("kubectl", "get", kind, name, "-o", "json")))


@contextmanager
def api_server(folder: Path) -> Iterator[None]:
    """Its one namespace admits only pods that meet the `restricted` standard."""
    (folder / "tokens.csv").write_text("token,admin,1,system:masters\n", encoding="utf-8")
    key = folder / "accounts.key"
    run("openssl", "genrsa", "-out", key)
    os.environ["KUBECONFIG"] = str(folder / "kubeconfig")
    run("kubectl", "config", "set-cluster", "test", "--server=https://127.0.0.1:6443", "--insecure-skip-tls-verify")
    run("kubectl", "config", "set-credentials", "admin", "--token=token")
    run("kubectl", "config", "set-context", "test", "--cluster=test", "--user=admin", "--namespace=kafka")
    run("kubectl", "config", "use-context", "test")
    flags = f"""--etcd-servers=http://127.0.0.1:2379 --cert-dir=api --token-auth-file=tokens.csv --bind-address=127.0.0.1
        --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --service-cluster-ip-range=10.0.0.0/24
        --service-account-issuer=test --service-account-key-file={key} --service-account-signing-key-file={key}
        --disable-admission-plugins=ServiceAccount"""
    with running(["etcd"], folder / "etcd.log"), running(["kube-apiserver", *flags.split()], folder / "api.log") as api:
        eventually("kube-apiserver is ready", lambda: attempt("kubectl", "get", "--raw=/readyz").returncode == 0)
        run("kubectl", "create", "namespace", "kafka")
        run("kubectl", "label", "namespace", "kafka", "pod-security.kubernetes.io/enforce=restricted")
        define("monitoring.coreos.com", "ServiceMonitor")
        define("kafka.strimzi.io", "KafkaUser")
        yield
        # An orderly stop takes 40 seconds.
        api.kill()


def define(group: str, kind: str) -> None:
    """An operator's kind of object, with any content."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    plural, versions = f"{kind.lower()}s", [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    spec = {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions}
    head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    run("kubectl", "create", "-f", "-", given=head | {"metadata": {"name": f"{plural}.{group}"}, "spec": spec})
    run("kubectl", "wait", "--for=condition=Established", f"crd/{plural}.{group}")


def create(kind: str, name: str, files: dict[str, str]) -> None:
    words = ["secret", "generic"] if kind == "secret" else [kind]
    run("kubectl", "create", *words, name, *(f"--from-literal={key}={text}" for key, text in files.items()))


def grant(user: Json) -> None:
    """As Strimzi's operator would, but to the test broker's user."""
    types = {"topic": ResourceType.TOPIC, "group": ResourceType.GROUP, "transactionalId": ResourceType.TRANSACTIONAL_ID}
    patterns = {"literal": ResourcePatternType.LITERAL, "prefix": ResourcePatternType.PREFIXED}
    operations = {operation.name.title().replace("_", ""): operation for operation in AclOperation}
    acls = [
        AclBinding(
            types[rule["resource"]["type"]],
            rule["resource"]["name"],
            patterns[rule["resource"]["patternType"]],
            "User:watcher",
            "*",
            operations[operation],
            AclPermissionType.ALLOW,
        )
        for rule in user["spec"]["authorization"]["acls"]
        for operation in rule["operations"]
    ]
    admin = AdminClient({"bootstrap.servers": PLAIN_BROKER})
    for done in [*admin.create_acls(acls).values(), *admin.create_topics([NewTopic("orders", 1)]).values()]:
        done.result()


def secret_at(reference: Json) -> str:
    return base64.b64decode(get("secret", reference["name"])["data"][reference["key"]]).decode()


def value_of(variable: Json) -> str:
    if "valueFrom" in variable:
        return secret_at(variable["valueFrom"]["secretKeyRef"])
    return str(variable["value"]).replace("$$", "$")


def files_of(volume: Json) -> dict[str, bytes]:
    if "projected" in volume:
        maps = [get("configmap", source["configMap"]["name"]) for source in volume["projected"]["sources"]]
        return {name: text.encode() for each in maps for name, text in each["data"].items()}
    data = get("secret", volume["secret"]["secretName"])["data"]
    items = volume["secret"].get("items", [{"key": key, "path": key} for key in data])
    return {item["path"]: base64.b64decode(data[item["key"]]) for item in items}


@contextmanager
def pod_of(release: str, binary: Path, folder: Path) -> Iterator[Container]:
    """Does what the StatefulSet's controller and a kubelet would, and waits for both probes."""
    spec = get("statefulset", release)["spec"]
    pod, (described,) = spec["template"]["spec"], spec["template"]["spec"]["containers"]
    claims = [claim["metadata"]["name"] for claim in spec.get("volumeClaimTemplates", [])]
    pod["volumes"] += [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]
    made = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": f"{release}-0"}, "spec": pod}
    run("kubectl", "create", "-f", "-", given=made)
    user = "{runAsUser}:{runAsGroup}".format(**pod["securityContext"])
    check(user == USER, f"the pod of {release} is admitted as `restricted`, and runs as the image's user")

    environment = {each["name"]: value_of(each) for each in described["env"]}
    container = Container(binary, folder / release, environment)
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    for mount in described["volumeMounts"]:
        if mount.get("readOnly"):
            for name, content in files_of(volumes[mount["name"]]).items():
                container.add_file(f"{mount['mountPath']}/{name}", content)
        else:
            container.add_volume(mount["mountPath"])
    ports = {port["name"]: port["containerPort"] for port in described["ports"]}
    with container.start([word.replace("$$", "$") for word in described["args"]]) as process:
        for probe in (described["livenessProbe"]["httpGet"], described["readinessProbe"]["httpGet"]):
            url = f"http://127.0.0.1:{ports[probe['port']]}{probe['path']}"
            eventually(f"{probe['path']} answers", lambda url=url: fetch(url))  # type: ignore[misc]
        yield container
        process.terminate()
        check(process.wait(pod["terminationGracePeriodSeconds"]) == 0, "it stops cleanly within the grace period")


def check_refusals() -> None:
    for values, cause in [
        ({}, "no broker is given"),
        ({"kafka": {"broker": "a:1"}}, "broker"),
        ({"kafka": {"brokers": "a:1"}, "replicas": "two"}, "replicas"),
        ({"kafka": {"brokers": "a:1", "properties": {"sasl.password": "hunter2"}}}, "would show sasl.password"),
        ({"kafka": {"brokers": "a:1"}, "config": {"receivers": {"a": {"slack": {"url": "hunter2"}}}}}, "its secret"),
    ]:
        done = attempt("helm", "template", CHART, "-f", "-", given=values)
        holds = done.returncode != 0 and cause in done.stderr and "hunter2" not in done.stderr
        check(holds, f"the chart refuses {json.dumps(values)}", done.stderr)


def check_strimzi_example(binary: Path, tls: Path, folder: Path) -> None:
    run("kubectl", "apply", "-f", CHART / "examples/strimzi-user.yaml")
    grant(get("kafkauser", "topicdrift"))
    module = "org.apache.kafka.common.security.scram.ScramLoginModule"
    create("secret", "topicdrift", {"sasl.jaas.config": f'{module} required username="watcher" password="{PASSWORD}";'})
    create("secret", "my-cluster-cluster-ca-cert", {"ca.crt": (tls / "ca.pem").read_text(encoding="utf-8")})
    create("secret", "slack", {"url": f"http://{SLACK}/hook\n"})
    values = {"kafka": {"brokers": SASL_BROKER}, "serviceMonitor": {"enabled": True}}
    files = ["-f", str(CHART / "examples/strimzi-values.yaml"), "-f", "-"]
    run("helm", "lint", "--strict", CHART, *files, given=values)
    notes = run("helm", "install", "topicdrift", CHART, *files, given=values)

    messages = receive(SLACK)
    with pod_of("topicdrift", binary, folder) as container:
        producer = Producer({"bootstrap.servers": PLAIN_BROKER})
        producer.produce("orders", b'{"order": {}}')
        producer.flush()
        eventually("a broken rule reaches Slack's stand-in", lambda: "order.id" in json.dumps(messages))
        printed = [container.execute(line.split(" -- ")[1]) for line in notes.splitlines() if " exec " in line]
        check("order.id" in printed[-1], "the notes' commands show the incident", printed)
        monitor, service = get("servicemonitor", "topicdrift")["spec"], get("service", "topicdrift")
        ports = {port["name"]: port["port"] for port in service["spec"]["ports"]}
        (endpoint,) = monitor["endpoints"]
        url = f"http://127.0.0.1:{ports[endpoint['port']]}{endpoint['path']}"
        scraped = get_status(url, secret_at(endpoint["authorization"]["credentials"]))
        is_selected = monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
        check(is_selected and scraped == 200, "the ServiceMonitor leads to the metrics")
        check(b"topicdrift_build_info" in fetch(url), "a Prometheus with no token gets them too")
        token = run("sh", "-c", next(line for line in notes.splitlines() if " get secret " in line))
        statuses = [get_status(f"{POD}/api/v1/topics", offered) for offered in (None, token)]
        check(statuses == [401, 200], "the page needs the token that the notes' command prints", statuses)
        check(len({token, container.environment["TOPICDRIFT_HASH_KEY"]}) == 2, "the hash key is another secret")

    before, keys = get("statefulset", "topicdrift")["spec"]["template"], get("secret", "topicdrift-keys")["data"]
    run("helm", "upgrade", "topicdrift", CHART, "--reuse-values", "--set=config.cluster=renamed")
    check(get("statefulset", "topicdrift")["spec"]["template"] != before, "a new config rolls the pods")
    check(get("secret", "topicdrift-keys")["data"] == keys, "an upgrade keeps the token and the hash key")
    run("helm", "uninstall", "topicdrift")
    run("helm", "install", "topicdrift", CHART, *files, "--set=publicPage=true", given=values)
    check(get("secret", "topicdrift-keys")["data"] == keys, "so does installing it again")
    run("kubectl", "delete", "pod", "topicdrift-0")
    with pod_of("topicdrift", binary, folder / "public"):
        check(get_status(f"{POD}/api/v1/topics") == 200, "publicPage opens the page")


def check_own_files(binary: Path, tls: Path, folder: Path) -> None:
    """A Java properties file, a client certificate and keys in Secrets, a team's ConfigMap, and no persistence."""
    create("secret", "stores", {name: (tls / name).read_text(encoding="utf-8") for name in ("ca.pem", "watcher.pem")})
    stores = "ssl.truststore.location=/run/secrets/stores/ca.pem\nssl.keystore.location=/run/secrets/stores/watcher.pem"
    create("secret", "java", {"file": f"bootstrap.servers={MUTUAL_BROKER}\nsecurity.protocol=SSL\n{stores}"})
    create("configmap", "team", {"team.yaml": "topics: [{match: orders, owner: checkout}]"})
    own_keys = {"token": PASSWORD, "hash-key": "a key of the operator's own"}
    create("secret", "keys", own_keys)
    values = {
        "tokenSecret": {"name": "keys"},
        "hashKeySecret": {"name": "keys"},
        "kafka": {"propertiesSecret": {"name": "java", "key": "file"}, "properties": {"fetch.max.bytes": 10_000_000}},
        "secrets": ["stores"],
        "configMaps": ["team"],
        "topics": ["orders", "$(none)"],
        "persistence": {"enabled": False},
        "tolerations": [{"operator": "Exists"}],
    }
    run("helm", "install", "own", CHART, "-f", "-", given=values)
    with pod_of("own-topicdrift", binary, folder) as container:
        verdict = container.execute("topicdrift config check /etc/topicdrift")
        check("1 entry for 1 topic" in verdict, "the team's config applies", verdict)
        statuses = [get_status(POD + path, token) for path in ("/metrics", "/topics") for token in (None, PASSWORD)]
        check(statuses == [401, 200] * 2, "the operator's token guards the metrics and the page", statuses)
        check(container.environment["TOPICDRIFT_HASH_KEY"] == own_keys["hash-key"], "the operator's hash key is used")


def main(binary: Path, tls: Path, folder: Path) -> None:
    check_refusals()
    with api_server(folder):
        check_strimzi_example(binary, tls, folder)
        check_own_files(binary, tls, folder)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
