"""A chip's sources survive JAX's tree operations, or their loss is reported. They never reach another chip."""

import pickle

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
import pytest

import perfmodel as pm
from perfmodel.hardware.chip import figures_of, origin_of
from tests.release.surface import GEMM, INPUTS

pytestmark = pytest.mark.filterwarnings("error::perfmodel.core.errors.InputWarning")
LOST = "no record of its sources"


@pytest.fixture(scope="module")
def twin(tmp_path_factory):
    """The structure of rebel100, and other sources."""
    path = tmp_path_factory.mktemp("chips") / "twin.toml"
    path.write_text('base = "rebel100"\n[dram]\npin_rate_gbps = { value = 4, range = [2, 8] }')
    return pm.load_chip(path)


def zeros(chip):
    return jax.tree.map(lambda leaf: 0 * leaf, chip)


KEEPING = {
    "map": lambda chip: jax.tree.map(lambda leaf: leaf, chip),
    "tree_at": lambda chip: eqx.tree_at(lambda each: each.dies, chip, chip.dies + 0),
    "optax": lambda chip: optax.apply_updates(chip, zeros(chip)),
    "gradient": lambda chip: eqx.apply_updates(chip, jax.grad(lambda each: 0 * each.dies)(chip)),
    "partition": lambda chip: eqx.combine(*eqx.partition(chip, eqx.is_array)),
    "device": lambda chip: jax.device_put(jax.device_get(chip)),
    "pickle": lambda chip: pickle.loads(pickle.dumps(chip)),
    "rounding": lambda chip: jax.tree.map(lambda leaf: leaf if leaf % 1 == 0 else leaf * (1 + 5e-7), chip),
}
LOSING = {
    "jit": jax.jit(lambda chip: chip),
    "filter_jit": eqx.filter_jit(lambda chip: chip),
    "constants in jit": jax.jit(lambda chip: jax.tree.map(lambda _: 1.0, chip)),
    "scan": lambda chip: jax.lax.scan(lambda each, _: (each, None), chip, length=1)[0],
    "vmap": lambda chip: jax.vmap(lambda each, _: each, (None, 0), None)(chip, jnp.zeros(2)),
}


@pytest.mark.parametrize("name", KEEPING)
def test_tree_operations_keep_each_chips_own_sources(name, chip, twin):
    for each in (chip, twin):
        moved = KEEPING[name](each)
        assert origin_of(moved) == origin_of(each) and figures_of(moved) == figures_of(each)


@pytest.mark.parametrize("name", LOSING)
def test_a_traced_chip_never_returns_with_anothers_sources(name, chip, twin):
    for each in (chip, twin):
        origin = origin_of(LOSING[name](each))
        assert origin.lost or origin is origin_of(each)


def test_chips_with_other_sources_share_compiled_code_and_stack(chip, twin):
    traces = []
    rate = jax.jit(lambda each: traces.append(1) or each.dram.pin_rate_gbps)
    assert [float(rate(each)) for each in (chip, twin, LOSING["jit"](twin))][1:] == [4, 4] and len(traces) == 1
    stack = jax.tree.map(lambda *leaves: jnp.stack(leaves), chip, twin)
    assert origin_of(jax.tree.map(lambda leaf: leaf[1], stack)).lost


def test_an_interval_is_the_same_after_a_map_and_warns_after_jit(chip):
    gemm = pm.workload("gemm", **GEMM)
    whole, returned = pm.interval(chip, gemm), LOSING["jit"](chip)
    assert whole.low_s < whole.high_s and pm.interval(KEEPING["map"](chip), gemm) == whole
    with pytest.warns(UserWarning, match=LOST) as caught:
        assert LOST in pm.interval(returned, gemm).warnings[0]
    assert caught[0].filename == __file__
    assert pm.interval(chip.replace(returned.parameters()), gemm) == whole


def test_validate_warns_of_lost_sources_even_under_a_named_profile(chip):
    with pytest.warns(UserWarning, match=LOST):
        result = pm.validate(
            LOSING["jit"](chip), "gemm", INPUTS / "made_up_runs.csv", where=["dtype=bf16"], software="tuned"
        )
    assert LOST in result.notes[0]
