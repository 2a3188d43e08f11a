"""Repeats a stream with its time field rewritten, so that time goes on rising."""

import json
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, lru_cache
from itertools import cycle, islice
from pathlib import Path

from .made_up import START_SECONDS, compact
from .streams import Stream

BUSY_WINDOW_SECONDS = 300
WEEK_SECONDS = 7 * 86_400
MARK = "\0the time\0"
TO_THE_SECOND = len("2026-01-01T00:00:00")


@dataclass(frozen=True, slots=True)
class Slot:
    """A message, cut open at the whole seconds of its time."""

    before: bytes
    seconds: int
    after: bytes
    is_text: bool


@cache
def slots(stream: Stream) -> list[Slot]:
    try:
        return [cut_open(line, str(stream.time_field)) for line in stream.lines()]
    except (KeyError, TypeError, ValueError) as error:
        sys.exit(
            f"error: a message of {stream.name} has no time in {stream.time_field} ({error!r}); "
            "name a field that always holds an ISO 8601 time or an epoch count"
        )


def cut_open(line: bytes, time_field: str) -> Slot:
    message = holder = json.loads(line)
    *parents, last = time_field.split(".")
    for key in parents:
        holder = holder[key]
    time, holder[last] = holder[last], MARK
    before, after = compact(message).split(compact(MARK))
    if isinstance(time, str):
        moment = datetime.fromisoformat(time)
        seconds = int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
        # Summer time would otherwise move the rewritten times by an hour.
        rest = re.sub(r"[+-]\d\d:?\d\d$", "+00:00", time[TO_THE_SECOND:])
        return Slot(before + b'"', seconds, rest.encode() + b'"' + after, is_text=True)
    # As in a replay, the unit is told by size: three more digits for each of milli, micro and nano.
    seconds = int(time) // 1000 ** sum(time >= limit for limit in (1e11, 1e14, 1e17))
    return Slot(before, seconds, str(time).removeprefix(str(seconds)).encode() + after, is_text=False)


@lru_cache(maxsize=1)
def spell(seconds: int, is_text: bool) -> bytes:
    return (datetime.fromtimestamp(seconds, UTC).isoformat()[:TO_THE_SECOND] if is_text else str(seconds)).encode()


def retimed(stream: Stream, messages: int, seconds_of: Callable[[int, Slot], int]) -> Iterator[bytes]:
    for index, slot in enumerate(islice(cycle(slots(stream)), messages)):
        yield slot.before + spell(seconds_of(index, slot), slot.is_text) + slot.after


def at_own_pace(stream: Stream, path: Path, messages: int) -> Stream:
    """The last pass keeps its times and the others come before it, since a replay believes no time in the future."""
    times = [slot.seconds for slot in slots(stream)]
    span = max(times) - min(times)
    step = WEEK_SECONDS if span > WEEK_SECONDS else stream.window_seconds
    period, last_pass = (span // step + 1) * step, (messages - 1) // stream.messages
    lines = retimed(
        stream, messages, lambda index, slot: slot.seconds - (last_pass - index // stream.messages) * period
    )
    return Stream.write(stream.name, path, lines, stream.time_field, stream.window_seconds)


def as_busy_topic(stream: Stream, path: Path, messages: int, per_window: int) -> Stream:
    lines = (
        retimed(stream, messages, lambda index, _: START_SECONDS + index * BUSY_WINDOW_SECONDS // per_window)
        if stream.time_field
        else islice(cycle(stream.lines()), messages)
    )
    return Stream.write(stream.name, path, lines, stream.time_field, BUSY_WINDOW_SECONDS)
