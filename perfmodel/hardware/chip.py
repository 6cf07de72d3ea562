"""A chip: identical dies made of components, and the dotted paths that name its parameters."""

import dataclasses
import math
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jax import Array

from perfmodel.components.area import Area
from perfmodel.components.cache import Cache, die_bytes_per_cycle
from perfmodel.components.compute import Compute
from perfmodel.components.cost import Cost
from perfmodel.components.dma import Dma
from perfmodel.components.dram import Dram
from perfmodel.components.floorplan import Floorplan
from perfmodel.components.io_die import IoDie
from perfmodel.components.issue import Issue
from perfmodel.components.lds import Lds
from perfmodel.components.link import Link
from perfmodel.components.niu import Niu
from perfmodel.components.noc import Noc
from perfmodel.components.occupancy import Occupancy
from perfmodel.components.power import Power
from perfmodel.components.scale_out import ScaleOut
from perfmodel.components.sram import Sram
from perfmodel.components.tlb import Tlb
from perfmodel.components.ucie import Ucie
from perfmodel.core.errors import InputError
from perfmodel.core.fields import Quantity, Spec, checked_changes, choice, plain_number, quantity, specs
from perfmodel.core.numerics import larger
from perfmodel.core.part import Component
from perfmodel.core.presentable import Presentable
from perfmodel.core.sourced_value import SET_BY_USER, SourcedValue
from perfmodel.hardware.carried_origin import Carried, KeptForOneDesign
from perfmodel.hardware.origin import Origin
from perfmodel.software.terms import Software
from perfmodel.technology import choices
from perfmodel.technology.catalogue import PROCESSES

_ROUNDING = 4e-6
"""What float32 may add to a value, as a share of it, when an optimiser takes exp(log(value))."""

CACHE_LEVELS = tuple(f"l{level}" for level in range(8))
"""From the core outwards. A chip may have any of them."""
COMPONENTS: dict[str, type[eqx.Module]] = {
    "compute": Compute,
    "issue": Issue,
    "occupancy": Occupancy,
    "lds": Lds,
    **dict.fromkeys((*CACHE_LEVELS, "scalar_cache", "instruction_cache"), Cache),
    "tlb": Tlb,
    "sram": Sram,
    "dma": Dma,
    "dram": Dram,
    "noc": Noc,
    "niu": Niu,
    "d2d": Ucie,
    "io_die": IoDie,
    "link": Link,
    "network": ScaleOut,
    "area": Area,
    "power": Power,
    "cost": Cost,
    "software": Software,
}


class Chip(Presentable, eqx.Module):
    """A chip, as a pytree whose leaves are its numeric parameters. `load_chip` and `new_chip` make one.

    Its components are attributes, as in `chip.dram.pin_rate_gbps`, and are None where it lacks them. All but `link` and
    `network` describe one die. Its table lists the parameters with their sources, and its plot is its roofline.
    """

    software: Software
    dies: Array = quantity("count", "dies", 1, 4096)
    compute: Compute | None = None
    sram: Sram | None = None
    dma: Dma | None = None
    dram: Dram | None = None
    noc: Noc | None = None
    d2d: Ucie | None = None
    link: Link | None = None
    niu: Niu | None = None
    floorplan: Floorplan | None = eqx.field(static=True, default=None)
    issue: Issue | None = None
    occupancy: Occupancy | None = None
    lds: Lds | None = None
    l0: Cache | None = None
    l1: Cache | None = None
    l2: Cache | None = None
    l3: Cache | None = None
    l4: Cache | None = None
    l5: Cache | None = None
    l6: Cache | None = None
    l7: Cache | None = None
    scalar_cache: Cache | None = None
    instruction_cache: Cache | None = None
    tlb: Tlb | None = None
    area: Area | None = None
    power: Power | None = None
    cost: Cost | None = None
    network: ScaleOut | None = None
    custom: dict[str, Component] | None = None
    io_die: IoDie | None = None
    process: str | None = choice("process node", PROCESSES, default=None)
    _carried: Carried = eqx.field(static=True, default=Carried(), repr=False, kw_only=True)

    def replace(self, changes: Mapping[str, Any]) -> "Chip":
        """Return a copy with some parameters changed.

        A value outside its bounds raises `InputError` or, if it is traced, makes a prediction's `fits` false. In a JAX
        array, a count may be a fraction. A new `process`, `dram.standard`, `d2d.package` or `io_die.attachment` brings
        that technology's figures, except those that `changes` gives.

        Args:
            changes: New values by path, such as `{"dram.pin_rate_gbps": 8.0}`.
        """
        changes, origin = checked_changes(changes, PARAMETERS, "parameter"), origin_of(self)
        if not changes.keys().isdisjoint(choices.CHOICES):
            brought = choices.brought_by(changes, present := _values(self))
            changes = changes | choices.values_after(brought, present)
            origin = dataclasses.replace(origin, figures=choices.figures_after(brought, origin.figures))
        grouped: dict[str, dict[str, Any]] = {}
        for path, value in changes.items():
            component, _, name = path.rpartition(".")
            grouped.setdefault(component, {})[name] = value
        fields = grouped.pop("", {})
        if "dies" in fields and not isinstance(fields["dies"], jax.Array) and np.max(fields["dies"]) > 1:
            component_of(self, "d2d", "more than one die")
        if (attachment := changes.get(choices.ATTACHMENT, "")) in (None, choices.NO_IO_DIE):
            fields["io_die"] = None
            del grouped["io_die"]
        elif attachment and self.io_die is None:
            component_of(self, "area", "an I/O die")
            fields["io_die"] = IoDie(**grouped.pop("io_die"))
        for component, own in grouped.items():
            needed_for = f"setting {component}.{next(iter(own))}"
            fields[component] = dataclasses.replace(component_of(self, component, needed_for), **own)
        if custom := {name: fields.pop(name) for name in self.custom or () if name in fields}:
            fields["custom"] = (self.custom or {}) | custom
        return with_origin(dataclasses.replace(self, **fields), origin)

    def parameters(self) -> dict[str, Array]:
        """Return every numeric parameter by its dotted path. It works on the gradient of a chip too."""
        return {path: value for path, value in _values(self).items() if path in QUANTITIES}

    def save(self, path: Any) -> None:
        """Write a chip file that needs no other, with the sources, ranges, profiles and fits.

        Args:
            path: A `.toml` file, which is replaced if it exists.
        """
        import_module("perfmodel.formats.chips.chip_writer").save_chip(self, path)

    def __getattr__(self, name: str) -> Any:
        if name not in COMPONENTS:
            raise AttributeError(f"a chip has no {name!r}")
        return (vars(self).get("custom") or {}).get(name)


