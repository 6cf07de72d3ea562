"""Symbols, long branches, counters and other tools' wrappers. We wrote the listings beside this file."""

from pathlib import Path

import pytest

import perfmodel as pm
from perfmodel.formats.amdgpu.dialects import target_in
from perfmodel.formats.chips.chip_writer import chip_text
from perfmodel.operators.shader.wave_plan import wave_plan
from tests.formats.amdgpu.test_assembly import kernel, llvm_tools, loop_sizes, needs_llvm

LISTINGS = Path(__file__).with_name("listings")


def test_a_long_branch_closes_a_loop_as_a_short_one_does():
    chip = pm.load_chip("rx6900xt")
    long, short = (
        pm.predict(chip, pm.workload("shader", file=LISTINGS / name, trips=100)).wave_cycles
        for name in ("long_branch.s", "long_branch_control.s")
    )
    assert loop_sizes(kernel(LISTINGS / "long_branch.s")) == [(1, 9)]
    assert short >= 1912 and long - short == pytest.approx(100 * 3 * 2, abs=1)  # three more scalar results in each trip


@pytest.mark.parametrize(
    "jump",
    [
        "BB0_3: s_getpc_b64 vcc\ns_sub_u32 vcc_lo, vcc_lo, (BB0_3+4)-top\ns_subb_u32 vcc_hi, vcc_hi, 0\n"
        "s_setpc_b64 vcc",
        "s_getpc_b64 s[2:3] // 00000008:\ns_add_u32 s2, s2, 0xfffffff8\ns_addc_u32 s3, s3, -1\ns_setpc_b64 s[2:3]",
        "s_getpc_b64 s[2:3] // 00000008:\ns_abs_i32 s4, -8\ns_sub_u32 s2, s2, s4\ns_setpc_b64 s[2:3]",
    ],
)
def test_other_forms_of_a_long_branch(write, jump):
    code = kernel(write("k.s", f"s_nop 0 // 00000000:\ntop: v_mov_b32 v0, 0 // 00000004:\n{jump}"))
    assert (loop_sizes(code), code.notes) == ([(1, 5)], ())


def test_a_jump_out_of_the_kernel_gets_a_note_and_a_return_does_not(write):
    tail_call = (
        "s_getpc_b64 s[4:5]\ns_add_u32 s4, s4, other@rel32@lo+4\ns_setpc_b64 s[4:5]\nother: s_setpc_b64 s[30:31]"
    )
    assert "Line 3 jumps to an address that is not in this kernel" in kernel(write("k.s", tail_call), "k").notes[0]
    assert kernel(write("k.s", tail_call), "other").notes == ()


@needs_llvm
@pytest.mark.parametrize("disassembled", [False, True])
def test_clangs_long_branches(tmp_path, disassembled):
    options = "-mllvm", "-amdgpu-s-branch-bits=5"
    path = llvm_tools.compiled("gfx1201", tmp_path, *options, disassembled=disassembled, sources=("matrix.cl",))
    assert "s_setpc" in path.read_text()
    assert (len(loop_sizes(kernel(path))), kernel(path).notes) == (1, ())


def test_an_empty_kernel_does_not_take_the_next_ones_code():
    path = LISTINGS / "empty_kernel.s"
    assert len(kernel(path, "doubled").instructions) == 2 and kernel(path).name == "doubled"
    with pytest.raises(pm.InputError, match="nothing has 0 instructions"):
        kernel(path, "nothing")


@pytest.mark.parametrize("symbol", [".type {0},@function\n{0}:", "0000000000001000 <{0}>:"])
def test_a_function_ends_at_the_next_symbol_and_keeps_its_own_comments(write, symbol):
    bodies = {"traps": "s_trap 2\n; NumVgprs: 9", "empty": "; NumVgprs: 0", "last": "v_mov_b32 v4, 0\ns_endpgm"}
    path = write("k.s", "\n".join(f"{symbol.format(name)}\n{body}" for name, body in bodies.items()))
    found = [kernel(path, name) for name in ("traps", "last")]
    assert [(len(code.instructions), code.vgprs) for code in found] == [(1, 9), (2, 5)]


@pytest.mark.parametrize(
    ("chip", "file", "note"),
    [
        ("vega64", "other_target.s", "compiled for gfx942, which is not this chip (gfx900)"),
        ("rx7900xtx", "rga_dx12.isa", "compiled for gfx103x, which is not this chip (gfx1100)"),
        ("rx6900xt", "long_branch.s", ""),
        ("w6600", "rga_dx12.isa", ""),
    ],
)
def test_code_for_another_target_gets_a_note(write, chip, file, note):
    saved = pm.load_chip(write("chip.toml", chip_text(pm.load_chip(chip))))
    notes = pm.workload("shader", file=LISTINGS / file).notes_on(saved)
    assert [note in each for each in notes] == [True] * bool(note)


