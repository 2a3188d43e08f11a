"""Check that memory stays flat in a long replay, that awkward messages fit in 512 MiB, and that the service keeps to
its budget and its read rate.

Needs Linux, and for the service confluent-kafka and a broker (scripts/services/kafka.sh starts one).
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from random import Random

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from ..harness import PATIENCE_SECONDS, check, eventually, fetch, free_address, peak_mib, running

START_SECONDS = 1_500_000_000
WINDOW_SECONDS = 300
# Enough for each window to be judged alone.
PER_WINDOW = 32
READINGS = 10
BUDGETS_MIB = (512, 256)
RATE_MIB = 2
CAP_MIB = 512


STEADY = "".join(f'{{"t":@,"n":{index % 7},"state":"{"ab"[index % 2]}"}}\n' for index in range(PER_WINDOW))


def steady(window: int) -> str:
    return STEADY.replace("@", str(START_SECONDS + window * WINDOW_SECONDS))


def ever_new(window: int) -> str:
    """No value or map key comes twice. Nor does a field's name, of which each window has a thousand."""
    letters = str.maketrans("0123456789", "ghijklmnop")
    fields = ",".join(f'"field_{str(window * 1000 + key).translate(letters)}":1' for key in range(1000))
    lines = []
    for number in range(window * PER_WINDOW, (window + 1) * PER_WINDOW):
        name, seconds = f"{number * 0x9E3779B97F4A7C15 % 2**64:x}", START_SECONDS + window * WINDOW_SECONDS
        lines.append(f'{{"t":{seconds},"id":"{name}","size":{number},"by":{{"{name}":1}},"more":{{{fields}}}}}\n')
    return "".join(lines)


