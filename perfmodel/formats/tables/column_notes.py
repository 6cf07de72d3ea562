"""Notes on the columns that were not used, and on cells whose reading a user should check."""

from collections.abc import Collection, Iterable, Mapping

from perfmodel.core.fields import Choice, Spec
from perfmodel.formats.tables import row_filter
from perfmodel.formats.tables.input_columns import SYNONYMS, squashed
from perfmodel.formats.tables.layout import holds_numbers
from perfmodel.formats.tables.measured_column import stem_and_unit
from perfmodel.formats.tables.table import Table, thousand_of
from perfmodel.formats.tables.typed_cells import is_shortened, written_out
from perfmodel.formats.units import split_unit
from perfmodel.formats.values import spelling

_TYPES, _DEVICE_COUNTS = "dtype type precision quant quantization format", SYNONYMS["devices"] + " devices"
# Names that often mean the same, but not always. They are pointed out, and not read.
_LOOK_ALIKES = {
    "dtype": _TYPES,
    "weight_dtype": _TYPES,
    "batch": "b n concurrency conc users numseqs nbatch",
    "concurrency": "batch bs bsz batchsize users numprompts",
    "global_batch": "batch bs bsz batchsize",
    "tp": _DEVICE_COUNTS,
    "moe_tp": "tp tpsize",
    "input_tokens": "input in prompt nprompt seqlen",
    "output_tokens": "output out gen ngen newtokens maxtokens maxnewtokens",
    "context_tokens": "context ctx nctx seqlen depth ndepth isl inputlen inputtokens promptlen",
    "new_tokens": "tokens numtokens seqlen isl inputlen inputtokens promptlen nprompt",
    "phase": "stage mode test",
    "op": "test coll name benchmark",
    "working_set_kib": "size arraysize footprint bytes",
    "workgroup_size": "blocksize threads threadsperblock localsize",
}
_SECOND_TYPES = ("kv_dtype", "activation_dtype")
_SET_ROWS_APART = (
    "status state ok valid success passed failed error oom suspect outlier skip exclude warmup "
    "gpu gpuname gputype chip hardware hw accelerator devicename backend library"
)


def unused_number_notes(table: Table, labels: Iterable[str], defaults: Mapping[str, object]) -> list[str]:
    """Name the unused columns of numbers, beside the numeric arguments that took their `defaults`.

    A default of None is named without a value. A benchmark's own further times and rates are known not to be inputs.
    """

    def is_result(label: str) -> bool:
        return not table.headings and (unit := stem_and_unit(label)[1]) is not None and unit.dimension != "size"

    unused = [
        label
        for label in labels
        if label not in {"format_version", *table.consulted}
        and not is_result(label)
        and holds_numbers(table.columns[label])
    ]
    if not unused:
        return []
    note = f"These columns hold numbers, but were not used: {', '.join(unused)}."
    listed = ", ".join(name if value is None else f"{name}={value}" for name, value in defaults.items())
    advice = f" These arguments took their defaults: {listed}. If a column gives one, use --column THEIRS=OURS."
    return [note + advice * bool(defaults)]


def shortened_number_notes(table: Table, specs: Mapping[str, Spec | None]) -> list[str]:
    """Say where a k was read as 1,024. `specs` are those of the numeric inputs, by column."""
    notes = []
    for column, spec in specs.items():
        cell = next((cell for cell in table.columns[column] if cell[-1:].isalpha() and is_shortened(cell)), None)
        if cell and thousand_of(spec, split_unit(table.heading(column))[1]) == 1024:
            notes.append(f"In column {column}, {cell} is read as {written_out(cell, 1024)}, in powers of 1,024.")
    return notes


def look_alike_notes(
    table: Table, own: Mapping[str, Spec], defaulted: Collection[str], labels: Collection[str]
) -> list[str]:
    """Name each unused column that looks like an argument which took its default, or that sets some rows apart.

    `own` are the workload's arguments.
    """
    notes = [
        f"Column {label} is a label, and {name} has its default. If they are the same, use --column {label}={name}."
        for name in defaulted
        for label in labels
        if _looks_like(table, label, name, own[name])
    ]
    notes += [
        f"Column {label} is a label, and each row is predicted for a batch of 1."
        for label in labels
        if label in ("batch", "batch_count", "batch_size", "bs")
        and not {"batch", "global_batch", "concurrency", "tokens"} & own.keys()
        and set(table.columns[label]) != {"1"}
    ]
    return notes + [
        f"Column {label} holds {row_filter.some_of(table.columns[label])}, and all those rows are compared. "
        f"To pick some, use --where {label}=VALUE."
        for label in labels
        if squashed(label) in _SET_ROWS_APART.split() and len(set(table.columns[label])) > 1
    ]


def _looks_like(table: Table, label: str, name: str, spec: Spec) -> bool:
    names = f"{name.replace('_', '')} {SYNONYMS.get(name, '')} {_LOOK_ALIKES.get(name, '')}".split()
    stem, unit = split_unit(table.heading(label))
    if unit and unit.dimension != "size":
        return False
    if squashed(stem) in names or any(word == name or (word in names and len(word) > 4) for word in stem.split()):
        return True
    if min(len(name), len(label)) > 3 and (name in label or label in name):
        return True
    # A column of types is pointed out once, beside the main type, and not beside that of the cache too.
    options = set(map(spelling, spec.options)) if isinstance(spec, Choice) and name not in _SECOND_TYPES else set()
    return bool(options) and all(spelling(cell) in options for cell in set(table.columns[label]))
