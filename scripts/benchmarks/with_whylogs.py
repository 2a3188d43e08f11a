"""Profiles a JSON Lines file with whylogs through pandas, and prints the CPU time that follows the imports."""

import gc
import json
import os
import sys
import time
from typing import Any

# Importing whylogs reports its use unless this is set. Idle BLAS threads would add to its time.
os.environ.update(WHYLOGS_NO_ANALYTICS="1", OPENBLAS_NUM_THREADS="1")

import pandas  # type: ignore[import-untyped]
import whylogs  # type: ignore[import-not-found]

Frame = Any


def log(frame: Frame) -> int:
    """Gives the number of columns that were profiled."""
    return len(whylogs.log(frame).view().to_pandas()) if len(frame.columns) else 0


def array_columns(frame: Frame) -> list[str]:
    firsts = {name: frame[name].first_valid_index() for name in frame.columns[frame.dtypes == "object"]}
    return [name for name, first in firsts.items() if first is not None and isinstance(frame[name][first], list)]


def log_elements(arrays: Frame) -> int:
    """Each array's elements are a table of their own."""
    columns = 0
    for name in arrays:
        elements = arrays[name].explode().dropna().tolist()
        frame = pandas.json_normalize([each if isinstance(each, dict) else {name: each} for each in elements])
        inner = array_columns(frame)
        columns += log(frame.drop(columns=inner)) + log_elements(frame[inner])
    return columns


def main() -> None:
    # Neither lazy imports nor collecting a heap with no garbage in it is profiling.
    log(pandas.json_normalize([{"number": 1.5, "text": "a"}]))
    gc.disable()

    started = time.process_time()
    with open(sys.argv[1], "rb") as file:
        frame = pandas.json_normalize([json.loads(line) for line in file])
    arrays = array_columns(frame)
    columns = log(frame.drop(columns=arrays))
    shared = time.process_time() - started

    started = time.process_time()
    log(frame[arrays])
    plain = shared + time.process_time() - started

    started = time.process_time()
    columns += log_elements(frame[arrays])
    leaves = shared + time.process_time() - started
    print(json.dumps({"messages": len(frame), "leaves": columns, "plain_seconds": plain, "leaves_seconds": leaves}))


if __name__ == "__main__":
    main()