def check_replay(binary: Path, what: str, windows: int, write: Callable[[int], str]) -> None:
    command = [str(binary), "replay", "-", "-t", "stream", "--time-field", "t"]
    peaks = []
    with tempfile.TemporaryFile() as output:
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output) as replay:
            assert replay.stdin
            for window in range(windows):
                replay.stdin.write(write(window).encode())
                if (window + 1) % (windows // READINGS) == 0:
                    peaks.append(peak_mib(replay))
        output.seek(0)
        summary = output.read().decode()[-500:]
    check(f"{windows * PER_WINDOW:,} messages" in summary, f"all {windows:,} windows were replayed", summary)
    readings = " ".join(f"{peak:.1f}" for peak in peaks)
    check(peaks[-1] <= 1.05 * peaks[READINGS // 2 - 1] + 2, f"memory is flat {what}; MiB at each tenth: {readings}")


def nested(depth: int, key_bytes: int) -> object:
    """15,000 leaves, whose paths all begin with the same long keys."""
    value: object = {f"f{leaf}": 1 for leaf in range(15_000)}
    for _ in range(depth):
        value = {"k" * key_bytes: value}
    return value


def arrays_in_arrays() -> object:
    return {f"f{key}": json.loads("[" * 120 + "1" + "]" * 120) for key in range(4_000)}


AWKWARD: dict[str, Callable[[], object]] = {
    "15,000 leaves under 120 keys of 1,000 bytes": lambda: nested(120, 1000),
    "15,000 leaves under 2 keys of 1,000 bytes": lambda: nested(2, 1000),
    "4,000 arrays that are 120 deep": arrays_in_arrays,
}


# A process inherits its parent's peak, so the command's parent must be smaller than this script.
LAUNCHER = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(f"\\n{os.waitstatus_to_exitcode(status)} {usage.ru_maxrss}")
"""


def measure(binary: Path, *arguments: str | Path) -> tuple[float, str]:
    """Runs a command to its end, and gives its peak in MiB and all that it printed."""
    command = [sys.executable, "-S", "-c", LAUNCHER, str(binary), *map(str, arguments)]
    output = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True, timeout=PATIENCE_SECONDS)
    printed, status, kib = output.rsplit(maxsplit=2)
    if status not in ("0", "1"):
        sys.exit(f"error: {arguments[0]} exited with {status}\n{printed[-3000:]}")
    return int(kib) / 1024, printed


def check_awkward(binary: Path, scratch: Path) -> None:
    sound, file = scratch / "sound.jsonl", scratch / "awkward.jsonl"
    sound.write_text("".join(map(steady, range(100))), encoding="utf-8")
    for number, (what, make) in enumerate(AWKWARD.items()):
        message = json.dumps({"t": START_SECONDS + 100 * WINDOW_SECONDS, "n": 1, "state": "a", "more": make()})
        file.write_text(f"{sound.read_text(encoding='utf-8')}{message}\n{steady(101)}", encoding="utf-8")
        commands: list[tuple[list[str | Path], str]] = [
            (["profile", file], "some fields are left out"),
            (["diff", sound, file], "limit_reached"),
            (["replay", file, "--time-field", "t", "--data-dir", scratch / f"data{number}"], "limit_reached"),
        ]
        for arguments, notice in commands:
            peak, printed = measure(binary, *arguments, "-o", "json")
            check(peak <= CAP_MIB and notice in printed, f"{arguments[0]} takes {peak:.0f} MiB for {what}, and says so")


def check_incident(binary: Path, scratch: Path) -> None:
    """The last window has a full sample of records, in which the incident's cause is sought."""
    chance, file, peaks = Random(1), scratch / "wide.jsonl", []
    config = scratch / "wide.json"
    config.write_text(json.dumps({"topics": [{"match": "*", "fields": {"id": {"required": True}}}]}), encoding="utf-8")
    for is_broken in (False, True):
        with file.open("w", encoding="utf-8") as lines:
            for number in range(3_000):
                client = chance.choice(["web", "ios"])
                message: dict[str, object] = {f"f{key}": chance.randrange(10) for key in range(200)}
                message |= {"t": START_SECONDS + number // 1_500 * WINDOW_SECONDS, "client": client}
                message["id"] = None if is_broken and number >= 1_500 and client == "ios" else number
                print(json.dumps(message, separators=(",", ":")), file=lines)
        peak, printed = measure(binary, "replay", file, "--time-field", "t", "--config", config, "-o", "json")
        check(('"value":"ios"' in printed) == is_broken, f"a cause is {'found' if is_broken else 'not made up'}")
        peaks.append(peak)
    calm, broken = peaks
    check(broken <= min(CAP_MIB, 1.5 * calm), f"an incident on 200 fields takes {broken:.0f} MiB, against {calm:.0f}")


def fill(broker: str, topics: list[str], partitions: int, messages: int, value: Callable[[int], bytes]) -> None:
    admin = AdminClient({"bootstrap.servers": broker})
    for created in admin.create_topics([NewTopic(topic, partitions) for topic in topics]).values():
        created.result()
    producer = Producer({"bootstrap.servers": broker, "enable.idempotence": True, "log_level": 0})
    for number in range(messages):
        data = value(number)
        for topic in topics:
            producer.produce(topic, data, partition=number % partitions, timestamp=START_SECONDS * 1000 + number * 300)
        if number % 500 == 0:
            producer.flush()
    producer.flush()


def metric(address: str, name: str) -> int:
    found = re.findall(rf"^topicdrift_{name}\S* (\d+)$", fetch(f"http://{address}/metrics").decode(), re.MULTILINE)
    return sum(map(int, found))


def check_budget(binary: Path, broker: str, scratch: Path, topics: int) -> None:
    name, messages = f"budget{uuid.uuid4().hex[:6]}", 1_200

    def wide(number: int) -> bytes:
        return json.dumps({f"field{key}": f"{number * 7919 + key:x}" for key in range(150)}).encode()

    fill(broker, [f"{name}-{number}" for number in range(topics)], 3, messages, wide)
    for budget in (16 << 10, *BUDGETS_MIB):
        address = free_address()
        flags = ["-t", f"{name}-*", "--prefix", f"{name}{budget}", "--max-memory", f"{budget}MiB", "--listen", address]
        with running([binary, "run", "-b", broker, *flags], scratch / "budget.log") as service:

            def has_settled(address: str = address) -> bool:
                return metric(address, "topics") == topics and metric(address, "lag_messages") == 0

            eventually(f"within {budget} MiB, every topic is read or quarantined", has_settled)
            time.sleep(8)
            peak, stalled = peak_mib(service), metric(address, "stalled_topics")
        if budget in BUDGETS_MIB:
            check(
                peak <= budget and stalled < topics,
                f"the peak is {peak:.0f} MiB, with {stalled} of {topics} quarantined",
            )
        else:
            check(peak > max(BUDGETS_MIB), f"the load needs more than the budgets: {peak:.0f} MiB")


def check_awkward_in_service(binary: Path, broker: str, scratch: Path) -> None:
    for what, make in AWKWARD.items():
        name, message = f"awkward{uuid.uuid4().hex[:6]}", json.dumps(make(), separators=(",", ":")).encode()
        fill(broker, [name], 1, 1, [message].__getitem__)
        for start in ("start", "restart"):
            flags = ["-t", name, "--prefix", f"{name}-own", "--max-memory", f"{CAP_MIB}MiB", "--from", "beginning"]
            peak, _ = measure(binary, "run", "-e", "-b", broker, *flags, "--data-dir", scratch / name)
            check(peak <= CAP_MIB, f"at a {start}, run takes {peak:.0f} MiB for {what}")


def check_rate(binary: Path, broker: str, scratch: Path) -> None:
    name, address, value = f"rate{uuid.uuid4().hex[:6]}", free_address(), json.dumps({"text": "x" * 1000}).encode()
    fill(broker, [f"{name}-{number}" for number in range(4)], 1, 12_000, lambda _: value)
    flags = ["-t", f"{name}-*", "--local", "--max-read-rate", f"{RATE_MIB}MiB", "--listen", address]
    with running([binary, "run", "-b", broker, *flags], scratch / "rate.log"):
        eventually("reading has begun", lambda: metric(address, "messages_total"))
        before, started = metric(address, "messages_total"), time.monotonic()
        time.sleep(15)
        rate = (metric(address, "messages_total") - before) * len(value) / 2**20 / (time.monotonic() - started)
    # The counter is renewed once a second, so it can be out by one second in fifteen.
    check(0 < rate <= 1.1 * RATE_MIB, f"at most {RATE_MIB} MiB are read in a second: {rate:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=lambda path: Path(path).resolve())
    parser.add_argument("--windows", type=int, default=1_000_000, help="of the steady replay; 0 skips it")
    parser.add_argument("--new-windows", type=int, default=4_000, help="of ever-new keys and values; 0 skips it")
    parser.add_argument("--broker", help="HOST:PORT, to check the service's budget and read rate too")
    args = parser.parse_args()
    if args.windows:
        check_replay(args.binary, "over steady windows", args.windows, steady)
    if args.new_windows:
        check_replay(args.binary, "under ever-new keys and values", args.new_windows, ever_new)
    with tempfile.TemporaryDirectory() as scratch:
        check_awkward(args.binary, Path(scratch))
        check_incident(args.binary, Path(scratch))
        if args.broker:
            check_awkward_in_service(args.binary, args.broker, Path(scratch))
            check_budget(args.binary, args.broker, Path(scratch), topics=40)
            check_rate(args.binary, args.broker, Path(scratch))


if __name__ == "__main__":
    main()
