"""The made-up topics that `scripts/checks/upgrade.py` watches. Each drifts before the upgrade, and again after it."""

import json
import random
from collections.abc import Callable, Iterator
from typing import Any

Json = dict[str, Any]

PER_WINDOW = 100
WINDOW_MILLIS = 3 * 3_600_000
# A Friday, so that the daily profiles span two weeks.
START_MILLIS = 1_772_755_200_000
PARTITIONS = 2
DRIFT_AT, UPGRADE_AT, END_AT = 24, 32, 46

CONFIG = """\
cluster: shop
topics:
  - {match: "*", window: 3h}
  - match: "*orders"
    owner: checkout
    labels: {team: shop}
    thresholds: {factor: 2}
    fields:
      id: {required: true, max_length: 12}
      price_cents: {arithmetic: true}
      currency: {values: [EUR, USD]}
  - {match: "*activity", segment_by: type}
"""


def order(window: int, draw: random.Random) -> bytes:
    price = draw.randrange(10, 90) * 100
    value: Json = {
        "id": f"o-{draw.randrange(1000):03}",
        "status": draw.choice(["paid", "shipped", *(["on_hold"] if window >= DRIFT_AT + 2 else [])]),
        "currency": draw.choice(["EUR", "USD"]),
        "price_cents": str(price) if DRIFT_AT + 4 <= window < UPGRADE_AT and draw.random() < 0.2 else price,
        "weight": draw.randrange(200, 900) * (1000 if window >= UPGRADE_AT + 3 else 1),
        "customer": {"email": f"user{draw.randrange(20)}@example.com", "town": draw.choice(["Ghent", "Porto"])},
        "items": [{"quantity": draw.randrange(1, 3)} for _ in range(draw.randrange(1, 3))],
        "stock": {f"2026-02-{draw.randrange(1, 29):02}": 1},
    }
    if window < DRIFT_AT:
        value["referrer"] = "search"
    if window >= DRIFT_AT + 6:
        value["channel"] = "web"
    return json.dumps(value).encode()


def activity(window: int, draw: random.Random) -> bytes:
    """The last event type has an address for its name, which is withheld."""
    audit: Json = {"desk": "a"} if window < DRIFT_AT else {}
    if window < UPGRADE_AT + 4:
        audit["level"] = draw.randrange(3)
    kinds: list[Json] = [
        {"type": "click", "button": draw.choice(["left", "right"])},
        {"type": "purchase", "amount": draw.randrange(5, 15) if window < UPGRADE_AT else None},
        {"type": "audit@example.com", **audit},
    ]
    return json.dumps(draw.choice(kinds)).encode()


def customer(window: int, draw: random.Random) -> bytes:
    """As Kafka Connect's JSON converter writes it, with its schema."""
    fields = [
        {"field": "points", "type": "int32" if window < DRIFT_AT else "int64", "optional": False},
        {"field": "tier", "type": "string", "optional": False},
        {"field": "age", "type": "int16" if window < UPGRADE_AT else "int32", "optional": False},
    ]
    row = {"points": draw.randrange(50), "tier": draw.choice(["gold", "silver"]), "age": draw.randrange(20, 60)}
    return json.dumps({"schema": {"type": "struct", "name": "Customer", "fields": fields}, "payload": row}).encode()


def payment(window: int, draw: random.Random) -> bytes:
    """Avro in Confluent's framing. Numbers under 64 take one byte, which is their double."""
    method = draw.choice([b"card", b"cash", *([b"voucher"] if window >= UPGRADE_AT else [])])
    return bytes([0, 0, 0, 0, 1 if window < DRIFT_AT else 2, 2 * draw.randrange(20, 60), 2 * len(method)]) + method


def payment_schema(cents: str) -> str:
    fields = [{"name": "cents", "type": cents}, {"name": "method", "type": "string"}]
    return json.dumps({"schema": json.dumps({"type": "record", "name": "Payment", "fields": fields})})


# What a schema registry answers.
REGISTRY = {"/schemas/ids/1": payment_schema("int"), "/schemas/ids/2": payment_schema("long")}
TOPICS: dict[str, Callable[[int, random.Random], bytes]] = {
    "orders": order,
    "activity": activity,
    "customers": customer,
    "payments": payment,
}


def records(name: str, is_after: bool) -> Iterator[Json]:
    """As `kcat -J` prints them, with each byte of the payload as one character."""
    draw = random.Random(f"{name} {is_after}")
    first, end = (UPGRADE_AT, END_AT) if is_after else (0, UPGRADE_AT)
    for index in range(first * PER_WINDOW, end * PER_WINDOW):
        yield {
            "topic": name,
            "partition": index % PARTITIONS,
            "offset": index // PARTITIONS,
            "tstype": "create",
            "ts": START_MILLIS + index * WINDOW_MILLIS // PER_WINDOW,
            "headers": ["client", "web"],
            "key": None,
            "payload": TOPICS[name](index // PER_WINDOW, draw).decode("latin-1"),
        }
