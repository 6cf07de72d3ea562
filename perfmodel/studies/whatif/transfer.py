"""How much wider an interval is on a chip that is not the one measured."""

import math

import jax
import numpy as np

from perfmodel.formats.chips.library_files import population_spread
from perfmodel.hardware.chip import Chip, origin_of
from perfmodel.hardware.chip_distance import distance_between, traits
from perfmodel.operators.program import Workload
from perfmodel.software.terms import KERNELS
from perfmodel.studies.whatif.trust import matching_record


def distance_from_data(chip: Chip, workload: Workload) -> float:
    """From the chip on which this work was measured, else from the nearest on which its software ran any work.

    It is infinite under a general profile of assumptions, such as `tuned`. It is 0 under a chip's own, whose ranges say
    how sure its author is, and where a fit does not record what it measured.
    """
    origin = origin_of(chip)
    if workload.work_kind not in (KERNELS, "collective") or origin.lost or not workload.takes_kernel_quality:
        return 0.0
    matched, software = matching_record(chip, workload), origin.software(workload.work_kind)
    tables = [matched[1]] if matched else [t for fit in origin.fits for t in fit.tables if t.software == software]
    if not tables:
        profile = origin.profile(workload.work_kind)
        is_general = profile is not None and profile.name not in origin.own_profiles
        return math.inf if profile and is_general and any(each.range for each in profile.figures.values()) else 0.0
    if not all(table.design for table in tables):
        return 0.0
    own = traits(jax.device_get(chip))  # NumPy's arithmetic needs no compiling
    return min(distance_between(own, table.design) for table in tables)


def scatter_and_transfer(scatter: float, distance: float) -> tuple[float, float]:
    """Return what is left of the scatter s on the measured chip, and what the distance adds in quadrature, in ln time.

    The calibration leaves each measured chip out of the libraries' fit in turn, and finds the half-width t that holds
    nine in ten of their rows at each distance. With T the widest of those, s and the distance's part come to W, with
    W^4 = t^4 + s^4 (1 - t^4 / T^4). So they start at the measured chip's own scatter, and forget it on another design.
    """
    spread = population_spread()
    near, far = float(np.interp(distance, spread["distances"], spread["half_widths"])), spread["half_widths"][-1]
    together = (near**4 + scatter**4 * (1 - (near / far) ** 4)) ** 0.25
    return min(scatter, together), math.sqrt(max(together**2 - scatter**2, 0.0))
