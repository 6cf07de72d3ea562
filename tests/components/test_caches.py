import numpy as np
import pytest

import perfmodel as pm
from perfmodel.components import cache, lds
from perfmodel.hardware.totals import totals

NAVI, BIG_NAVI = pm.load_chip("rx5700xt", software="ideal"), pm.load_chip("rx6900xt")
COPY = "global_load_dword v0, v[2:3], off\ns_waitcnt vmcnt(0)\nglobal_store_dword v[4:5], v0, off\n"


def chase(chip, size_kib, **arguments):
    return pm.predict(chip, pm.workload("pointer-chase", working_set_kib=size_kib, **arguments))


def lru_miss_share(lines, sets, ways):
    """Of the second lap of a cycle through so many consecutive lines."""
    held, misses = [[] for _ in range(sets)], 0
    for step in range(2 * lines):
        line, own = step % lines, held[step % lines % sets]
        misses += step >= lines and line not in own
        own[:] = [*(each for each in own if each != line), line][-ways:]
    return misses / lines


@pytest.mark.parametrize("ways", [4, 16])
def test_the_miss_curve_follows_a_simulated_lru_cache(ways):
    level = NAVI.replace({"l1.ways": ways}).l1
    for lines in (256, 800, 1024, 1024 + 512 // ways, 1024 + 1024 // ways, 2048):
        simulated = lru_miss_share(lines, 1024 // ways, ways)
        assert cache.miss_share(level, lines * 128) == pytest.approx(
            simulated, abs=0.12 if 800 < lines < 2048 else 0.02
        )


def test_navi_10s_published_totals_follow_from_its_parameters():
    published = {
        "fp32_peak_tflops": 9.75, "fp16_peak_tflops": 19.5, "fp64_peak_tflops": 9.75 / 16, "dram_peak_gb_s": 448,
        "l0_peak_gb_s": 9760, "l1_peak_gb_s": 3900, "l2_peak_gb_s": 1950,
    }  # fmt: skip
    assert {name: float(totals(NAVI)[name]) for name in published} == pytest.approx(published, rel=1e-3)


def test_plateaus_the_tlb_and_short_strides():
    dram_cycles = 222 + (180 + 30.8) * 1.905
    found = [float(chase(NAVI, size_kib).latency_cycles) for size_kib in (2, 48, 1024, 2**16, 2**20)]
    assert found == pytest.approx([73, 123, 222, dram_cycles, dram_cycles + 100 * (1 - 256 / 1024)], rel=3e-3)
    assert chase(NAVI, 1024, stride_bytes=32).latency_cycles == pytest.approx(73 + (222 - 73) / 4, rel=3e-3)


def test_a_histogram_of_reuse_distances_mixes_the_levels():
    result = chase(NAVI, 2**16, reuse="2KiB:5, 1MiB:3, inf:2")
    shares = [float(result.metrics[f"{level}_served_share"]) for level in ("l0", "l1", "l2", "dram")]
    assert shares == pytest.approx([0.5, 0, 0.3, 0.2], abs=2e-3)
    assert chase(NAVI, 2**16, reuse={2048: 0.5, "1MiB": 0.3, "inf": 0.2}).time_s == result.time_s


@pytest.mark.parametrize("text", ["", "4KiB", "4KiB:0", "4KiB:-1", "far:1", "4,5KiB:1"])
def test_a_bad_histogram_is_refused(text):
    with pytest.raises(pm.InputError, match="reuse: "):
        pm.workload("pointer-chase", working_set_kib=1, reuse=text)


def test_a_file_adds_a_level(write):
    added = "size_kib = 262144\nline_bytes = 64\nways = 16\nlatency_cycles = 400\nbytes_per_cycle = 512"
    chip = pm.load_chip(write("more.toml", f'base = "rx5700xt"\n[l5]\n{added}'))
    assert chase(chip, 2**16).latency_cycles == pytest.approx(400, rel=1e-3)


def test_strided_loads_against_measurements(reference_rows):
    rows = [
        row
        for row in reference_rows("rdna/l0_strides.csv")
        if (row["device"], row["element_bytes"]) == ("rx6900xt", "4")
    ]
    strides, measured = (
        np.array([float(row[name]) for row in rows]) for name in ("stride_elements", "cycles_per_32_lanes")
    )
    errors = np.abs(cache.access_cycles(BIG_NAVI.l0, 32, 4, 4 * strides) / measured - 1)
    assert (np.percentile(errors, [50, 90]) < [0.01, 0.18]).all()


@pytest.mark.parametrize(
    ("lane_bytes", "stride_bytes", "cycles"),
    [(4, None, 1), (4, 0, 1), (4, 8, 2), (4, 128, 32), (4, 132, 1), (16, 16, 4)],
)
def test_lds_bank_conflicts(lane_bytes, stride_bytes, cycles):
    assert lds.access_cycles(NAVI.lds, 32, lane_bytes, stride_bytes) == cycles


def test_strides_move_whole_lines_and_reuse_saves_traffic(write):
    work = pm.workload("shader", file=write("copy.s", COPY), grid_size=2**26, stride_bytes=4)
    sizes = [float(pm.predict(NAVI, work.replace({"stride_bytes": each})).dram_bytes) for each in (4, 16, 128, 4096)]
    assert sizes == pytest.approx(2**27 * np.array([4, 16, 128, 128]), rel=1e-3)
    reused = pm.predict(NAVI, work.replace({"working_set_kib": 2**17, "reuse_kib": 32}))
    # Ten cores share an L1, and so see 320 KiB; forty see 1.25 MiB of the L2's 4.
    assert (reused.dram_bytes, reused.l2_served_share) == pytest.approx((2**27, 0.75), rel=5e-3)


def test_littles_law_and_the_lds_that_limits_a_stream():
    """Three workgroups of 33,024 bytes fit a WGP, though one for each CU was intended."""
    work = pm.workload("stream", working_set_kib=1024, write_streams=0, workgroup_size=32, intended_workgroups_per_cu=1)
    life_ns = (222 + 2 + 150) / 1.905
    for lds_bytes, resident in ((0, 2), (33024, 3)):
        found = pm.predict(NAVI.replace({"issue.contention": 0}), work.replace({"lds_bytes": lds_bytes})).bandwidth_gb_s
        assert found == pytest.approx(20 * resident * 32 * 8 / life_ns, rel=5e-3)


def test_code_beyond_the_instruction_cache_stalls(write):
    work = pm.workload("shader", file=write("long.s", "v_add_f32 v0, v1, v2\n" * 10000))
    small, large = (pm.predict(NAVI.replace({"instruction_cache.size_kib": size}), work) for size in (8, 4096))
    assert large.wave_cycles == pytest.approx(10000, rel=2e-3)
    assert small.wave_cycles == pytest.approx(10000 + 60000 / 64 * 123, rel=0.01)


def test_gemm_and_a_decode_step_follow_the_simds_and_the_dram():
    gemm = pm.workload("gemm", m=8192, n=8192, k=8192, dtype="fp32")
    assert pm.predict(NAVI, gemm).tflops == pytest.approx(9.75, rel=0.03)
    assert pm.predict(NAVI.replace({"issue.lanes": 16}), gemm).tflops == pytest.approx(9.75 / 2, rel=0.03)
    step = pm.predict(NAVI, pm.workload("llm-step", model="llama-3.2-1b"))
    assert (step.time_s, step.bottleneck) == (pytest.approx(2.47e9 / 448e9, rel=0.08), "dram")


def test_a_chip_without_simds_says_what_it_lacks(chip):
    with pytest.raises(pm.InputError, match=r"roofline needs the component \[issue\]"):
        pm.predict(chip, pm.workload("roofline", mads_per_element=1))


@pytest.mark.parametrize("factors", [(3, 3, 3), (1 / 3, 1 / 3, 1 / 3), (3, 1 / 3, 3), (1 / 3, 3, 1 / 3)])
def test_calibration_finds_the_sizes_from_three_times_off(reference, factors):
    sizes = {"l0.size_kib": 16, "l1.size_kib": 128, "l2.size_kib": 4096}
    start = BIG_NAVI.replace({path: size * factor for (path, size), factor in zip(sizes.items(), factors, strict=True)})
    table, where = reference / "rdna" / "latency_vs_size.csv", ["device=rx6900xt", "suspect=0"]
    found = pm.calibrate(start, "pointer-chase", table, free=list(sizes), where=where, folds=0).parameters
    assert {path: each.value for path, each in found.items()} == pytest.approx(sizes, rel=0.15)
