"""Instruction issue on a GPU's SIMD."""

from typing import Any

from perfmodel.components import issue
from perfmodel.components.issue import Issue
from perfmodel.core.errors import refuse_unknown
from perfmodel.core.numerics import larger, largest
from perfmodel.formats.chips.chip_file import load_chip
from perfmodel.hardware.chip import component_of
from perfmodel.parts.shapes import Result, Values, floats


def rdna_simd(**changes: Any) -> Issue:
    """Return one SIMD32 of AMD's Navi 10, as the preset `rx5700xt` has it.

    Args:
        **changes: Other values for its parameters. `lanes=16, wave_size=64, cadence_cycles=4` is how GCN issues.

    >>> int(rdna_simd().lanes)
    32
    """
    return component_of(load_chip("rx5700xt"), "issue", "a SIMD").replace({"simds": 1} | changes)


def instruction_cycles(
    simd: Issue, kind: str = "vector", *, waves: Values = 1.0, independent: Values = 1.0, wave_size: Values = 32.0
) -> Result:
    """Return the SIMD's cycles for each instruction, in a long run of one kind.

        cycles = max(time for which it holds its unit, max(issue slot, latency / independent) / waves)

    A wave issues in order, so it waits for a result unless it has independent work, and other waves fill those gaps.
    The slots and latencies follow AMD's "RDNA Architecture" slides (2019). Conflicts between register banks and the
    packing of VLIW bundles are left out.

    Args:
        simd: The SIMD.
        kind: `vector`, `packed`, `transcendental`, `int_multiply`, `int64` or `fp64`.
        waves: The waves that share the SIMD.
        independent: The instructions that a wave can issue before it needs the first one's result.
        wave_size: The threads of a wave.

    A dependent chain runs at the latency of 5 cycles, and five waves hide it:

    >>> float(instruction_cycles(rdna_simd())), float(instruction_cycles(rdna_simd(), waves=5))
    (5.0, 1.0)
    """
    refuse_unknown("kind of instruction", [kind], issue.VECTOR_CLASSES)
    timing = issue.vector_timing(simd, kind, floats(wave_size))
    one_wave_cycles = larger(timing.slot, timing.latency / floats(independent))
    return largest(*timing.busy.values(), one_wave_cycles / floats(waves))
