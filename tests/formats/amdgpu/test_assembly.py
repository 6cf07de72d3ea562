"""Reading AMDGPU assembly: written by hand, and as clang and llvm-objdump write it."""

import codecs
import random
import re
import sys
from pathlib import Path

import pytest

import perfmodel as pm
from perfmodel.formats.amdgpu.assembly import load_kernel
from perfmodel.operators.shader import loops

EXPERIMENTS = Path(__file__).parents[3] / "experiments"
sys.path.append(str(EXPERIMENTS))
import llvm_tools  # noqa: E402
import mca_agreement  # noqa: E402

needs_llvm = pytest.mark.skipif(not llvm_tools.installed(), reason=llvm_tools.MISSING)
CONVOLUTION = EXPERIMENTS / "kernels" / "convolution.s"
TWO = """\
/* Two kernels,
   by hand */
    .text
first:  ; a comment
    v_mov_b32 v40, 0  // another
again: s_add_i32 s9, s9, 1
# a third
    s_cbranch_scc1 again
    s_endpgm
; NumVgprs: 77
second:
    DS_READ_B32 v1, v2
    s_endpgm
; LDSByteSize: 512 bytes/workgroup
"""


def kernel(path, name=None):
    return load_kernel(path, Path(), name)


def loop_sizes(code):
    found = loops.loops_in(loops.structure(code.instructions))
    return [(depth, len(list(loops.instructions_in(loop.body)))) for loop, depth in found]


@pytest.mark.parametrize(
    "content",
    [TWO, TWO.replace("\n", "\r\n"), codecs.BOM_UTF8 + TWO.encode(), TWO.encode("utf-16"), TWO.replace(" ", "\t")],
)
def test_comments_labels_and_several_kernels(write, content):
    path = write("two.s", content)
    first, second = kernel(path), kernel(path, "second")
    assert [each.line for each in first.instructions] == [5, 6, 8, 9]
    assert (first.name, first.vgprs, first.sgprs, first.lds_bytes, loop_sizes(first)) == ("first", 77, 10, 0, [(1, 2)])
    assert (second.vgprs, second.lds_bytes, second.instructions[0].kind.name) == (3, 512, "lds")
    assert "the first of 2 kernels. Pick another with kernel=: second" in first.notes[0]
    with pytest.raises(pm.InputError, match="Did you mean 'second'"):
        kernel(path, "secnd")


@pytest.mark.parametrize("removed", ["", r";.*", r"(?s);[^\n]*|\.amdgpu_metadata.*"])
def test_clangs_figures_come_from_comments_metadata_or_directives(write, removed):
    code = kernel(write("k.s", re.sub(removed, "", CONVOLUTION.read_text())))
    assert (code.name, code.target, code.vgprs, code.wave_size, code.mode) == ("convolution", "gfx1032", 13, 32, "wgp")
    assert [depth for depth, _ in loop_sizes(code)] == [1, 2]
    assert code.notes == ()


def test_a_jump_back_from_a_block_out_of_line_is_no_loop(write):
    text = "s_cbranch_scc1 aside\nv_mov_b32 v0, 0\nback:\ns_endpgm\naside:\nv_mov_b32 v0, 1\ns_branch back"
    assert loops.structure(kernel(write("k.s", text)).instructions) == (0, 1, 3, 4, 2)


