"""Finds the columns that give a workload's arguments and a chip's parameters, under our names or other usual ones."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from perfmodel.core.errors import InputError, all_faults, quoted, unknown_name
from perfmodel.core.fields import Quantity, Spec
from perfmodel.formats.tables.layout import holds_numbers
from perfmodel.formats.tables.table import Table, checked_column
from perfmodel.formats.tables.typed_cells import says_no_result, sides
from perfmodel.formats.units import split_unit, words_of
from perfmodel.hardware.chip import COMPONENTS, PARAMETERS

# Names that mean the same as ours, without their separators. A name with a unit is listed without it.
SYNONYMS = {
    "dtype": "precision datatype prec",
    "weight_dtype": "weightsdtype weightprecision weighttype wdtype",
    "activation_dtype": "actdtype activationprecision",
    "kv_dtype": "kvcachedtype kvprecision cachedtype kvcachetype",
    "batch": "bs bsz batchsize",
    "tp": "tpsize tpdegree tensorparallel tensorparallelsize tensorparallelism tensormodelparallelsize",
    "pp": "ppsize ppdegree pipelineparallel pipelineparallelsize pipelineparallelism pipelinemodelparallelsize",
    "moe_tp": "moetpsize",
    "moe_ep": "ep epsize moeepsize expertparallel expertparallelsize expertparallelism expertmodelparallelsize",
    "cp": "cpsize cpdegree contextparallel contextparallelsize contextparallelism",
    "virtual_stages": "vp vpp virtualpipelinesize virtualpipelinemodelparallelsize",
    "global_batch": "gbs globalbatchsize globalbs totalbatchsize effectivebatchsize",
    "micro_batch": "mbs microbatchsize microbs perdevicebatchsize perdevicetrainbatchsize",
    "devices": "gpus ngpus numgpus gpucount numdevices ndevices ranks nranks numranks worldsize",
    "op": "operation collective opname",
    "link.topology": "topology",
    "size_bytes": "messagesize msgsize buffersize message",
    "concurrency": "conc maxconcurrency concurrentrequests concurrentusers clients numclients",
    "arrival_rate": "requestrate reqrate qps rps targetqps offeredqps offeredload",
    "input_tokens": "isl inputlen inputlength promptlen promptlength inputseqlen inputsequencelength prompttokens",
    "output_tokens": "osl outputlen outputlength outputseqlen outputsequencelength genlen generatedtokens",
    "context_tokens": "contextlen contextlength ctxlen kvlen",
    "seq_len": "sequencelength seqlength sequencelen seq",
    "kv_len": "kvlength kvseqlen contextlen contextlength",
    "q_heads": "heads nheads numheads numqheads numattentionheads",
    "kv_heads": "nkvheads nheadskv numkvheads numkeyvalueheads",
    "head_dim": "headsize dhead",
    "tokens": "numtokens",
    "hidden": "hiddensize",
    "intermediate": "intermediatesize intersize",
    "experts": "numexperts",
    "top_k": "numexpertspertok activeexperts",
    "in_channels": "cin ic inch inputchannels",
    "out_channels": "cout oc outch outputchannels filters numfilters",
    "height": "h inh inputh inputheight imageheight",
    "width": "w inw inputw inputwidth imagewidth length",
    "kernel_h": "kh kernelheight filterh filterheight",
    "kernel_w": "kw kernelwidth filterw filterwidth",
    "stride_h": "sh hstride strideheight",
    "stride_w": "sw wstride stridewidth",
    "padding_h": "ph padh paddingheight",
    "padding_w": "pw padw paddingwidth",
}
_ACHIEVED_RATES = ("qps", "rps")
"""Beside a number of clients, these are as likely to be the rate that the clients achieved."""
_AXES = {"depth": "d", "height": "h", "width": "w"}
# Names of one column that gives a convolution's argument for every axis.
_FOR_ALL_AXES = {
    "{axis}": "imagesize imgsize inputsize spatialsize resolution hw",
    "kernel_{letter}": "kernel kernelsize ksize ks filter filtersize",
    "stride_{letter}": "stride strides",
    "padding_{letter}": "padding pad",
}
UNLIMITED = ("inf", "infinity", "\u221e", "unlimited")


class Source(NamedTuple):
    column: str
    scale: float = 1.0
    """How many of the input's units one of the column's is."""
    axis: int = 0
    axes: int = 1
    """Of a column that gives several axes, which one this input is, and how many there are."""


def input_columns(table: Table, known: Mapping[str, Spec | None], given: Collection[str]) -> dict[str, Source]:
    """Return each input's column. Another name stands in for ours only if it is the only one, and its cells fit.

    `given` are the arguments that are the same for all rows.
    """
    inputs = {name: Source(name) for name in table.columns if name in known}
    spellings = _spellings(known)
    others: dict[str, list[Source]] = {}
    with all_faults() as check:
        for column in (column for column in table.columns if column not in known):
            stem, unit = split_unit(table.heading(column))
            if unit and unit.dimension == "other rate":  # as in "QPS" and "Request rate (req/s)"
                stem, unit = stem or column, None
            key, dimension = squashed(stem), unit and unit.dimension
            name = spellings.get((key, dimension)) or spellings.get((key.removesuffix("tokens"), dimension))
            own_stem, own_unit = split_unit(name or "")
            source = Source(column, unit.size / own_unit.size if unit and own_unit else 1.0)
            if name and unit and stem == own_stem:
                inputs.setdefault(name, source)
            elif name and column != "b":  # as likely a batch as bytes
                others.setdefault(name, []).append(source)
            elif column.rpartition(".")[0] in COMPONENTS:
                with check():
                    raise unknown_name("parameter column", column, PARAMETERS)
    if "arrival_rate" in others and "concurrency" in {*inputs, *others, *given}:
        others["arrival_rate"] = [each for each in others["arrival_rate"] if each.column not in _ACHIEVED_RATES]
    for name, sources in others.items():
        if name not in {*inputs, *given} and len(sources) == 1 and _fits(table, sources[0], known[name]):
            inputs[name] = sources[0]
    return inputs | (_axis_columns(table, {*inputs, *given}) if "kernel_h" in known else {})


def input_values(table: Table, source: Source, spec: Spec | None, *, optional: bool = False) -> list[Any]:
    """Return an input's checked values.

    An `optional` input is left out of a row whose cell is empty or unlimited. Its value is then NaN, or None for text.
    """
    if source.axes > 1:
        table = replace(table, columns={source.column: _one_axis(table, source)})
    cells = table.columns[source.column]
    blank = {cell for cell in set(cells) if is_left_out(cell)} if optional else set()
    if not blank:
        return checked_column(table, source.column, spec, source.scale)
    filled = replace(table, columns={source.column: cells}).of_rows(
        [at for at, c in enumerate(cells) if c not in blank]
    )
    values = iter(checked_column(filled, source.column, spec, source.scale))
    nothing = math.nan if isinstance(spec, Quantity) else None
    return [nothing if cell in blank else next(values) for cell in cells]


def is_left_out(cell: str) -> bool:
    return not cell or cell.lower() in UNLIMITED or says_no_result(cell)


def _axis_columns(table: Table, taken: Collection[str]) -> dict[str, Source]:
    """Find columns such as `kernel_size`. Each gives the axes whose extents are stated, or else height and width."""
    found = {
        pattern: [column for column in table.columns if squashed(column) in names.split()]
        for pattern, names in _FOR_ALL_AXES.items()
    }
    stated = {axis for axis in _AXES if axis in taken} | ({"height", "width"} if found["{axis}"] else set())
    axes = [axis for axis in _AXES if axis in (stated or ("height", "width"))]
    inputs: dict[str, Source] = {}
    for pattern, columns in found.items():
        if len(columns) == 1 and holds_numbers(table.columns[columns[0]]):
            own = ["height", "width"] if pattern == "{axis}" else axes
            names = (pattern.format(axis=axis, letter=_AXES[axis]) for axis in own)
            inputs |= {
                name: Source(columns[0], 1.0, at, len(own)) for at, name in enumerate(names) if name not in taken
            }
    return inputs


def _one_axis(table: Table, source: Source) -> list[str]:
    cells, own = table.columns[source.column], {}
    for cell in dict.fromkeys(cells):
        if len(parts := sides(cell)) not in (1, source.axes):
            raise InputError(
                f"{table.line(cells.index(cell))}, column {source.column}: {quoted(cell)} has {len(parts)} sides, but "
                f"the input has {source.axes} axes."
            )
        own[cell] = parts[source.axis % len(parts)]
    return [own[cell] for cell in cells]


def _spellings(known: Collection[str]) -> dict[tuple[str, str | None], str]:
    """Each input, by the stems and the dimension that a column for it may have."""
    found: dict[tuple[str, str | None], str] = {}
    for name in known:
        stem, unit = split_unit(name)
        for each in (squashed(stem), *SYNONYMS.get(name, "").split()):
            found[each, unit and unit.dimension] = name
    return found | ({("", "size"): "size_bytes"} if "size_bytes" in known else {})


def _fits(table: Table, source: Source, spec: Spec | None) -> bool:
    """A column of numbers fits a number even if some cells are wrong, so that those are named and not passed over."""
    if isinstance(spec, Quantity):
        return holds_numbers(cell for cell in table.columns[source.column] if not is_left_out(cell))
    try:
        checked_column(table, source.column, spec, source.scale)
    except InputError:
        return False
    return True


@lru_cache(maxsize=4096)
def squashed(name: str) -> str:
    return "".join(words_of(name))
