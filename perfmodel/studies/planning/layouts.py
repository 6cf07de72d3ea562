"""The layouts of a server that a plan ranks, as the [vary] tables of studies."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from perfmodel.workloads.llm.decoder import Decoder

LAYOUT = ("tp", "pp", "moe_ep", "workers", "prefill_workers", "prefill_tp", "prefill_moe_ep")
CLIENTS_A_DEVICE = 1024
"""The most that are tried. No server that we know runs more requests than this on each device."""


def layout_axes(model: Decoder, devices: int, given: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the axes for workers that do everything, and those for separate pools. What is `given` is not varied.

    Copies of a worker that does everything serve no more for each device, so they are counted only for a given load.
    """
    heads = math.gcd(*(layer.heads.queries for layer, _, _ in model.layer_kinds if layer.heads))
    powers = [2**exponent for exponent in range(devices.bit_length())]
    tensor = [ways for ways in range(1, devices + 1) if heads % ways == 0] if heads else powers
    degrees: dict[str, Any] = {"tp": tensor, "pp": [stages for stages in powers if stages <= model.depth]}
    if model.experts:
        degrees["moe_ep"] = [ways for ways in powers if ways <= model.experts.number]
    counts, load_is_given = list(range(1, devices + 1)), "arrival_rate" in given or "concurrency" in given
    clients = {} if load_is_given else {"concurrency": {"from": 1, "to": CLIENTS_A_DEVICE * devices}}

    def free(axes: Mapping[str, Any]) -> dict[str, Any]:
        return {name: axis for name, axis in axes.items() if name not in given}

    if "prefill_workers" in given:
        shared = not (pools := given["prefill_workers"] > 0)
    else:
        pools, shared = devices > 1, given.keys().isdisjoint(("prefill_tp", "prefill_moe_ep"))
    if shared:
        yield free(degrees | clients | {"workers": counts if load_is_given else [1]})
    if pools:
        own = {f"prefill_{name}": axis for name, axis in degrees.items() if name != "pp"}
        yield free(degrees | clients | own | dict.fromkeys(("workers", "prefill_workers"), counts[:-1] or counts))
