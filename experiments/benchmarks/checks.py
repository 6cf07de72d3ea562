"""A benchmark's figures beside their targets."""

import math
from typing import NamedTuple


class Check(NamedTuple):
    name: str
    value: float
    at_least: float = -math.inf
    at_most: float = math.inf

    @property
    def met(self) -> bool:
        return self.at_least <= self.value <= self.at_most


def report(checks: list[Check]) -> bool:
    """Print them, and return whether all are met."""
    for check in checks:
        limits = ((">=", check.at_least), ("<=", check.at_most))
        target = " ".join(f"{sign} {limit:.4g}" for sign, limit in limits if math.isfinite(limit))
        verdict = target and ("met" if check.met else "MISSED")
        value = f"{check.value:,.{2 if abs(check.value) < 200 else 0}f}"
        print(f"{check.name:<56}{value:>14}  {target:<11}{verdict}", flush=True)
    return all(check.met for check in checks)
