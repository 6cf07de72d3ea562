"""A file's faults are reported together, a line each, and each line says where its fault is."""

import pytest

import perfmodel as pm
from perfmodel.core.errors import MOST_FAULTS_LISTED
from tests.formats.test_damaged_input import READERS

STUDY = """
chip = "rebel100"
kep = "all"
set = { "dram.pin_rate" = 8, dies = 0 }
workload = { name = "gemm", m = 1, n = 1, k = 1 }
vary = { "compute.cores" = [1.5], "workload.dtyp" = ["fp8"] }
"""
RECIPE = """
[chips.h200]
free = ["link.bandwith_gb_s"]
[[tables]]
workload = "gem"
file = "runs.csv"
[[tables]]
workload = "gemm"
"""
CHIP = """
base = "h200"
dies = 0
dram.pin_rate = 8
fits = [{ converged = "yes" }]
"""
OPERATORS = """
operators = [{ name = "a", bytes = -1 }, { name = "b", bytes = 1 }, { name = "c", byts = 1, opertions = 2 }]
"""


@pytest.mark.parametrize(
    ("name", "content", "faults"),
    [
        ("study.toml", STUDY, ["'keep'", "'dram.pin_rate_gbps'", "dies must", "whole number", "'workload.dtype'"]),
        ("recipe.toml", "sed = 1\nfolds = -1\n" + RECIPE, ["'seed'", "folds must", "'link.bandwidth_gb_s'"]),
        ("recipe.toml", RECIPE.replace("bandwith", "bandwidth"), ["table 1: unknown workload", "table 2: lacks file"]),
        ("chip.toml", CHIP, ["dies must", "'dram.pin_rate_gbps'", "converged must", "fits lacks tables"]),
        ("operators.toml", OPERATORS, ["operator 1: bytes", "operator 3: unknown field 'byts'", "'operations'"]),
    ],
)
def test_every_fault_is_listed(write, name, content, faults):
    with pytest.raises(pm.InputError) as raised:
        READERS[name][1](write(name, content))
    lines = str(raised.value).splitlines()
    assert [name in line and fault in line for line, fault in zip(lines, faults, strict=True)] == [True] * len(faults)


def test_every_bad_argument_is_listed(cli):
    lines = cli.refusal("predict", "h200", "gemm", "m=0", "n=many", "k=1", "dtyp=fp8").splitlines()
    assert [line.partition("gemm: ")[2][:9] for line in lines] == ["unknown a", "m must be", "n must be"]


def test_the_list_of_faults_is_bounded(write):
    text = "op,devices,size_bytes,latency_us\n" + "".join(f"all_reduce,2,8,x{row}\n" for row in range(1000))
    with pytest.raises(pm.InputError, match="there are more faults") as raised:
        READERS["runs.csv"][1](write("runs.csv", text))
    assert len(str(raised.value).splitlines()) == MOST_FAULTS_LISTED + 1


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("chip.toml", 'base =\u00a0"h200"', "Replace its no-break spaces"),
        ("chip.toml", '```toml\nbase = "h200"\n```', "Remove the code fence"),
        ("config.json", '{"hidden_size": 8,\n}', "The line is '}'. JSON allows no comments, and no comma after"),
    ],
)
def test_a_syntax_error_names_its_cause(write, name, content, advice):
    with pytest.raises(pm.InputError, match=advice):
        READERS[name][1](write(name, content))