def test_predict_prints_that_note(cli):
    text = " ".join(cli.text("predict", "vega64", "shader", f"file={LISTINGS / 'other_target.s'}").split())
    assert "gfx942, which is not this chip" in text and "LLVM's rule gives 2 on this chip" in text


def test_names_of_targets_and_of_their_families():
    names = ["amdhsa--gfx90a:sramecc+:xnack-", "gfx11-generic", "gfx9-4-generic", "GFX11_5", "GFX9", "R600"]
    assert list(map(target_in, names)) == ["gfx90a", "gfx11xx", "gfx94x", "gfx115x", "gfx9xx", None]


def test_radeon_gpu_analyzers_listing(write):
    code = kernel(LISTINGS / "rga_dx12.isa")
    assert (code.name, code.vgprs, code.sgprs, code.wave_size, len(code.instructions)) == ("main", 48, 14, 64, 8)
    older = (
        "ShaderType = IL_SHADER_COMPUTE\nshader main\n asic(VI)\n type(CS)\nlabel_0001:\n v_add_u32 v0, vcc, s1, v0\n"
        " s_waitcnt vmcnt(0) & lgkmcnt(0)\n s_cbranch_vccnz label_0001\n s_endpgm\nend\n"
        " userElements[0] = PTR_UAV_TABLE, 0, s[2:3]\nNumVgprs = 21;\nCOMPUTE_PGM_RSRC2:USER_SGPR = 8\n"
    )
    code = kernel(write("stages.isa", (LISTINGS / "rga_dx12.isa").read_text() + "\n" + older), "main_2")
    assert (code.target, code.vgprs, loop_sizes(code)) == ("gfx8xx", 21, [(1, 3)])
    assert code.instructions[0].writes == ("v0", "vcc")


def test_the_hosts_part_of_hipccs_output_is_passed_over(write):
    parts = {"hip-amdgcn-amd-amdhsa--gfx942": "k:\ns_endpgm", "host-x86_64-unknown-linux-gnu-": "k:\npushq %rbp\nretq"}
    marker = "# __CLANG_OFFLOAD_BUNDLE____{}__ {}\n".format
    text = "".join(f"{marker('START', name)}{body}\n{marker('END', name)}" for name, body in parts.items())
    assert [each.line for each in kernel(write("k.s", text)).instructions] == [3]


def test_words_that_a_disassembler_did_not_know_are_counted(write):
    text = "s_nop 0 // 00000000: BF800000\n.long 0xd3d58000 // 00000004: D3D58000\n 00000004: R_AMDGPU_ABS32 x"
    assert "did not know 1 words, the first on line 2" in kernel(write("k.s", text)).notes[0]


def test_gfx12_waits_for_each_kind_of_access_on_its_own(write):
    lines = ["ds_load_b32 v1, v0", "s_load_b32 s4, s[0:1], 0", "global_load_b32 v2, v0, s[0:1]", "ds_load_b32 v3, v0"]
    lines += ["s_wait_kmcnt 0x0", "s_wait_loadcnt_dscnt 0x1", "s_wait_alu 0xfffe", "s_wait_dscnt 0x0"]
    steps = wave_plan(kernel(write("k.s", "\n".join(lines)))).steps
    assert [[wait.step for wait in step.waits] for step in steps[4:8]] == [[1], [2, 0], [], [3]]


@pytest.mark.parametrize(
    ("text", "name", "lane_bytes", "writes"),
    [
        ("ds_read_b64_tr_b16 v[2:3], v0", "lds", 8, ("v2", "v3")),
        ("buffer_load_dwordx4 v1, s[0:3], 0 offen lds", "load", 16, ()),
        ("global_atomic_pk_add_f16 v0, v1, s[0:1]", "atomic", 4, ()),
        ("buffer_wbl2 sc1", "control", 0, ()),
        ("v_s_rcp_f32 s1, s0", "transcendental", 0, ("s1",)),
        ("s_fmac_f32 s1, s2, s3", "scalar", 0, ("s1",)),
        ("v_accvgpr_write_b32 acc3, v0", "vector", 0, ("a3",)),
    ],
)
def test_instructions_of_cdna_and_gfx12(write, text, name, lane_bytes, writes):
    code = kernel(write("k.s", text))
    assert (*code.instructions[0].kind[:2], code.instructions[0].writes, code.notes) == (name, lane_bytes, writes, ())
