"""When each command of an operator starts and ends. Every rule is monotonic: a shorter command delays no other."""

from typing import NamedTuple

import jax.numpy as jnp

from perfmodel.core.numerics import Scalar, larger, materialise, overlapped, smaller, smooth_max
from perfmodel.engine.commands import Stage


class Queues(NamedTuple):
    """When each of a die's in-order queues comes free, and when everything placed so far is done."""

    memory_ns: Scalar = 0.0
    engine_ns: Scalar = 0.0
    link_ns: Scalar = 0.0
    all_done_ns: Scalar = 0.0


class Placed(NamedTuple):
    spans_ns: dict[str, tuple[Scalar, Scalar]]
    """Start and end of each of the stage's commands."""
    done_ns: Scalar
    added_ns: Scalar
    """How much later the block ends for it."""
    throttled_ns: Scalar = 0.0
    """What the power limit added."""


def place(stage: Stage, inputs_ns: Scalar, queues: Queues) -> tuple[Placed, Queues]:
    """Schedule one operator whose inputs are ready at `inputs_ns`.

    - Compute is dispatched once the inputs are ready and the cores are free.
    - The load needs no inputs, and may lead compute by as much as the buffers hold.
    - The move needs the inputs. While both it and the load run, they share the bandwidth by their weights.
    - Compute consumes the data as it streams in, and includes the wait for it: what is left of the
      transfers overlaps its own time by `overlapped`. The levels' ports are in series with both. It lasts longer
      where the power limit says so.
    - The exchange follows compute, on a queue of its own.
    - Every other command runs alone, before or after these.
    """
    spans: dict[str, tuple[Scalar, Scalar]] = {}
    memory_ns, engine_ns, link_ns, all_done_ns = queues
    throttled_ns: Scalar = 0.0

    def in_turn(roles: tuple[str, ...], start_ns: Scalar) -> Scalar:
        for role in roles:
            if (command := getattr(stage, role)) is not None:
                spans[role] = start_ns, (start_ns := start_ns + command.duration_ns)
        return start_ns

    done_ns = inputs_ns = in_turn(("host", "upload"), inputs_ns)
    if stage.compute is not None:
        start_ns = materialise(larger(inputs_ns, engine_ns) + stage.dispatch_ns)
        duration_ns = jnp.asarray(stage.compute.duration_ns)
        if stage.load is not None and stage.move is not None:
            load_ns = larger(memory_ns, start_ns - stage.prefetch_ns)
            loaded_ns = load_ns + stage.load.duration_ns
            memory_ns = materialise(larger(loaded_ns, inputs_ns) + stage.move.duration_ns)
            move_ns, weight = larger(load_ns, inputs_ns), stage.move_weight
            spans["load"] = load_ns, smaller(loaded_ns + weight * larger(loaded_ns - move_ns, 0.0), memory_ns)
            spans["move"] = move_ns, smaller(move_ns + (1 + 1 / weight) * stage.move.duration_ns, memory_ns)
            duration_ns = overlapped(duration_ns, memory_ns - start_ns, stage.overlap_exponent)
        if stage.feed_ns:
            duration_ns = smooth_max(duration_ns, *stage.feed_ns)
        if stage.least_ns is not None:
            throttled_ns = larger(stage.least_ns - stage.dispatch_ns - duration_ns, 0.0)
            duration_ns += throttled_ns
        done_ns = engine_ns = materialise(start_ns + duration_ns)
        spans["compute"] = (start_ns - stage.dispatch_ns, engine_ns)
    elif stage.move is not None:
        move_ns = larger(memory_ns, inputs_ns)
        done_ns = memory_ns = move_ns + stage.move.duration_ns
        spans["move"] = (move_ns, memory_ns)
    if stage.exchange is not None:
        send_ns = larger(done_ns, link_ns)
        link_ns = send_ns + stage.exchange.duration_ns
        spans["exchange"] = (send_ns, link_ns)
        done_ns = jnp.where(stage.exchange.duration_ns > 0, link_ns, done_ns)
    done_ns = in_turn(("decide", "send", "sync", "download"), done_ns)
    last_ns = larger(all_done_ns, done_ns)
    return Placed(spans, done_ns, last_ns - all_done_ns, throttled_ns), Queues(memory_ns, engine_ns, link_ns, last_ns)
