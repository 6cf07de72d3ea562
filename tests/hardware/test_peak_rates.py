"""Every preset's rate for every type, against its vendor's dense peak."""

import pytest

import perfmodel as pm
from perfmodel.components import compute
from perfmodel.core.dtypes import DTYPE_NAMES
from perfmodel.formats.chips.chip_file import CHIP_PRESETS
from perfmodel.hardware.chip import figures_of
from perfmodel.hardware.machine import Machine

UNITS = ("fp32", "tf32", "fp16", "fp8", "int8", "fp4", "int4")
_ = None
HOPPER = (67, 494.5, 989, 1979, 1979, _, _)
TERA_OPS = {
    "a100": (19.5, 156, 312, _, 624, _, 1248),
    "h100": HOPPER,
    "h200": HOPPER,
    "b200": (75, 1125, 2250, 4500, 4500, 9000, _),
    "b300": (75, 1125, 2250, 4500, 153.5, 14000, _),
    "gb200": (80, 1250, 2500, 5000, 5000, 10000, _),
    "l40s": (91.6, 183, 362.05, 733, 733, _, 733),
    "rtx3090": (35.6, 35.6, 71.2, _, 284.7, _, 569.3),
    "rtx4090": (82.6, 82.6, 165.2, 330.3, 660.6, _, 1321.2),
    "mi300x": (163.4, 653.7, 1307.4, 2614.9, 2614.9, _, _),
    "mi355x": (157.3, _, 2516.6, 5033.2, 5033.2, 10066.3, _),
    "b60": (12.28, _, 98.3, _, 197, _, _),
    "tpu-v5e": (_, _, 197, _, 394, _, _),
    "rebel100": (_, _, 1024, 2048, _, _, _),
    "atom": (_, _, 32, _, 128, _, 256),
}
"""In 10^12 operations a second. None stands where the vendor states no rate."""
CORE_OPS_PER_CYCLE = {
    "vega64": (128, _, 256, _, _, _, _),
    "rx5700xt": (128, _, 256, _, _, _, _),
    "rx6900xt": (128, _, 256, _, 512, _, 1024),
    "w6600": (128, _, 256, _, 512, _, 1024),
    "rx7900xtx": (256, _, 512, _, 512, _, 1024),
    "rx9070xt": (256, _, 1024, 2048, 2048, _, 4096),
    **dict.fromkeys(("blackhole", "blackhole-p150", "wormhole"), (1024, 1024, 1024, 4096, 2048, 4096, _)),
}
"""For chips whose clock was measured, or whose cores differ from card to card. A Tensix cuts fp32 to TF32, and its
narrow types are those of the block formats."""
FALLBACKS = {
    "fp32": "fp32", "tf32": "tf32 fp32", "bf16": "fp16", "fp16": "fp16", "fp8": "fp8 fp16", "bfp8": "int8 fp8 fp16",
    "mxfp8": "fp8 fp16", "int8": "int8 fp16", "int4": "int4 int8 fp16",
} | dict.fromkeys(("fp4", "nvfp4", "mxfp4", "bfp4"), "fp4 fp8 fp16")  # fmt: skip
FALLBACKS |= dict.fromkeys(("q4_0", "q4_k_m", "q8_0"), "int8 fp16")
BELOW_BOOST = 0.92
"""NVIDIA states its fp32 rate at a higher clock than its matrix rates."""


@pytest.mark.parametrize("name", CHIP_PRESETS)
def test_every_type_runs_at_its_peak_or_at_that_of_the_next_wider_unit(name):
    chip = pm.load_chip(name)
    units = Machine(chip).units
    scale = float(chip.dies * units.cores * units.clock_ghz) / 1e3 if name in TERA_OPS else 1.0
    peaks = dict(zip(UNITS, (TERA_OPS | CORE_OPS_PER_CYCLE)[name], strict=True))
    for dtype in DTYPE_NAMES:
        rate = scale * float(compute.ops_per_cycle(units, dtype))
        unit = next((each for each in FALLBACKS[dtype].split() if peaks[each]), None)
        if unit is None:
            assert rate < peaks["fp16"] / 2, dtype
        else:
            assert (BELOW_BOOST if unit == "fp32" else 0.985) <= rate / peaks[unit] <= 1.002, dtype


def large_product(dtype):
    return pm.workload("gemm", m=8192, n=8192, k=8192, dtype=dtype)


def test_an_a100_does_not_beat_its_fp32_peak():
    assert pm.predict("a100", large_product("fp32")).time_s >= 2 * 8192**3 / 19.5e12


def test_rdna_2_multiplies_int8_twice_as_fast_as_fp16():
    chip = pm.load_chip("rx6900xt").replace({"software.relative_8bit_efficiency": 1})
    half, narrow = (pm.predict(chip, large_product(each)).time_s for each in ("fp16", "int8"))
    assert 1.95 < half / narrow <= 2.05


def test_fp32_takes_the_tf32_unit_where_the_software_does():
    h200, blackhole = pm.load_chip("h200"), pm.load_chip("blackhole")
    assert (
        pm.predict(h200, large_product("fp32")).tflops < 67 < 200 < pm.predict(h200, large_product("tf32")).tflops < 495
    )
    conv = pm.workload(
        "conv", batch=128, in_channels=256, out_channels=256, height=56, width=56, kernel_h=3, kernel_w=3, dtype="fp32"
    )
    strict = h200.replace({"software.tf32_products": "none"})
    assert pm.predict(strict, conv).tflops < 67 < 150 < pm.predict(h200, conv).tflops < 495
    wide, half = (pm.predict(blackhole, large_product(each)).tflops for each in ("fp32", "bf16"))
    assert 0.3 * half < wide <= half


def test_a_derived_or_second_hand_figure_is_not_credited_to_the_data_sheet():
    for name in ("b300", "gb200"):
        clock = figures_of(pm.load_chip(name))["compute.clock_ghz"]
        assert clock.source == "assumed" and "derived" in clock.note
    assert "second-hand" in figures_of(pm.load_chip("rtx4090"))["compute.clock_ghz"].note
    assert figures_of(pm.load_chip("mi355x"))["link.bandwidth_gb_s"].source == "assumed"
