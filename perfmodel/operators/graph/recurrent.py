"""Writes recurrent layers as loops."""

from perfmodel.operators.graph.builder import Builder
from perfmodel.operators.graph.graph import Tensor, Work
from perfmodel.operators.graph.vector_work import TRANSCENDENTAL


def recurrence(built: Builder, sequence: Tensor, steps_axis: int, state: Tensor, *matrices: Tensor) -> Tensor:
    """Return all states of one direction of an RNN, GRU or LSTM layer, with their steps first.

    The matrices are [gates, inputs], [gates, state] and, for an LSTM that projects its state, [state, cells]. All
    steps' inputs are multiplied at once. Each step then multiplies the state, and applies the gates.
    """
    from_input, from_state, *projection = (built.permute(each, (1, 0)) for each in matrices)
    projected = built.matmul(built.steps(sequence, steps_axis), from_input, sequence.dtype)
    cells = (*projection, from_state)[0].shape[0]
    per_cell = from_state.shape[1] / cells
    work = Work(per_cell * (TRANSCENDENTAL.vector_ops + 2), per_cell)

    def step(carried: list[Tensor]) -> list[Tensor]:
        read = [built.matmul(carried[0], from_state, state.dtype), built.select(projected, steps_axis), carried[0]]
        after = built.add("pointwise", "gates", read, state.like((*state.shape[:-1], cells)), detail=work)
        return [built.matmul(after, projection[0], state.dtype) if projection else after] * 2

    return built.loop(sequence.shape[steps_axis], [state], step)[1]
