"""Finds the tensors for which a step of training works out a gradient, as PyTorch's autograd would."""

from collections.abc import Sequence

from perfmodel.operators.graph.graph import Network, Node, Tensor, carries, downstream, without_unused

_WHOLE_NUMBERS = ("bool", "int32", "int64")


def needing_gradients(nodes: Sequence[Node], sources: Sequence[Tensor], outputs: Sequence[Tensor]) -> set[Tensor]:
    """Return the tensors that lie on a path from a source that wants a gradient to a result, with no `detach` on it."""

    def differentiable(node: Node) -> list[Tensor]:
        return [] if node.op in ("detach", "moments") else [e for e in node.outputs if e.dtype not in _WHOLE_NUMBERS]

    reached = downstream(nodes, (each for each in sources if each.wants_gradient), differentiable)
    on_paths = without_unused([node for node in nodes if not reached.isdisjoint(differentiable(node))], outputs)
    return reached & {*outputs, *(each for node in on_paths for each in node.inputs)}


def sources_with_gradients(network: Network) -> list[Tensor]:
    needing = needing_gradients(network.nodes, network.sources, network.outputs)
    return [each for each in network.sources if each in needing]


def shares_of_trips(nodes: Sequence[Node], needing: set[Tensor]) -> dict[Tensor, float]:
    """Return the share of a loop's trips in which a tensor needs a gradient, for those where it is not all of them.

    A carried tensor that starts from a constant or from the data needs none in the first trip.
    """
    trips = {end.inputs[1]: end.detail.trips for end in carries(nodes) if end.inputs[0] in needing}
    shares = dict[Tensor, float]()
    for node in nodes if trips else ():
        share = max((shares.get(each, 1.0) for each in node.inputs if each in needing), default=0.0)
        if node.output in trips:
            share = 1 - (1 - share) / max(trips[node.output], 1)
        shares |= dict.fromkeys(node.outputs if share < 1 else (), share)
    return shares
