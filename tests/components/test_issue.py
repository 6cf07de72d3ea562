"""One wave's issue, against AMD's diagrams and cases worked out by hand."""

import itertools

import numpy as np
import pytest

import perfmodel as pm
from perfmodel.components import issue
from perfmodel.studies.whatif.details import details_of

VEGA, NAVI, RDNA3 = (pm.load_chip(name, software="ideal") for name in ("vega64", "rx5700xt", "rx7900xtx"))
DEPENDENT = ["s_add_i32 s0, s1, s2", "v_mul_f32 v0, v1, s0", "v_add_f32 v5, v4, v3", "v_sub_f32 v6, v7, v0"]
INDEPENDENT = ["v_add_f32 v0, v1, v2", "v_add_f32 v3, v4, v5", "v_add_f32 v6, v7, v8"]


@pytest.fixture
def shader(write):
    return lambda lines, **arguments: pm.workload("shader", file=write("k.s", "\n".join(lines)), **arguments)


def test_amds_diagrams(reference_rows, shader):
    rows = reference_rows("rdna/issue_examples.csv")
    for (_, arch, size), group in itertools.groupby(rows, lambda row: (row["example"], row["arch"], row["wave_size"])):
        group = list(group)
        lines = [f"{row['opcode']} {', '.join([row['writes'], *row['reads'].split()])}" for row in group]
        found = details_of(VEGA if arch == "GCN5" else NAVI, shader(lines, wave_size=size))["issue_cycles"]
        assert found == [int(row["issue_cycle"]) for row in group]


@pytest.mark.parametrize(("lines", "totals"), [(DEPENDENT, [16, 8, 9]), (INDEPENDENT, [12, 3, 6])])
def test_the_hot_chips_totals(shader, lines, totals):
    cases = (VEGA, 64), (NAVI, 32), (NAVI, 64)
    assert [pm.predict(chip, shader(lines, wave_size=size)).wave_issue_cycles for chip, size in cases] == totals


def test_navi_with_vegas_figures_issues_as_vega(shader):
    borrowed = {path: value for path, value in VEGA.parameters().items() if path.startswith("issue.")}
    assert pm.predict(NAVI.replace(borrowed), shader(DEPENDENT, wave_size=64)).wave_issue_cycles == 16


def test_each_class_and_the_registers_that_are_not_named(shader):
    lines_and_cycles = [
        ("v_mul_lo_u32 v0, v1, v2", 0),  # holds the SIMD for 4
        ("v_pk_fma_f16 v3, v4, v5, v6", 4),
        ("v_fmac_f32_e32 v0, v1, v2", 8),  # its accumulator takes 8
        ("v_fma_f64 v[10:11], v[12:13], v[12:13], 1.0", 9),
        ("v_mov_b32 v20, 0", 25),  # after 16
        ("v_add_co_u32 v21, vcc_lo, v11, v1", 31),  # 22 after the fp64
        ("v_div_fmas_f32 v22, v1, v1, v1", 33),  # vcc, a carry
        ("s_cmp_eq_u32 s0, s1", 34),
        ("s_mov_b32 s5, 0", 35),  # leaves scc alone
        ("s_cselect_b32 s2, s0, s1", 36),
        ("v_cmpx_lt_f32 v1, v2", 37),
        ("v_mov_b32 v23, 0", 42),  # exec
        ("s_nop 3", 43),
        ("s_endpgm", 47),
    ]
    lines, cycles = zip(*lines_and_cycles, strict=True)
    assert details_of(NAVI, shader(lines, wave_size=32))["issue_cycles"] == list(cycles)


def test_pairs_and_wave64_take_one_cycle_only_with_dual_issue(shader):
    work = shader(["v_dual_mov_b32 v0, v1 :: v_dual_mov_b32 v3, v2", "v_add_f32 v4, v5, v5", "v_rcp_f32 v6, v3"])
    assert details_of(RDNA3, work)["issue_cycles"] == [0, 1, 5]
    assert details_of(RDNA3.replace({"issue.dual_issue": 0}), work)["issue_cycles"] == [0, 2, 5]
    assert pm.predict(RDNA3, shader(INDEPENDENT, wave_size=64)).wave_issue_cycles == 3


def test_a_counter_waits_for_all_but_the_latest(shader):
    lines = [
        "global_load_dwordx4 v[0:3], v[8:9], off", "global_load_dword v4, v[8:9], off", "ds_read_b64 v[6:7], v10",
        "s_waitcnt lgkmcnt(0)", "s_waitcnt vmcnt(1)", "s_waitcnt vmcnt(0)", "image_sample v0, v[1:2], s[0:7], s[8:11]",
        "s_waitcnt vmcnt(0)",
    ]  # fmt: skip
    found = details_of(NAVI, shader(lines, working_set_kib=0.01, lds_stride_bytes=32))
    l0, lds, filtering = 73, 50, 40 + 32 * 16 / 64
    expected = [0, 4, 5, 5 + lds + 8, l0 + 4, 4 + l0 + 1, l0 + 6, l0 + 6 + l0 + filtering]
    assert found["issue_cycles"] == pytest.approx(expected, abs=0.02)
    assert [row["cause"] for row in found["timeline"][:5]] == [
        "", "cache unit busy (line 1)", "", "LDS access (lgkmcnt, line 3)", "memory load (vmcnt, line 1)",
    ]  # fmt: skip


