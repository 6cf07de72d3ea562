"""Finds a kernel's loops, and the order in which one wave passes through its instructions."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from perfmodel.core.errors import InputError
from perfmodel.operators.shader.code import Instruction

DEEPEST_LOOPS = 32


class Loop(NamedTuple):
    number: int
    """From 1, in the order in which a wave enters them."""
    body: tuple["int | Loop", ...]


Body = tuple[int | Loop, ...]
"""Instructions by their index, and loops."""


def structure(instructions: Sequence[Instruction]) -> Body:
    """A loop is a cycle of the control flow, wherever the compiler has put its blocks.

    Every block that can be reached runs once in each pass, so both sides of a condition count, as in a divergent wave.
    """
    starts = {0} | {each.target for each in instructions if each.target is not None}
    starts |= {index + 1 for index, each in enumerate(instructions) if each.flow != "on"}
    firsts = sorted(start for start in starts if start < len(instructions))
    blocks = dict(zip(firsts, map(range, firsts, [*firsts[1:], len(instructions)]), strict=True))
    successors = {}
    for first, block in blocks.items():
        last = instructions[block[-1]]
        following = [block.stop] * (last.flow in ("on", "branch")) + [last.target]
        successors[first] = [each for each in following if each in blocks]
    numbers = iter(range(1, len(blocks) + 1))

    def body_of(order: list[int], depth: int) -> Body:
        """`order` starts at the region's entry. Ways back to that entry have been cut."""
        if depth > DEEPEST_LOOPS:
            raise InputError(f"line {instructions[order[0]].line}: loops are nested over {DEEPEST_LOOPS} deep.")
        body: list[int | Loop] = []
        for group in _cycles(order, successors):
            if len(group) == 1 and group[0] not in successors[group[0]]:
                body += blocks[group[0]]
                continue
            for block in group:
                successors[block] = [each for each in successors[block] if each != group[0]]
            body.append(Loop(next(numbers), body_of(group, depth + 1)))
        return tuple(body)

    return body_of(_flow_order(successors), 0)


def loops_in(body: Body, depth: int = 1) -> Iterator[tuple[Loop, int]]:
    """Each loop with its depth, by number."""
    for each in body:
        if isinstance(each, Loop):
            yield each, depth
            yield from loops_in(each.body, depth + 1)


def instructions_in(body: Body) -> Iterator[int]:
    for each in body:
        yield from instructions_in(each.body) if isinstance(each, Loop) else (each,)


def _flow_order(successors: dict[int, list[int]]) -> list[int]:
    """The blocks that the first reaches, in reverse postorder, with a branch's fall-through before its target."""
    finished, seen, stack = [], {0}, [(0, list(successors[0]))]
    while stack:
        block, waiting = stack[-1]
        if not waiting:
            finished.append(block)
            stack.pop()
        elif (following := waiting.pop()) not in seen:
            seen.add(following)
            stack.append((following, list(successors[following])))
    return finished[::-1]


def _cycles(order: list[int], successors: dict[int, list[int]]) -> list[list[int]]:
    """The strongly connected groups of these blocks, each in their order."""
    place = {block: index for index, block in enumerate(order)}
    edges = [(place[block], place[each]) for block in order for each in successors[block] if each in place]
    if all(first < second for first, second in edges):
        return [[block] for block in order]
    from scipy import sparse

    graph = sparse.csr_array((np.ones(len(edges)), tuple(np.transpose(edges))), (len(order),) * 2)
    groups: dict[int, list[int]] = {}
    for block, label in zip(order, sparse.csgraph.connected_components(graph, connection="strong")[1], strict=True):
        groups.setdefault(label, []).append(block)
    return list(groups.values())
