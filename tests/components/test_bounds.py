"""A value outside its bounds never gives a time with `fits` true, however it reaches the model."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import perfmodel as pm
from perfmodel.core.bounds import traced_in_bounds
from perfmodel.core.fields import Quantity
from perfmodel.hardware.chip import COMPONENTS, QUANTITIES
from perfmodel.workloads import WORKLOADS

RATE = "d2d.lane_rate_gbps"
RATES = jnp.array([16.0, -16.0, 0.0, np.nan, np.inf, 1e6])
FIT = [True, False, False, False, False, False]


@pytest.fixture(scope="module")
def work():
    return pm.workload("d2d-transfer", size_bytes=4096)


@pytest.mark.parametrize(
    ("value", "message"), [(-9.0, "greater than zero"), (np.nan, "finite"), ([8.0, 1e9], "must lie between")]
)
def test_a_concrete_array_outside_its_bounds_is_refused(chip, work, value, message):
    with pytest.raises(pm.InputError, match=f"dram.pin_rate_gbps .*{message}"):
        chip.replace({"dram.pin_rate_gbps": jnp.asarray(value)})
    with pytest.raises(pm.InputError, match=f"crossings .*{message}"):
        work.replace({"crossings": jnp.asarray(value)})
    with pytest.raises(pm.InputError, match=f"crossings .*{message}"):
        pm.workload("d2d-transfer", size_bytes=1, crossings=jnp.asarray(value))


def test_a_traced_value_outside_its_bounds_does_not_fit(chip, work):
    def changed(rate):
        return chip.replace({RATE: rate})

    def fits(design):
        return pm.predict(design, work).fits

    assert jax.vmap(lambda rate: fits(changed(rate)))(RATES).tolist() == FIT
    assert jax.vmap(lambda rate: jax.jit(fits)(changed(rate)))(RATES).tolist() == FIT
    assert jax.vmap(fits)(jax.vmap(changed)(RATES)).tolist() == FIT
    assert (
        jax.vmap(lambda size: pm.predict(chip, work.replace({"size_bytes": size})).fits)(RATES[:5]).tolist() == FIT[:5]
    )


def test_gradients_of_a_whole_chip_pass_through_the_test_under_two_vmaps(chip, work):
    @jax.jit
    def time_ns(design):
        prediction = pm.predict(design, work)
        return prediction.time_s * 1e9, prediction.fits

    def slope(rate, lanes):
        slopes, fits = jax.grad(time_ns, has_aux=True)(chip.replace({RATE: rate, "d2d.lanes": lanes}))
        return slopes.d2d.lane_rate_gbps, fits

    slopes, fits = jax.vmap(jax.vmap(slope, (0, None)), (None, 0))(RATES, jnp.array([64.0, 0.5]))
    assert fits.tolist() == [FIT, [False] * len(FIT)]
    assert slopes[0, 0] < 0


def test_counts_may_be_fractions_and_optimisers_may_sit_on_a_bound(chip, work):
    relaxed = chip.replace({"d2d.modules": jnp.asarray(2.5)})
    assert pm.predict(relaxed, work).fits
    for end in ("low", "high"):
        logs = {path: jnp.log(float(getattr(QUANTITIES[path], end))) for path in chip.parameters()}
        assert jax.jit(traced_in_bounds)(chip.replace(jax.tree.map(jnp.exp, logs)))


def test_every_preset_is_within_its_bounds(cli):
    for name in cli.json("list")["chips"]:
        assert jax.jit(traced_in_bounds)(pm.load_chip(name)), name


def test_every_default_is_within_its_bounds():
    for kind in (*WORKLOADS.values(), *COMPONENTS.values()):
        for field in dataclasses.fields(kind):
            if isinstance(spec := field.metadata.get("spec"), Quantity) and isinstance(field.default, int | float):
                assert spec.low <= field.default <= spec.high, (kind, field.name)
