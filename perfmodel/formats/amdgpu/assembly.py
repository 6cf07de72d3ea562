"""Reads one kernel of AMDGPU assembly, from clang, Triton, llvm-objdump or Radeon GPU Analyzer, or a bare list."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from perfmodel.core.errors import MOST_NAMES_LISTED, InputError, located, quoted, unknown_name
from perfmodel.formats.amdgpu import opcodes
from perfmodel.formats.amdgpu.assembly_lines import Listing, Statement, read_listing
from perfmodel.formats.amdgpu.branches import WORD_BYTES, Branches
from perfmodel.formats.amdgpu.functions import Function, functions_of
from perfmodel.formats.documents import decoded, find, read_bytes
from perfmodel.operators.shader.code import Instruction, ShaderCode
from perfmodel.operators.shader.wave_plan import wave_plan

MOST_INSTRUCTIONS = 50_000
USUAL_INSTRUCTION_BYTES = 6
"""Encodings take four or eight."""
_ACCUMULATOR_ALIGNMENT = 4
_RETURN = re.compile(r"s_set_?pc\w* s\[30:31]")


def load_kernel(source: object, beside: Path, kernel: object = None) -> ShaderCode:
    """`kernel` names one of the file's; without it, the first is taken."""
    path = find("assembly file", source, {}, beside)
    with located(path):
        data = read_bytes(path)
        if data.startswith(b"\x7fELF"):
            raise InputError("is an object file. Disassemble it with llvm-objdump -d, or compile with -S.")
        listing = read_listing(decoded(data))
        _refuse_other_architectures(listing.statements)
        functions = functions_of(listing, path.stem if path.stem.isprintable() else "kernel")
        with_code = [name for name, function in functions.items() if function.places]
        kernels = [name for name in with_code if name in listing.declared] or with_code
        if kernel is not None and kernel not in list(functions):
            raise unknown_name("kernel", kernel, kernels)
        name = kernels[0] if kernel is None else str(kernel)
        notes = []
        if kernel is None and len(kernels) > 1:
            others = ", ".join(kernels[1:MOST_NAMES_LISTED]) + ", ..." * (len(kernels) > MOST_NAMES_LISTED)
            notes.append(f"This is {name}, the first of {len(kernels)} kernels. Pick another with kernel=: {others}.")
        found = _kernel(name, functions[name], listing, notes)
        wave_plan(found)  # so that control flow which cannot be followed is refused with the file's name
        return found


def _refuse_other_architectures(statements: Sequence[Statement]) -> None:
    if not statements:
        raise InputError("holds no instructions. Give AMDGPU assembly, as clang -S or llvm-objdump -d writes it.")
    foreign = [each for each in statements if not opcodes.is_amdgpu(each.text.split()[0])]
    if 2 * len(foreign) > len(statements):
        raise InputError(
            f"is not AMDGPU assembly for GCN or later: {len(foreign):,} of its {len(statements):,} statements are like "
            f"{quoted(foreign[0].text)} on line {foreign[0].line}. Compile with -target amdgcn-amd-amdhsa -S."
        )


def _kernel(name: str, function: Function, listing: Listing, notes: list[str]) -> ShaderCode:
    places = function.places
    if not 0 < len(places) <= MOST_INSTRUCTIONS:
        raise InputError(f"{name} has {len(places):,} instructions, and needs from 1 to {MOST_INSTRUCTIONS:,}.")
    statements, following = listing.statements[places.start : places.stop], listing.statements[places.stop :][:1]
    figures = dict(listing.declared.get(name, {}))
    figures |= {key: value for line, key, value in listing.commented if line in function.lines}
    instructions, unknown = _instructions(statements, following[0].labels if following else listing.last_labels)
    is_gcn = len(listing.target or "") == len("gfx900") or any("mfma" in each.text for each in statements)
    notes += _caveats(instructions, unknown)
    if undecoded := [line for line in listing.undecoded_lines if line in function.lines]:
        notes.append(
            f"The disassembler did not know {len(undecoded):,} words, the first on line {undecoded[0]}. They are left "
            "out. If they are instructions, disassemble with a later LLVM, or give it --mcpu."
        )
    if figures.get("scratch_bytes"):
        notes.append("The kernel uses scratch memory. Its spills are timed as other accesses are, which is untested.")
    first, last = statements[0].address, statements[-1].address
    code_bytes = USUAL_INSTRUCTION_BYTES * len(statements) if first is None or last is None else abs(last - first)
    return ShaderCode(
        name, _with_own_counters(instructions, is_gcn),
        vgprs=figures.get("vgprs", _vector_registers_used(instructions)),
        sgprs=figures.get("sgprs", max(_registers_used(instructions, "s"), 1)),
        code_bytes=figures.get("code_bytes") or code_bytes + WORD_BYTES,
        lds_bytes=figures.get("lds_bytes", 0),
        wave_size=64 if is_gcn else _wave_size(figures, statements),
        workgroup_size=figures.get("workgroup_size") or None,
        mode={None: None, 0: "cu"}.get(figures.get("wgp"), "wgp"),
        target=listing.target,
        notes=tuple(notes),
    )  # fmt: skip


