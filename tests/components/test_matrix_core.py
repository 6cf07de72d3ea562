"""WMMA and MFMA instructions, against the cycles that AMD publishes."""

import re

import jax
import pytest

import perfmodel as pm
from perfmodel.components.matrix_core import matrix_timing
from perfmodel.formats.amdgpu.opcodes import decode
from perfmodel.studies.whatif.details import details_of
from tests.formats.amdgpu.test_assembly import EXPERIMENTS, llvm_tools, needs_llvm

RDNA3 = pm.load_chip("rx7900xtx")
RDNA4, CDNA3 = pm.load_chip("rx9070xt"), pm.load_chip(EXPERIMENTS / "chips" / "mi300x.toml")
CDNA2 = CDNA3.replace({"issue.matrix_fp16_ops_per_cycle": 1024})
CDNA4 = CDNA3.replace(
    {f"issue.matrix_{dtype}_ops_per_cycle": rate for dtype, rate in {"fp16": 4096, "fp8": 8192, "fp4": 16384}.items()}
)


@pytest.mark.parametrize(
    ("chip", "text", "cycles", "held"),
    [
        # The Matrix Instruction Calculator's execution cycles, and those that vector work cannot share.
        (RDNA3, "v_wmma_f32_16x16x16_f16 v[0:7]", 32, 32),
        (RDNA3, "v_wmma_i32_16x16x16_iu8 v[0:7]", 32, 32),
        (RDNA3, "v_wmma_i32_16x16x16_iu4 v[0:7]", 16, 16),
        (CDNA2, "v_mfma_f32_32x32x8bf16_1k a[0:15]", 64, 4),
        (CDNA2, "v_mfma_f32_4x4x1f32 a[0:3]", 8, 4),
        (CDNA3, "v_mfma_i32_32x32x16_i8 a[0:15]", 32, 4),
        # ROCm's blog, "Matrix Core Programming on AMD CDNA 3 and CDNA 4 architecture".
        (CDNA3, "v_mfma_f32_32x32x2_f32 v[0:15]", 64, 4),
        (CDNA3, "v_mfma_f32_16x16x32_fp8_bf8 v[0:3]", 16, 4),
        (CDNA4, "v_mfma_f32_32x32x8_f16 v[0:15]", 32, 4),
        (CDNA4, "v_mfma_f32_32x32x16_bf16 v[0:15]", 32, 4),
        (CDNA4, "v_mfma_f32_16x16x128_f8f6f4 v[0:3], v[4:7], v[8:15], v[0:3] cbsz:4", 32, 4),
        (CDNA4, "v_mfma_scale_f32_16x16x128_f8f6f4 v[0:3], v[4:7], v[8:13], v[0:3] cbsz:4 blgp:2", 16, 4),
        # From the peak rates: two blocks, fp64, sparse inputs, and packed SIMDs at 256 operations a cycle.
        (CDNA3, "v_mfma_f32_32x32x1_2b_f32 a[0:31]", 64, 4),
        (CDNA3, "v_mfma_f64_16x16x4_f64 v[0:7]", 32, 4),
        (CDNA3, "v_smfmac_f32_32x32x16_f16 a[0:15]", 32, 4),
        (RDNA4, "v_swmmac_f32_16x16x32_f16 v[0:7]", 16, 16),
        (pm.load_chip("rx6900xt"), "v_wmma_f32_16x16x16_fp8_fp8 v[0:7]", 64, 64),
    ],
)
def test_cycles_of_one_instruction(chip, text, cycles, held):
    busy = matrix_timing(chip.issue, decode(1, text).instruction.kind.matrix).busy
    assert (busy["matrix"], busy["vector"]) == (cycles, held)


def test_vector_work_hides_behind_an_mfma_and_the_next_waits_for_the_unit(write):
    mfma = "v_mfma_f32_32x32x8_f16 a[{0}], v[0:1], v[2:3], a[{0}]".format
    lines = [mfma("0:15"), "v_mov_b32 v9, 0", mfma("16:31"), "v_accvgpr_read_b32 v8, a16"]
    shader = pm.workload("shader", file=write("k.s", "\n".join(lines)))
    assert details_of(CDNA3, shader)["issue_cycles"] == [0, 4, 32, 64]
    assert shader.code.vgprs == 12 + 32
    assert (
        shader.notes_on(CDNA3) == [] and "no matrix instructions for fp16" in shader.notes_on(pm.load_chip("vega64"))[0]
    )


@needs_llvm
@pytest.mark.parametrize(
    ("chip", "target", "peak_ops_per_s"),
    [(RDNA3, "gfx1100", 96 * 512 * 2.5e9), (RDNA4, "gfx1201", 64 * 1024 * 2.97e9), (CDNA3, "gfx942", 1307.4e12)],
)
def test_clangs_gemm_is_bounded_by_the_peak_rate_and_has_clangs_occupancy(tmp_path, chip, target, peak_ops_per_s):
    """The matrix cores are busy for just the time that the operations take at the peak."""
    side, file = 8192, llvm_tools.compiled(target, tmp_path, sources=("matrix.cl",))
    threads = (side // 64) ** 2 * float(chip.issue.wave_size)
    shader = pm.workload("shader", file=file, grid_size=threads, trips=side // 16, working_set_kib=2**19, reuse_kib=4)
    result, least_s = pm.predict(chip, shader), 2 * side**3 / peak_ops_per_s
    assert shader.notes() == shader.notes_on(chip) == []
    assert result.waves_per_simd == int(re.search(r"; Occupancy: (\d+)", file.read_text())[1])
    assert result.time_s * result.utilization["compute"] == pytest.approx(least_s, rel=1e-3)
    assert least_s < result.time_s < 4 * least_s
    assert result.power_w < 1.05 * result.peak_power_w  # only the caches' traffic may add to the peak


def test_the_gradient_in_the_matrix_rate(write):
    text = "loop: v_wmma_f32_16x16x16_f16 v[0:7], v[8:15], v[16:23], v[0:7]\ns_cbranch_scc1 loop"
    shader = pm.workload("shader", file=write("k.s", text), trips=10_000)
    time_s, gradient = jax.value_and_grad(lambda chip: pm.predict(chip, shader).time_s)(RDNA3)
    assert gradient.issue.matrix_fp16_ops_per_cycle * 512 / time_s == pytest.approx(-1, abs=0.05)
