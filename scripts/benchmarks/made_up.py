"""Messages that are the same in every run."""

import json
import random
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime

START_SECONDS = int(datetime(2026, 1, 1, tzinfo=UTC).timestamp())


def compact(value: object) -> bytes:
    # A lone surrogate is written as the escape that it came as.
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")


def orders(count: int) -> Iterator[bytes]:
    """Two a second."""
    chance = random.Random(1)
    for number in range(count):
        customer = chance.randrange(20_000)
        items = [
            {"sku": f"SKU-{sku:04}", "quantity": chance.randint(1, 3), "unit_price": (199 + sku * 7) / 100}
            for sku in chance.sample(range(900), chance.randint(1, 4))
        ]
        yield compact(
            {
                "created_at": datetime.fromtimestamp(START_SECONDS + number // 2, UTC).isoformat(),
                "order": {"id": str(uuid.UUID(int=chance.getrandbits(128), version=4)), "number": number},
                "status": chance.choices(["paid", "shipped", "refunded"], [6, 3, 1])[0],
                "customer": {"id": customer, "email": f"c{customer}@shop.example", "is_member": customer % 3 == 0},
                "coupon": f"SAVE{chance.randrange(5, 30, 5)}" if chance.random() < 0.2 else None,
                "price_cents": round(chance.lognormvariate(8, 1)),
                "line_items": items,
            }
        )
