"""Runs a command, checks that it did its work, and says what it used."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

Words = Sequence[str | int | float | Path]


def output_of(words: Words, folder: Path | None = None) -> str:
    command = list(map(str, words))
    require(command[0])
    done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, encoding="utf-8", check=False)
    if done.returncode != 0:
        sys.exit(f"error: {' '.join(command)} exited with {done.returncode}\n{done.stdout[-3000:]}")
    return done.stdout


def require(program: str) -> None:
    if not shutil.which(program):
        sys.exit(f"error: cannot find the program {program}; install it, or correct the path")


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    peak_mib: float


@dataclass(frozen=True)
class Job:
    words: Words
    # A pattern that its output must have.
    proof: str = ""
    exit_codes: Sequence[int] = (0,)

    def measure(self) -> Usage:
        require("time")
        with tempfile.NamedTemporaryFile() as peak, tempfile.TemporaryFile() as output:
            # A child of this process would inherit its peak memory, so GNU time stands between.
            command = ["time", "--quiet", "--format=%M", f"--output={peak.name}", *map(str, self.words)]
            started = time.perf_counter()
            process = subprocess.Popen(command, stdout=output, stderr=output)
            _, status, used = os.wait4(process.pid, 0)
            seconds, process.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
            output.seek(0)
            text, spelled = output.read().decode(errors="replace"), " ".join(map(str, self.words))
            if process.returncode not in self.exit_codes:
                sys.exit(f"error: {spelled} exited with {process.returncode}\n{text[-3000:]}")
            if not re.search(self.proof, text):
                sys.exit(f"error: {spelled} did not print {self.proof!r}, so it left work undone\n{text[:3000]}")
            return Usage(seconds, used.ru_utime + used.ru_stime, int(peak.read()) / 1024)


def best_of(rounds: int, *jobs: Job) -> list[Usage]:
    """The jobs take turns, so that a slow spell of the machine falls on all. Gives the least times and the most memory."""
    by_job = zip(*([job.measure() for job in jobs] for _ in range(rounds)), strict=True)
    return [
        Usage(min(run.seconds for run in runs), min(run.cpu_seconds for run in runs), max(run.peak_mib for run in runs))
        for runs in by_job
    ]
