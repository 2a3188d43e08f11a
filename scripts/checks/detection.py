"""Score a binary on the detection gauntlet, and fail if a figure is worse than its bound.

Further flags are the gauntlet's own, such as --seed 2, --rounds 1, --stream NAME, --fault NAME and -v.
"""

import argparse
import importlib
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import zstandard

Json = dict[str, Any]

AT_LEAST: dict[str, float] = {"faults": 150, "recall": 0.99, "subtle": 0.95}
AT_MOST: dict[str, float] = {"extra": 0.1, "harmless": 0, "shuffled": 1, "natural": 3, "weekly": 0.25, "pages": 0}
# More than the longest stream has.
CACHED_WINDOWS = 1024


def enlarged(binary: str, times: int) -> Callable[[Any, list[Any], Json], list[Json]]:
    """Replays as the gauntlet does, with each message repeated `times` times in place."""

    # A trial changes only its last windows, so most frames of its file are those of the trial before.
    @lru_cache(maxsize=CACHED_WINDOWS)
    def frame(lines: tuple[str, ...]) -> bytes:
        return zstandard.compress(b"".join(f"{line}\n".encode() * times for line in lines), level=1)

    def detect(stream: Any, windows: list[Any], fields: Json) -> list[Json]:  # noqa: ANN401
        with tempfile.TemporaryDirectory() as scratch:
            messages, config = Path(scratch, "stream.jsonl.zst"), Path(scratch, "config.json")
            messages.write_bytes(b"".join(frame(tuple(window.lines)) for window in windows))
            config.write_text(json.dumps({"topics": [{"match": "*", "fields": fields}]}), encoding="utf-8")
            flags = [
                "--config",
                str(config),
                "--time-field",
                stream.time_field,
                "--window",
                stream.window,
                "-o",
                "json",
            ]
            done = subprocess.run([binary, "replay", messages, *flags], capture_output=True, check=False)
        if done.returncode not in (0, 1):
            sys.exit(f"error: the replay of {stream.name} exited with {done.returncode}\n{done.stderr.decode()}")
        return [json.loads(line) for line in done.stdout.splitlines()]

    return detect


def regressions(figures: dict[str, float]) -> list[str]:
    low = [f"{name} is {figures[name]}, under {bound}" for name, bound in AT_LEAST.items() if figures[name] < bound]
    high = [f"{name} is {figures[name]}, over {bound}" for name, bound in AT_MOST.items() if figures[name] > bound]
    return low + high


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("binary", help="the topicdrift binary")
    parser.add_argument("folder", type=Path, help="holds gauntlet/ and corpus/")
    parser.add_argument("--times", type=int, default=1, help="make each window this many times as large")
    args, rest = parser.parse_known_args()
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(args.folder / "gauntlet"))
    gauntlet = importlib.import_module("gauntlet")
    options = gauntlet.parser().parse_args([args.binary, "--corpus", str(args.folder / "corpus"), *rest])
    detect = enlarged(args.binary, args.times) if args.times > 1 else gauntlet.product(args.binary)
    score = gauntlet.Score()
    for stream in gauntlet.load(options.corpus, options.stream):
        gauntlet.score(detect, stream, options, score)
    for name, tried in score.tried.items():
        print(f"{name:32}{score.passed[name]:3} of {tried}")
    print(json.dumps(score.figures()))
    # The bounds are for the whole gauntlet.
    if not (options.stream or options.fault):
        sys.exit("\n".join(regressions(score.figures())) or 0)


if __name__ == "__main__":
    main()
