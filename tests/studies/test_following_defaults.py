"""A default that follows other arguments follows them in every copy, row and design."""

import jax
import pytest

import perfmodel as pm
from perfmodel.formats.arguments import arguments_of
from perfmodel.studies.designs.study_file import load_study
from perfmodel.studies.results.summary import describe_study
from tests.formats.tables.test_columns import INPUTS

MODEL = {"model": "llama-3.1-8b"}
TRAINING = {**MODEL, "sharding": "zero3"}
STUDY = {"chip": "h200", "workload": {"name": "llm-training", **TRAINING}, "vary": {"workload.devices": [8, 16, 64]}}


def alone(devices):
    """One micro-batch of one sequence for each replica, said outright."""
    return pm.predict("h200", pm.workload("llm-training", devices=devices, global_batch=devices, **TRAINING))


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("llm-training", {"devices": 16, "tp": 2, "micro_batch": 4}),
        ("llm-step", {"phase": "prefill"}),
        ("llm-serving", {"arrival_rate": 4}),
        ("llm-batch", {"weight_dtype": "fp8"}),
    ],
)
def test_a_changed_copy_is_the_workload_of_the_changed_arguments(name, changes):
    assert arguments_of(pm.workload(name, **MODEL).replace(changes)) == arguments_of(
        pm.workload(name, **MODEL, **changes)
    )


def test_an_argument_stays_once_it_is_given_even_at_its_default():
    work = pm.workload("llm-training", **MODEL)
    assert work.replace({"devices": 8}).replace({"micro_batch": 2}).global_batch == 16
    assert work.replace({"global_batch": 8}).replace({"devices": 4}).global_batch == 8
    assert pm.workload("llm-training", devices=8, global_batch=8, **MODEL).replace({"devices": 4}).global_batch == 8


def test_a_compiled_function_tells_a_default_from_the_same_value_given():
    halved = jax.jit(lambda work: work.replace({"devices": work.devices / 2}).global_batch)
    assert halved(pm.workload("llm-training", devices=8, **MODEL)) == 4
    assert halved(pm.workload("llm-training", devices=8, global_batch=8, **MODEL)) == 8


@pytest.mark.parametrize("as_object", [False, True])
def test_each_row_has_its_own_default(as_object):
    table = INPUTS / "devices_descending.csv"
    if as_object:
        result = pm.validate("h200", pm.workload("llm-training", **TRAINING), table)
    else:
        result = pm.validate("h200", "llm-training", table, arguments=TRAINING)
    expected_ms = [1e3 * float(alone(devices).time_s) for devices in (64, 16, 8)]
    assert result.columns["predicted"] == pytest.approx(expected_ms, rel=1e-4)
    assert result.defaults["global_batch"] == "8 to 64"


def test_each_design_has_its_own_default():
    result = pm.sweep(STUDY | {"goal": {"maximize": ["tokens_per_s"]}})
    assert (result.feasible, result.best[0]["workload.devices"]) == (3, 64)
    assert result.best[0]["tokens_per_s"] == pytest.approx(float(alone(64).tokens_per_s), rel=1e-4)


def test_a_formula_reads_the_designs_own_default_whatever_the_order_of_the_derivations():
    derive = {"dram.pin_rate_gbps": "workload.global_batch / 16", "workload.micro_batch": "workload.devices / 8"}
    values, _ = load_study(STUDY | {"derive": derive}).variants[0].completed({"workload.devices": 32.0})
    assert values["dram.pin_rate_gbps"] == 4 * 32 / 16


def test_a_derivation_from_a_default_that_follows_it_is_a_circle():
    with pytest.raises(pm.InputError, match=r"workload\.global_batch.* is a circle"):
        load_study(STUDY | {"derive": {"workload.micro_batch": "workload.global_batch / 8"}})


def test_a_study_that_fixes_the_argument_is_another_study():
    fixed = STUDY | {"workload": STUDY["workload"] | {"global_batch": 8}}
    described = [describe_study(study, study.axes)["workload"] for study in map(load_study, (STUDY, fixed))]
    assert [each.get("global_batch") for each in described] == [None, 8]
