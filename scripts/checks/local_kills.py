"""Kill `run --local` at random moments while an operator decides, and check that it has kept everything.

Needs confluent-kafka and a broker (scripts/services/kafka.sh starts one).
"""

import argparse
import itertools
import random
import subprocess
import tempfile
import threading
import time
import uuid
from collections import Counter
from pathlib import Path

from ..harness import check, eventually
from .drifting_stream import Stream, ask, differences, intervals, miscounts, spell_events

TOPICS = 4


class Operator(threading.Thread):
    """Mutes a kind of incident that never comes, so that its decisions change no event."""

    def __init__(self, binary: Path, access: list[str], topics: list[str]) -> None:
        super().__init__(daemon=True)
        self.command, self.topics = [str(binary), "mute", "--kind", "data_gap", "--for", "1d", *access], topics
        self.acknowledged: list[str] = []
        self.finishing = threading.Event()

    def run(self) -> None:
        for number, topic in enumerate(itertools.cycle(self.topics)):
            if self.finishing.wait(0.1):
                return
            # Without waiting, it is acknowledged as soon as it is queued.
            flags = ["--topic", topic, "--reason", str(number), "--wait", "2s" if number % 8 == 0 else "0s"]
            if subprocess.run([*self.command, *flags], capture_output=True, check=False).returncode == 0:
                self.acknowledged.append(str(number))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=lambda path: Path(path).resolve())
    parser.add_argument("broker", help="HOST:PORT")
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()

    stream, chance = Stream(args.broker, f"local{uuid.uuid4().hex[:6]}", TOPICS), random.Random(args.seed)
    with tempfile.TemporaryDirectory() as scratch:
        run = [args.binary, *stream.run_flags(args.broker, Path(scratch)), "--local"]
        ours, theirs = (["--data-dir", f"{scratch}/{name}"] for name in ("killed", "undisturbed"))
        ask([*run, *ours, "-e"])
        operator = Operator(args.binary, ours, stream.topics)
        stream.start()
        operator.start()
        for _ in range(args.kills):
            service = subprocess.Popen([*run, *ours], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
            time.sleep(chance.uniform(0.05, 4))
            had_ended = service.poll() is not None
            service.kill()
            log = service.communicate()[1]
            if had_ended:
                check(False, "the service runs until it is killed", log)
        eventually("a decision has been acknowledged", lambda: operator.acknowledged)
        operator.finishing.set()
        operator.join()
        stream.finish()
        for directory in (ours, theirs):
            ask([*run, *directory, "-e"])

        events, expected = (spell_events(ask([args.binary, "events", *access])) for access in (ours, theirs))
        trail, expected_trail = (intervals(args.binary, access, stream) for access in (ours, theirs))
        problems = [*differences("event", events, expected), *differences("interval", trail, expected_trail)]
        problems += miscounts(args.binary, ours, stream)
        kept = Counter(record["reason"] for record in ask([args.binary, "history", "--decisions", *ours]))
    whole = (
        f"after {args.kills} kills it has the {len(expected)} events and {len(trail)} intervals of an undisturbed run"
    )
    check(expected and expected_trail and not problems, whole, "\n".join(problems[:50]))
    wrong = {reason: kept[reason] for reason in [*operator.acknowledged, *kept] if kept[reason] != 1}
    check(not wrong, f"each of {len(operator.acknowledged)} acknowledged decisions is recorded once", wrong)


if __name__ == "__main__":
    main()