Chip._carried = KeptForOneDesign("_carried")  # type: ignore[assignment]

PARAMETERS: dict[str, Spec] = specs(Chip) | {
    f"{component}.{name}": spec for component, module in COMPONENTS.items() for name, spec in specs(module).items()
}
QUANTITIES = {path: spec for path, spec in PARAMETERS.items() if isinstance(spec, Quantity)}


def as_it_performs(chip: Chip) -> Chip:
    """Return the chip with its parameters as its I/O dies and registered components make them appear."""
    if chip.io_die is not None:
        chip = chip.replace(_behind_the_link(chip, chip.io_die))
    for component in (chip.custom or {}).values():
        chip = chip.replace(component.effective_values(chip))
    return chip


def _behind_the_link(chip: Chip, io: IoDie) -> dict[str, Array]:
    """The last shared level is no faster than the link, and a round trip away. DRAM behind a cache pays that once."""
    trip_ns, found = 2 * io.latency_ns, dict[str, Array]()
    least_ns_per_byte, caches = io.cache_share / io.link_gb_s, list(cache_levels(chip).items())
    if caches and chip.compute is not None and chip.sram is None:
        (name, last), clock_ghz, cores = caches[-1], chip.compute.clock_ghz, chip.compute.cores
        found[f"{name}.latency_cycles"] = last.latency_cycles + io.cache_share * trip_ns * clock_ghz
        load = least_ns_per_byte * die_bytes_per_cycle(last, cores) * clock_ghz
        found[f"{name}.bytes_per_cycle"] = last.bytes_per_cycle / larger(load, 1.0)
        trip_ns *= 1 - io.cache_share
    elif chip.sram is not None:
        found["sram.shared_gb_s"] = 1 / larger(1 / chip.sram.shared_gb_s, least_ns_per_byte)
        if chip.sram.shared_latency_cycles is not None and chip.compute is not None:
            added_cycles = io.cache_share * trip_ns * chip.compute.clock_ghz
            found["sram.shared_latency_cycles"] = chip.sram.shared_latency_cycles + added_cycles
    return found | ({} if chip.dram is None else {"dram.latency_ns": chip.dram.latency_ns + trip_ns})


def leaves_by_path(chip: Chip) -> dict[str, Array]:
    """Return the parameters in the order of the pytree's leaves."""
    return {
        jax.tree_util.keystr(path, simple=True, separator=".").removeprefix("custom."): leaf
        for path, leaf in jax.tree.leaves_with_path(chip)
    }


def component_of(chip: Chip, name: str, needed_for: str) -> Any:
    component = getattr(chip, name)
    if component is None:
        raise InputError(f"{needed_for} needs the component [{name}], which this chip lacks. Add it to its file.")
    return component


def cache_levels(chip: Chip) -> dict[str, Cache]:
    return {name: level for name in CACHE_LEVELS if (level := getattr(chip, name)) is not None}


def with_origin(chip: Chip, origin: Origin) -> Chip:
    """Attach names and sources to a chip that was just made."""
    vars(chip)["_carried"] = Carried(origin)
    return chip


def origin_of(chip: Chip) -> Origin:
    """`replace` and tree operations keep the origin. A chip that was traced or stacked has `LOST`."""
    return chip._carried.origin


def figures_of(chip: Chip) -> dict[str, SourcedValue]:
    """Each parameter of a concrete chip with its source. One changed since loading is assumed."""
    origin, figures = origin_of(chip), {}
    for path, leaf in _values(chip).items():
        value = leaf if isinstance(leaf, str) else plain_number(leaf)
        figure = origin.figures.get(path)
        if figure is not None and _same(figure.value, value):
            figures[path] = dataclasses.replace(figure, value=value)
        elif figure is not None and _only_rounded(figure.value, value):
            figures[path] = figure
        else:
            figures[path] = SourcedValue(value, note=SET_BY_USER)
    return figures


def _values(chip: Chip) -> dict[str, Any]:
    values = {}
    for path in PARAMETERS:
        component, _, name = path.rpartition(".")
        values[path] = getattr(getattr(chip, component) if component else chip, name, None)
    return {path: value for path, value in values.items() if value is not None}


def _only_rounded(loaded: float | str, held: float | str) -> bool:
    """A whole number, which `plain_number` makes an int, is taken as chosen on purpose."""
    return isinstance(held, float) and math.isclose(float(loaded), held, rel_tol=_ROUNDING)


def _same(loaded: float | str, held: float | str) -> bool:
    return loaded == held if isinstance(held, str) else bool(np.float32(loaded) == np.float32(held))