def _instructions(
    statements: Sequence[Statement], labels_after: Sequence[str]
) -> tuple[list[Instruction], dict[str, Instruction]]:
    """With each branch's target, and the first use of each unknown opcode."""
    branches, instructions, unknown = Branches(statements, labels_after), [], dict[str, Instruction]()
    for place, statement in enumerate(statements):
        with located(f"line {statement.line}"):
            instruction, opcode = opcodes.decode(statement.line, statement.text)
            if instruction.flow in ("branch", "jump"):
                instruction = instruction._replace(target=branches.target(place))
            elif _sets_pc(instruction) and (target := branches.long_target(place)) is not None:
                instruction = instruction._replace(flow="jump", target=target)
        instructions.append(instruction)
        if opcode:
            unknown.setdefault(opcode, instruction)
    return instructions, unknown


def _sets_pc(instruction: Instruction) -> bool:
    return instruction.text.lower().startswith(("s_setpc", "s_set_pc"))


def _caveats(instructions: Sequence[Instruction], unknown: Mapping[str, Instruction]) -> list[str]:
    notes = [
        f"Unknown opcode {opcode} on line {each.line}: timed as its class, {each.kind.name}."
        for opcode, each in list(unknown.items())[:MOST_NAMES_LISTED]
    ]
    if len(unknown) > MOST_NAMES_LISTED:
        notes.append(f"{len(unknown) - MOST_NAMES_LISTED} more opcodes are unknown, and timed as their classes.")
    if calls := [each for each in instructions if each.text.lower().startswith(("s_swappc", "s_swap_pc", "s_call"))]:
        notes.append(f"Line {calls[0].line} calls a function, whose time is not counted. Compile with it inlined.")
    if lost := [
        each for each in instructions if _sets_pc(each) and each.flow == "end" and not _RETURN.match(each.text)
    ]:
        notes.append(f"Line {lost[0].line} jumps to an address that is not in this kernel, and is timed as its end.")
    return notes


def _with_own_counters(instructions: Sequence[Instruction], is_gcn: bool) -> tuple[Instruction, ...]:
    """GCN and CDNA count stores with loads. From gfx12 on, samples and scalar loads are counted on their own."""
    split = any(counter in opcodes.SPLIT_COUNTERS.values() for each in instructions for counter, _ in each.waits)

    def counter_of(instruction: Instruction) -> str | None:
        if split:
            returning_atomic = instruction.kind.name == "atomic" and instruction.counter == "vmcnt"
            return opcodes.SPLIT_COUNTERS.get("load" if returning_atomic else instruction.kind.name)
        return "vmcnt" if is_gcn and instruction.counter == "vscnt" else instruction.counter

    return tuple(each._replace(counter=counter_of(each)) for each in instructions)


def _registers_used(instructions: Sequence[Instruction], file: str) -> int:
    names = {name for each in instructions for name in (*each.reads, *each.writes)}
    return 1 + max((int(name[1:]) for name in names if name[0] == file and name[1:].isdigit()), default=-1)


def _vector_registers_used(instructions: Sequence[Instruction]) -> int:
    """CDNA's accumulation registers follow the others in one file."""
    plain, accumulators = (_registers_used(instructions, file) for file in "va")
    return plain + -plain % _ACCUMULATOR_ALIGNMENT + accumulators if accumulators else max(plain, 1)


def _wave_size(figures: Mapping[str, int], statements: Sequence[Statement]) -> int | None:
    """A disassembly does not state it, but the masks have as many bits as the wave has threads."""
    if figures.get("wave_size"):
        return figures["wave_size"]
    if "wave32" in figures:
        return 32 if figures["wave32"] else 64
    masks = {mask for each in statements for mask in re.findall(r"\b(?:vcc|exec)(?:_lo)?\b", each.text)}
    return None if not masks else 64 if masks & {"vcc", "exec"} else 32
