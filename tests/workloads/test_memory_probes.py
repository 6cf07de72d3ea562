"""Memory probes against hand-worked figures and measurements."""

import dataclasses

import jax
import pytest

import perfmodel as pm

H200 = pm.load_chip("h200")
LOSSLESS = {"dram.efficiency": 1, "dram.refresh_stall_share": 0, "dram.queue_ns": 0, "dram.row_miss_ns": 0}
LOSSLESS |= {"dram.group_gap_ns": 0, "dram.interleave_bytes": 32}
IDEAL = pm.load_chip("h200", software="ideal").replace(LOSSLESS | {"dram.latency_ns": 400})
PORTS_NS_PER_BYTE = 1 / 117 + 1 / (128 * 1.83)


def predict(chip, name, **arguments):
    return jax.device_get(pm.predict(chip, pm.workload(name, **arguments)))


def chase_cycles(chip, *sizes_kib):
    return [float(predict(chip, "pointer-chase", working_set_kib=each).latency_cycles) for each in sizes_kib]


def bulk_gb_s(chip, **arguments):
    return predict(chip, "bulk-read", **arguments).bandwidth_gb_s


def test_a_chase_on_hopper_hits_in_the_l1_in_either_half_of_the_l2_and_then_in_hbm():
    """The plateaus that gpu-benches measured on a GH200 at 1.98 GHz."""
    found = chase_cycles(H200.replace({"compute.clock_ghz": 1.98}), 16, 4 * 2**10, 40 * 2**10, 4 * 2**20)
    assert found == pytest.approx([32, 280, 500, 688], rel=0.03)


def test_an_l2_of_no_size_is_absent():
    chip = IDEAL.replace({"sram.shared_mib": 0, "sram.shared_gb_s": 1, "sram.shared_latency_cycles": 5000})
    assert chase_cycles(chip, 16, 4096) == pytest.approx([32, 400 * 1.83], rel=1e-3)
    stream = predict(chip, "stream", working_set_kib=4096, element_bytes=64, write_streams=0)
    assert (stream.bandwidth_gb_s, stream.dram_bytes) == pytest.approx((4814.3, 2**22), rel=1e-3)


def test_a_stream_that_fits_the_l2_runs_at_its_rate():
    chip = IDEAL.replace({"sram.shared_gb_s": 6000})
    stream = predict(chip, "stream", working_set_kib=4096, element_bytes=64)
    assert (stream.bandwidth_gb_s, stream.l2_served_share) == pytest.approx((6000, 1), rel=2e-3)
    assert stream.bottleneck == "sram"


def test_an_sram_without_latencies_holds_no_data(chip):
    unstated = dataclasses.replace(chip.sram, scratchpad_latency_cycles=None, shared_latency_cycles=None)
    small, large = chase_cycles(dataclasses.replace(chip, sram=unstated), 16, 2**22)
    assert small == large == pytest.approx(chase_cycles(chip, 2**22)[0], rel=1e-4)


def test_a_chip_without_dram_works_from_its_sram_or_says_what_it_lacks(chip):
    without = dataclasses.replace(chip, dram=None)
    assert chase_cycles(without, 2**14) == pytest.approx(chase_cycles(chip, 2**14), rel=1e-4)
    for size_mib, fits in ((256, True), (257, False)):
        result = predict(without, "bulk-read", stage_bytes=2**20, bytes_moved=size_mib * 2**20)
        assert result.fits == fits and result.shared_served_share == 1
    with pytest.raises(pm.InputError, match=r"loaded-latency needs the component \[dram\]"):
        predict(without, "loaded-latency", bandwidth_gb_s=1)
    unstated = dataclasses.replace(without, sram=dataclasses.replace(chip.sram, shared_latency_cycles=None))
    with pytest.raises(pm.InputError, match=r"give sram\.shared_latency_cycles"):
        predict(unstated, "stream")


def test_bulk_reads_obey_littles_law_until_the_pins_the_scratchpad_or_the_issue_limit():
    assert bulk_gb_s(IDEAL, stages=2, stage_bytes=1024) == pytest.approx(132 * 2048 / 400, rel=1e-4)
    assert bulk_gb_s(IDEAL, stages=2, stage_bytes=65536) == pytest.approx(4814.3, rel=1e-3)
    small = IDEAL.replace({"sram.scratchpad_mib": 2**-8})
    assert bulk_gb_s(small, stages=2, stage_bytes=65536) == pytest.approx(132 * 4096 / 400, rel=1e-4)
    slow = IDEAL.replace({"software.bulk_issue_cycles": 1830})
    assert bulk_gb_s(slow, stages=1, stage_bytes=1024) == pytest.approx(132 * 1024 / 1000, rel=1e-4)
    assert bulk_gb_s(slow, stages=128, stage_bytes=1024) == pytest.approx(132 * 1024 / 1000, rel=0.01)


def test_a_tma_request_waits_for_its_set_up_and_its_last_byte():
    found = bulk_gb_s(IDEAL.replace({"dma.setup_ns": 50}), stage_bytes=4096, engine="tma")
    assert found == pytest.approx(132 * 4096 / (450 + 4096 * PORTS_NS_PER_BYTE), rel=1e-4)


def test_a_few_cores_pull_no_more_than_their_ports_carry():
    """With 32 of its SMs, a B200 was measured at 3,347 GB/s (shh8228/cuda-green-context-bandwidth-bench)."""
    few = pm.load_chip("b200").replace({"compute.cores": 32})
    assert bulk_gb_s(few, stages=8, stage_bytes=16384) == pytest.approx(3347, rel=0.1)


def test_a_stream_waits_for_its_reads_but_not_its_writes():
    chip = IDEAL.replace({"software.stream_turnover_cycles": 366, "dram.turnaround_loss": 0.1})
    few, life_ns = {"workgroup_size": 32, "intended_workgroups_per_cu": 1}, 200 + 256 * PORTS_NS_PER_BYTE
    writing, reading = (predict(chip, "stream", **few, **{none: 0}) for none in ("read_streams", "write_streams"))
    assert writing.bandwidth_gb_s == pytest.approx(132 * 256 / life_ns, rel=1e-4)
    assert reading.bandwidth_gb_s == pytest.approx(132 * 256 / (life_ns + 400), rel=1e-3)  # a few lines hit
    assert predict(chip, "stream", element_bytes=64).bandwidth_gb_s == pytest.approx(4814.3 / 1.1, rel=1e-3)


def test_passes_share_a_launch():
    chip = IDEAL.replace({"software.stream_launch_us": 8})
    assert predict(chip, "stream", passes_per_launch=4).time_by_operator_s["launch"] == pytest.approx(2e-6)


def test_latency_under_load_is_a_queues_and_a_load_beyond_the_pins_does_not_fit(cli):
    chip = IDEAL.replace({"dram.queue_ns": 50})
    assert predict(chip, "loaded-latency", bandwidth_gb_s=0).latency_ns == pytest.approx(400)
    assert predict(chip, "loaded-latency", bandwidth_gb_s=0.75 * 4814.3).latency_ns == pytest.approx(550, rel=1e-3)
    assert "Does not fit" in cli.text("predict", "h200", "loaded-latency", "bandwidth_gb_s=4900")
