"""Derived parameters, and expressions as objectives and limits."""

import jax
import numpy as np
import pytest

import perfmodel as pm
from perfmodel.studies.designs.expression import parse

WORK = {"name": "gemm", "m": 512, "n": 8192, "k": 8192}
STUDY = {
    "chip": "rebel100",
    "software": "tuned",
    "workload": WORK,
    "vary": {"compute.cores": [4, 10, 16], "dram.stacks": [1, 2]},
}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("2 + a.b * 3 ** 2", 65),
        ("-a.b // 2 + a.b % 4", -1),
        ("max(1, a.b, 3) / min(c, 2)", 14),
        ("ceil(a.b / 3) + floor(a.b / 3) + round(2.6)", 8),
        ("ceil(0.1 * 30)", 3),
        ("log2(8) + sqrt(abs(-16))\n  + log10(1e3)", 10),
    ],
)
def test_arithmetic(text, value):
    assert parse(text, ["a.b", "c"])({"a.b": 7, "c": 0.5}) == pytest.approx(value)


def test_rounding_keeps_its_slope():
    assert jax.grad(lambda x: parse("ceil(x / 4)", ["x"])({"x": x}))(9.0) == 0.25


@pytest.mark.parametrize(
    ("text", "column", "words"),
    [
        ("1 + cores", 4, "Did you mean 'compute.cores'"),
        ("dies * * 2", 7, "no expression"),
        ("dies ^ 2", 5, "power as **"),
        ("2 * cail(dies)", 4, "Did you mean 'ceil'"),
        ("max(dies)", 0, "two or more"),
        ("__import__('os').getcwd()", 0, "not arithmetic"),
        ("dies + [1][0]", 7, "not arithmetic"),
        ("dies.__class__", 0, "unknown"),
        ("1 + 1e99", 4, "float32"),
        ("", 0, "no expression"),
    ],
)
def test_a_bad_expression_is_pointed_at(text, column, words):
    with pytest.raises(pm.InputError) as refusal:
        parse(text, ["dies", "compute.cores"])
    cause, shown, caret = str(refusal.value).split("\n")
    assert words in cause and shown == f"  {text}" and caret == f"  {' ' * column}^"


@pytest.mark.parametrize("text", ["(" * 5000, "-" * 399 + "x", "(" * 300 + "1", "1\x00", True, [1]])
def test_what_is_no_expression_is_refused(text):
    with pytest.raises(pm.InputError):
        parse(text, [])


def test_each_row_has_its_derived_parameters_and_expressions(chip, tmp_path):
    derive = {
        "dma.engines": "2 * noc.rows",
        "noc.rows": "compute.cores / noc.columns",
        "workload.m": "64 * dram.stacks",
    }
    goal = {"maximize": ["tflops / cost_usd"], "limits": {"dram.stacks * dies": 4, "10 - compute.cores": 0}}
    result = pm.sweep(STUDY | {"derive": derive, "goal": goal}, tmp_path)
    rows = pm.read_points(tmp_path).to_pylist()
    for row in rows:
        assert (row["noc.rows"], row["dma.engines"]) == {4: (1, 2), 10: (3, 6), 16: (4, 8)}[row["compute.cores"]]
        design = chip.replace({path: row[path] for path in ("compute.cores", "dram.stacks", "noc.rows", "dma.engines")})
        found = pm.predict(design, pm.workload("gemm", m=64 * row["dram.stacks"], n=8192, k=8192))
        assert row["tflops / cost_usd"] == pytest.approx(float(found.tflops / found.cost_usd), rel=1e-5)
        assert row["feasible"] == (row["dram.stacks"] == 1 and row["compute.cores"] >= 10)
    assert result.best[0]["tflops / cost_usd"] == pytest.approx(
        max(row["tflops / cost_usd"] for row in rows if row["feasible"])
    )


def test_a_derived_value_beyond_its_bounds_does_not_fit(tmp_path):
    pm.sweep(STUDY | {"derive": {"noc.rows": "compute.cores - 10"}}, tmp_path)
    rows = pm.read_points(tmp_path).to_pydict()
    assert rows["fits"] == [cores == 16 for cores in rows["compute.cores"]] and np.isfinite(rows["time_s"]).all()


def test_optimize_follows_derived_parameters_and_objectives_below_zero():
    vary = {"compute.cores": {"from": 2, "to": 64}, "compute.clock_ghz": {"from": 1, "to": 2.5, "steps": 31}}
    goal = {"maximize": "tflops - cost_usd", "limits": {"compute.cores - 4 * noc.columns": {"at_least": 0}}}
    study = STUDY | {"vary": vary, "derive": {"noc.rows": "ceil(compute.cores / 4)"}, "goal": goal}
    found, swept = pm.optimize(study, evaluations=2000, uncertainty=False), pm.sweep(study).best[0]
    assert found.objective < 0 and found.objective >= swept["tflops - cost_usd"] - 1
    assert found.best["noc.rows"] == np.ceil(found.best["compute.cores"] / 4) >= 4


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"derive": {"noc.rows": "noc.columns", "noc.columns": "noc.rows"}}, "is a circle"),
        ({"derive": {"compute.cores": "4"}}, "also set or varied"),
        ({"derive": {"d2d.package": "1"}}, "is a choice"),
        ({"derive": {"noc.rows": "time_s"}}, "unknown parameter 'time_s'"),
        ({"derive": {"noc.rows": "lds.banks"}}, "has no value here"),
        ({"goal": {"maximize": "tflop / cost_usd"}}, "Did you mean 'tflops'"),
        ({"goal": {"confidence": 90}}, "between 0.5 and 0.99"),
        ({"goal": {"allow_unbuildable": "no"}}, "true or false"),
    ],
)
def test_refusals(changes, words):
    with pytest.raises(pm.InputError, match=words):
        pm.sweep(STUDY | changes)
