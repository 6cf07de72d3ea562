"""Notes for a kernel that is timed on a chip other than the one that it was compiled for."""

import re

from perfmodel.components import matrix_core
from perfmodel.hardware.chip import Chip, origin_of
from perfmodel.operators.shader.code import ShaderCode


def foreign_code_notes(chip: Chip, code: ShaderCode) -> list[str]:
    notes, target = [], origin_of(chip).target
    if target and code.target and not re.fullmatch(code.target.replace("gfx", "", 1).replace("x", "."), target[3:]):
        notes.append(
            f"The code was compiled for {code.target}, which is not this chip ({target}). It is timed as it stands, "
            "and its occupancy is that on this chip, not the one that the file states."
        )
    dtypes = {each.kind.matrix.dtype for each in code.instructions if each.kind.matrix}
    if chip.issue and (lacking := sorted(each for each in dtypes if matrix_core.stated_rate(chip.issue, each) is None)):
        notes.append(
            f"This chip has no matrix instructions for {' or '.join(lacking)}. They are timed at the rate of the next "
            f"wider type, or else of the SIMDs. Set issue.matrix_{lacking[0]}_ops_per_cycle to give it some."
        )
    return notes
