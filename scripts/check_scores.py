"""Reads the gauntlet's figures as JSON from standard input, and exits 1 if one is out of bounds."""

import json
import sys

AT_LEAST: dict[str, float] = {"faults": 150, "recall": 0.99, "subtle": 0.95}
AT_MOST: dict[str, float] = {"extra": 0.1, "harmless": 0, "shuffled": 1, "natural": 3, "weekly": 0.25, "pages": 0}


def regressions(figures: dict[str, float]) -> list[str]:
    low = [f"{name} is {figures[name]}, under {bound}" for name, bound in AT_LEAST.items() if figures[name] < bound]
    high = [f"{name} is {figures[name]}, over {bound}" for name, bound in AT_MOST.items() if figures[name] > bound]
    return low + high


if __name__ == "__main__":
    sys.exit("\n".join(regressions(json.load(sys.stdin))) or 0)
