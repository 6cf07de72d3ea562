import jax
import pytest

import perfmodel as pm
from perfmodel.engine.commands import Command, Stage
from perfmodel.engine.schedule import Queues, place
from perfmodel.engine.timeline import timeline

PERFECT = 1e6


def stage(load=0.0, move=0.0, compute=0.0, exchange=0.0, prefetch=0.0, exponent=PERFECT):
    commands = (Command(float(duration), {}) for duration in (load, move, compute, exchange))
    return Stage(None, *commands, prefetch_ns=float(prefetch), overlap_exponent=exponent)


def graph_length(stages, dependencies):
    queues, done_ns = Queues(), []
    for each, needs in zip(stages, dependencies, strict=True):
        placed, queues = place(each, max((done_ns[index] for index in needs), default=0.0), queues)
        done_ns.append(placed.done_ns)
    return float(queues.all_done_ns)


@pytest.mark.parametrize(
    ("stages", "length"),
    [
        ([stage(load=10, compute=4)], 10),
        ([stage(load=10, compute=4, exponent=1.0)], 14),
        ([stage(load=10, move=3, compute=4, exchange=2)], 15),
        ([stage(compute=10), stage(load=8, compute=1)], 18),
        ([stage(compute=10), stage(load=8, compute=1, prefetch=3)], 15),
        ([stage(compute=10), stage(load=8, compute=1, prefetch=8)], 11),
        ([stage(compute=10), stage(move=8, compute=1, prefetch=8)], 18),
        ([stage(load=10, compute=1), stage(load=8, compute=1, prefetch=8)], 18),
        ([stage(compute=1, exchange=5), stage(load=8, compute=1, prefetch=8)], 8),
    ],
    ids=[
        "overlap", "no overlap", "exchange follows", "no buffer", "small buffer", "large buffer",
        "inputs cannot be prefetched", "one DRAM queue", "prefetch under an exchange",
    ],
)  # fmt: skip
def test_hand_worked_chains(stages, length):
    assert graph_length(stages, ((), (0,))[: len(stages)]) == pytest.approx(length)


def test_independent_work_overlaps_an_exchange_and_a_join_waits_for_both():
    stages = [stage(compute=2, exchange=10), stage(compute=5), stage(compute=1)]
    assert graph_length(stages, ((), (), (0, 1))) == pytest.approx(13)
    assert graph_length(stages, ((), (), (1,))) == pytest.approx(12)
    assert graph_length(stages, ((), (0,), (1,))) == pytest.approx(18)


@pytest.mark.parametrize(("weight", "load_end", "move_end"), [(1, 14, 8), (4, 14, 5), (0.2, 12, 14)])
def test_concurrent_transfers_share_the_bandwidth_by_weight(weight, load_end, move_end):
    """Alone they would take 10 and 4."""
    placed, _ = place(stage(load=10, move=4)._replace(move_weight=weight), 0.0, Queues())
    assert (placed.spans_ns["load"], placed.spans_ns["move"]) == ((0, load_end), (0, move_end))


def test_a_mesh_that_loads_and_exchanges_share_stretches_the_schedule(chip):
    """Each operator's weights could be fetched under the exchange before it, but both need the mesh."""
    alone = {"load": {"weight_bytes": 4e7}, "exchange": {"exchange_bytes": 4e6}}
    narrow = chip.replace({"noc.flit_bytes": 8, "sram.scratchpad_mib": 64, "sram.shared_mib": 0})

    def predicted(amounts):
        listed = [{"name": f"op{number}", **amounts} for number in range(20)]
        return pm.predict(narrow, pm.workload("operators", operators=listed))

    parts = [predicted(amounts) for amounts in alone.values()]
    both = predicted(alone["load"] | alone["exchange"])
    assert both.time_s == pytest.approx(float(sum(each.time_s * each.utilization["noc"] for each in parts)), rel=1e-3)
    assert both.time_s > 1.2 * max(each.time_s for each in parts)


def test_an_operator_of_a_list_waits_only_for_what_it_needs(chip):
    def time_s(needs):
        listed = [{"name": "a", "exchange_bytes": 1e8}, {"name": "b", "operations": 1e11, "dependencies": needs}]
        return pm.predict(chip, pm.workload("operators", operators=listed)).time_s

    assert time_s(["a"]) - time_s([]) >= 1e11 / 1.024e15


@pytest.mark.parametrize(
    "work",
    [
        pm.workload("llm-step", model="llama-3.1-70b", phase="prefill", new_tokens=8192, weight_dtype="fp8"),
        pm.workload(
            "operators",
            operators=[
                {"name": "a", "operations": 1e11, "weight_bytes": 1e8, "exchange_bytes": 1e7},
                {"name": "b", "bytes": 1e8},
                {"name": "c", "operations": 1e10, "write_bytes": 1e7, "dependencies": ["a", "b"]},
            ],
            repeats=3,
        ),
    ],
    ids=lambda work: work.name,
)
def test_the_timeline_is_the_schedule_behind_the_prediction(chip, work):
    blocks, prediction = timeline(chip, work), jax.device_get(pm.predict(chip, work))
    assert sum(block.repeats * block.length_s for block in blocks) == pytest.approx(prediction.time_s, rel=1e-5)
    assert sum(prediction.time_by_operator_s.values()) == pytest.approx(prediction.time_s, rel=1e-5)
    kinds = {command.kind for block in blocks for command in block.commands}
    assert kinds >= {"Host", "Neural DMA", "Task DMA", "Neural Engine Clusters"}
    assert any(len(command.after) and len(command.streams_from) for block in blocks for command in block.commands)
    for block in blocks:
        slack = block.length_s * 1e-6
        assert max(command.end_s for command in block.commands) == pytest.approx(block.length_s, rel=1e-5)
        for command in block.commands:
            assert all(block.commands[index].end_s <= command.start_s + slack for index in command.after)
            assert all(block.commands[index].end_s <= command.end_s + slack for index in command.streams_from)
