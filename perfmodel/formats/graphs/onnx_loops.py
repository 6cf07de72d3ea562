"""ONNX's `Loop` and `Scan`."""

from collections.abc import Callable, Sequence

import numpy as np
from onnx import TensorProto

from perfmodel.core.errors import InputError, quoted
from perfmodel.formats.graphs.onnx_call import OnnxCall
from perfmodel.formats.graphs.onnx_shapes import Value, known_value
from perfmodel.operators.graph.builder import Builder
from perfmodel.operators.graph.graph import Tensor

MOST_TRIPS = 2**31
MOST_UNROLLED_TRIPS = 4096

Body = Callable[[list[Value]], list[Value]]


def loop(built: Builder, call: OnnxCall, body: Body) -> list[Value]:
    """The body is costed once, for the most trips that the loop allows, or trip by trip if its shapes change."""
    limit, initial, name = call.values[0], [*filter(None, call.values[2:])], built.name
    if limit is None or limit.known is None or limit.known.item() > MOST_TRIPS:
        raise InputError(f"{quoted(name)}: the trips of this loop depend on the data. Export it with a fixed number.")
    trips, go = max(int(limit.known.item()), 0), known_value(np.array(True))

    def trip(counter: Value, carried: list[Value]) -> list[Value]:
        again, *results = body([counter, go, *carried])
        if call.at(1) and again.known is None:
            built.notes.append(f"The loop {name} may end early. All of its {trips:,} trips are counted.")
        return results

    first, repeats, any_count = len(built.nodes), built.repeats, Value(Tensor((), "int64", "buffer"), TensorProto.INT64)
    try:
        return _folded(built, trips, initial, lambda carried: trip(any_count, carried))
    except InputError:
        if not 0 < trips <= MOST_UNROLLED_TRIPS:
            raise
    del built.nodes[first:]
    built.repeats, carried, others = repeats, initial, list[list[Value]]()
    for count in range(trips):
        results = trip(known_value(np.array(count, np.int64)), carried)
        carried = results[: len(initial)]
        others.append(results[len(initial) :])
    return [*carried, *(_stacked(built, parts) for parts in zip(*others, strict=True))]


def _stacked(built: Builder, parts: Sequence[Value]) -> Value:
    whole = parts[0].tensor.like((len(parts), *parts[0].tensor.shape))
    return Value(built.add("view", "collect", [each.tensor for each in parts], whole), parts[0].kind)


def _folded(built: Builder, trips: int, initial: Sequence[Value], body: Body) -> list[Value]:
    made = list[Value]()

    def trip(carried: list[Tensor]) -> list[Tensor]:
        made.extend(body([Value(tensor, each.kind) for tensor, each in zip(carried, initial, strict=True)]))
        return [each.tensor for each in made]

    results = built.loop(trips, [each.tensor for each in initial], trip)
    return [Value(tensor, each.kind) for tensor, each in zip(results, made, strict=True)]


def scan(built: Builder, call: OnnxCall, body: Body, opset: int) -> list[Value]:
    """In opset 8, the first input gives lengths, and all others begin with a batch axis, which is walked too."""
    if opset > 8:
        return _scan(built, call, [*filter(None, call.values)], body)
    given = [*filter(None, call.values[1:])]

    def sample(_: list[Value]) -> list[Value]:
        return _scan(built, call, [Value(built.select(each.tensor, 0), each.kind) for each in given], body)

    return _folded(built, given[0].tensor.shape[0], [], sample)


def _scan(built: Builder, call: OnnxCall, given: list[Value], body: Body) -> list[Value]:
    carries = len(given) - call.settings["num_scan_inputs"]
    listed = zip(given[carries:], call.settings.get("scan_input_axes", [0] * len(given)), strict=False)
    stacked = [(each, axis % len(each.tensor.shape)) for each, axis in listed]

    def trip(carried: list[Value]) -> list[Value]:
        walked = ((built.steps(e.tensor, axis) if carries else e.tensor, axis, e.kind) for e, axis in stacked)
        return body([*carried, *(Value(built.select(tensor, axis), kind) for tensor, axis, kind in walked)])

    results = _folded(built, stacked[0][0].tensor.shape[stacked[0][1]], given[:carries], trip)
    for place, axis in enumerate(call.settings.get("scan_output_axes", ()), carries):
        order = list(range(1, rank := len(results[place].tensor.shape)))
        order.insert(axis % rank, 0)
        results[place] = results[place]._replace(tensor=built.permute(results[place].tensor, order))
    return results