def test_an_unknown_opcode_is_timed_by_its_class_with_a_warning(cli, write):
    file = write("k.s", "v_mov_b32 v1, 0\nv_frobnicate_f64 v[2:3], v1\nv_mov_b32 v9, 0")
    found = cli.json("predict", "rx5700xt", "shader", f"file={file}")
    assert found["issue_cycles"] == [0, 5, 21]
    assert "Unknown opcode v_frobnicate_f64 on line 2: timed as its class, fp64." in found["notes"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no instructions"),
        ("; nothing\n.text\nname:\n", "holds no instructions"),
        ("main:\n pushq %rbp\n movq %rsp, %rbp\n retq", "not AMDGPU assembly.*'pushq %rbp' on line 2"),
        (".version 7.0\n.entry k() {\n ld.param.u64 %rd1, [p];\n ret;\n}", "not AMDGPU assembly"),
        ("a.o:\tfile format elf64-x86-64\n", "code for 'elf64-x86-64'"),
        (b"\x7fELF\x02\x01", "llvm-objdump -d"),
        ("s_nop 0\ns_nop 0\nfrobnicate v0", "line 3: unknown opcode 'frobnicate'"),
        ("v_wmma_f32_16x16x16_f9 v[0:7], v[8:15], v[16:23], v[0:7]", "line 1: the shape or type"),
        ("v_mov_b32 v[vgprSum+1], 0", "line 1: .* by a formula"),
        ("s_branch nowhere", "line 1: the branch goes to 'nowhere'"),
        ("v_mov_b32 v[9:2], 0", "line 1: .* not a range"),
        ("s_waitcnt 3952", "line 1: s_waitcnt's bits"),
        ("s_waitcnt vmcnt(x)", "line 1: expected a count"),
        (".rept 4\ns_nop 0\n.endr", "line 1: .rept is not expanded"),
        ("v_mov_b32 v0, \x1b[2J", "line 1: .* control character"),
    ],
)
def test_what_cannot_be_read_is_refused(cli, write, content, message):
    assert re.search(
        rf"bad\.s: .*{message}", cli.refusal("predict", "vega64", "shader", f"file={write('bad.s', content)}")
    )


def test_a_trip_count_for_a_loop_that_is_not_there_is_refused():
    with pytest.raises(pm.InputError, match=r"loop3_trips is given, but convolution has 2 loop"):
        pm.workload("shader", file=CONVOLUTION, loop3_trips=4)
    assert "No trip count for loop 2" in pm.workload("shader", file=CONVOLUTION, loop1_trips=4).notes()[0]


def test_damaged_files_give_only_our_error(write):
    draw, lines, outcomes = random.Random(0), CONVOLUTION.read_text().splitlines(), set()
    lines = lines[:110] + lines[-150:]
    for _ in range(150):
        changed = list(lines)
        for place in draw.sample(range(len(lines)), 3):
            cut = draw.randrange(len(lines[place]) + 1)
            changed[place] = lines[place][:cut] + draw.choice(["", ":", "[", ",", "9" * 12, "::", draw.choice(lines)])
        try:
            outcomes.add(kernel(write("k.s", "\n".join(changed))).name)
        except pm.InputError:
            outcomes.add("refused")
    assert {"convolution", "refused"} <= outcomes


@needs_llvm
@pytest.mark.parametrize(
    ("target", "options"),
    [*((target, ()) for target in llvm_tools.PRESET_FOR), ("gfx1010", ("-mwavefrontsize64", "-mcumode"))],
)
def test_clangs_kernels_and_their_disassembly(tmp_path, target, options):
    """They have the same instructions and loops, and clang's own figure for occupancy."""
    written, dumped = (llvm_tools.compiled(target, tmp_path, *options, disassembled=each) for each in (False, True))
    chip, text = pm.load_chip(llvm_tools.PRESET_FOR[target]), written.read_text()
    stated = dict(zip(llvm_tools.NAMES, map(int, re.findall(r"; Occupancy: (\d+)", text)), strict=True))
    codes = {name: kernel(written, name) for name in stated}
    assert sum(len(loop_sizes(code)) for code in codes.values()) == text.count("Loop Header")
    for name, code in codes.items():
        again = kernel(dumped, name)
        assert code.notes == again.notes == ()
        assert [depth for depth, _ in loop_sizes(code)] == [depth for depth, _ in loop_sizes(again)]
        working = [[each[2:6] for each in own.instructions if each.kind.name != "control"] for own in (code, again)]
        assert [each[0] for each in working[0]] == [each[0] for each in working[1]]
    for name in llvm_tools.NAMES if target == "gfx900" else ("gemm", "reduction"):
        result = pm.predict(chip, pm.workload("shader", file=written, kernel=name, trips=8))
        assert result.fits and result.waves_per_simd == stated[name]
        assert 0 < result._roofline_s < result.time_s < 1


@needs_llvm
def test_arithmetic_blocks_issue_as_in_llvm_mca(tmp_path):
    ratios = mca_agreement.ratios("gfx1010", tmp_path)[mca_agreement.PLAIN]
    assert len(ratios) > 20 and ratios == pytest.approx([1] * len(ratios), rel=0.05)