def test_a_loop_costs_what_it_does_when_written_out(shader):
    inner = ["v_fmac_f32 v0, v1, v2", "v_rcp_f32 v1, v0"]
    lines = ["v_mov_b32 v0, 0", "outer:", "v_mov_b32 v9, 0", "inner:", *inner, "s_cbranch_scc1 inner"]
    work = shader([*lines, "s_cbranch_scc1 outer", "v_mov_b32 v3, v9"], loop1_trips=1, loop2_trips=7)
    written_out = shader([lines[0], lines[2], *[*inner, "s_nop 1"] * 7, "s_nop 1", "v_mov_b32 v3, v9"])
    chip = NAVI.replace({"issue.jump_cycles": 2})
    found, cycles = details_of(chip, work), pm.predict(chip, written_out).wave_issue_cycles
    assert pm.predict(chip, work).wave_issue_cycles == cycles == found["issue_cycles"][-1] + 1
    assert [(each["depth"], each["lines"]) for each in found["loops"]] == [(1, [3, 8]), (2, [5, 7])]
    assert found["loops"][1]["trip_cycles"] == 5 + 10
    assert pm.predict(chip, work.replace({"loop1_trips": 3})).wave_issue_cycles == cycles + 2 * 7 * 15
    assert pm.predict(chip, work.replace({"loop1_trips": 0})).wave_issue_cycles == 2


@pytest.mark.parametrize(("trips", "cycles"), [(1, 75), (5, 75), (20, 1 + 20 * 9 + 1)])
def test_all_trips_of_a_loop_hide_a_load_from_before_it(shader, trips, cycles):
    lines = ["global_load_dword v0, v[2:3], off", "loop:", "s_nop 0", "s_cbranch_scc1 loop", "s_waitcnt vmcnt(0)"]
    work = shader(lines, trips=trips, working_set_kib=0.01)
    assert pm.predict(NAVI, work).wave_issue_cycles == pytest.approx(cycles, abs=0.02)


@pytest.mark.parametrize(("waves", "share"), [(1, 0.2), (2, 0.4), (20, 1)])
def test_other_waves_hide_latency(shader, waves, share):
    """A dependent chain uses one cycle in five."""
    work = shader(["loop:", *["v_fmac_f32 v0, v1, v2"] * 10, "s_cbranch_scc1 loop"], trips=10**4, workgroup_size=128)
    chip = NAVI.replace({"issue.jump_cycles": 1, "issue.contention": 0})
    result = pm.predict(chip, work.replace({"grid_size": 80 * 32 * waves}))
    assert result.utilization["vector"] == pytest.approx(share, rel=0.011)
    assert result.bottleneck == ("vector" if share == 1 else "latency")


@pytest.mark.parametrize(("slots", "independent"), [(1, 3), (4, 1), (4, 2.5), (5, 8)])
def test_slot_packing_against_drawn_groups(slots, independent):
    groups = np.random.default_rng(0).geometric(1 / independent, 10**6)
    found = issue.bundles_per_operation(NAVI.replace({"issue.vliw_slots": slots}).issue, independent)
    assert found == pytest.approx(np.ceil(groups / slots).sum() / groups.sum(), rel=3e-3)


@pytest.mark.parametrize(
    ("mix", "cycles_a_wave", "bottleneck"),
    [
        ({"vector": 1e5}, 1e5, "vector"),
        ({"vector": 1e5, "transcendental": 1e5}, 4e5, "transcendental"),
        ({"fp64": 1e4, "int_multiply": 1e4, "packed": 1e4}, 21e4, "vector"),
        ({"vector": 1e4, "scalar": 1e5}, 1e5, "scalar"),
        ({"lds": 1e5}, 2e5, "lds"),  # two SIMDs share it
        ({"samples": 1e4, "working_set_kib": 1}, 16e4, "texture"),
    ],
)
def test_a_mix_runs_at_its_busiest_units_rate(mix, cycles_a_wave, bottleneck):
    work = pm.workload("instruction-mix", independent=64, grid_size=2560 * 2000, **{"working_set_kib": 1} | mix)
    result = pm.predict(NAVI, work)
    assert (result.time_s, result.bottleneck) == (pytest.approx(2000 * cycles_a_wave / 1.905e9, rel=0.01), bottleneck)
