"""Compiles a tape to one vectorised loop, through llvmlite. It gives the same bits as `interpreter`."""

import ctypes
import functools
import platform
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from perfmodel.tape.operations import Row, Tape

LANES = 32
"""Points in each trip of the loop. LLVM splits them over as many of the processor's vectors as that takes."""
_BLOCK_OPERATIONS = 128
"""LLVM's time grows faster than the length of a basic block, so the loop's body is cut into blocks."""
_F, _D, _I, _B = (f"<{LANES} x {kind}>" for kind in ("float", "double", "i32", "i1"))
_TEMPLATES = {
    **{kind: f"$r = f{kind} {_F} $a, $b" for kind in ("add", "sub", "mul", "div")},
    "neg": f"$r = fneg {_F} $a",
    **{
        kind: f"$r = call {_F} @llvm.{name}.v{LANES}f32({_F} $a)"
        for kind, name in (("abs", "fabs"), ("sqrt", "sqrt"), ("floor", "floor"), ("ceil", "ceil"), ("round", "rint"))
    },
    **{kind: f"$r = fcmp o{kind} {_F} $a, $b" for kind in ("lt", "le", "eq")},
    **{kind: f"$r = {kind} {_B} $a, $b" for kind in ("and", "or")},
    "not": f"$r = xor {_B} $a, splat (i1 true)",
    "select": f"$r = select {_B} $a, {_F} $b, {_F} $c",
    "float": f"$r = select {_B} $a, {_F} splat (float 1.0), {_F} zeroinitializer",
    **{
        kind: f"$r.t = fcmp {test} {_F} $a, $b\n$r = select {_B} $r.t, {_F} $a, {_F} $b"
        for kind, test in (("larger", "ogt"), ("smaller", "ole"))
    },
    **{
        kind: f"$r.t = fcmp {test} {_F} $a, $b\n$r.m = select {_B} $r.t, {_F} $a, {_F} $b\n"
        f"$r.n = fcmp uno {_F} $a, $a\n$r = select {_B} $r.n, {_F} $a, {_F} $r.m"
        for kind, test in (("max", "ogt"), ("min", "olt"))
    },
    "exponent": f"$r.b = bitcast {_F} $a to {_I}\n$r.s = lshr {_I} $r.b, splat (i32 23)\n"
    f"$r.m = and {_I} $r.s, splat (i32 255)\n$r.e = sub {_I} $r.m, splat (i32 127)\n$r = sitofp {_I} $r.e to {_F}",
    "power_of_two": f"$r.i = fptosi {_F} $a to {_I}\n$r.e = add {_I} $r.i, splat (i32 127)\n"
    f"$r.s = shl {_I} $r.e, splat (i32 23)\n$r = bitcast {_I} $r.s to {_F}",
    "pow": f"$r.a = fpext {_F} $a to {_D}\n$r.b = fpext {_F} $b to {_D}\n"
    f"$r.p = call {_D} @llvm.pow.v{LANES}f64({_D} $r.a, {_D} $r.b)\n$r = fptrunc {_D} $r.p to {_F}",
    "rem": f"$r.a = fpext {_F} $a to {_D}\n$r.b = fpext {_F} $b to {_D}\n$r.q = fdiv {_D} $r.a, $r.b\n"
    f"$r.w = call {_D} @llvm.trunc.v{LANES}f64({_D} $r.q)\n$r.p = fmul {_D} $r.w, $r.b\n"
    f"$r.d = fsub {_D} $r.a, $r.p\n$r = fptrunc {_D} $r.d to {_F}",
}
"""The instructions of each kind of operation, with its result as $r and its operands as $a, $b and $c."""
_FORMATS = {
    kind: text.replace("$r", "%v{0}").replace("$a", "{1}").replace("$b", "{2}").replace("$c", "{3}")
    for kind, text in _TEMPLATES.items()
}
_BROADCAST = (
    f"{{0}}.p = getelementptr float, ptr %shared, i64 {{1}}\n{{0}}.s = load volatile float, ptr {{0}}.p\n"
    f"{{0}}.v = insertelement {_F} poison, float {{0}}.s, i32 0\n"
    f"{{0}} = shufflevector {_F} {{0}}.v, {_F} poison, {_I} zeroinitializer"
)
"""The load is volatile so that it stays in the loop. Hoisted, it would only be spilled and loaded again."""
_SIGNATURE = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3, ctypes.c_int64)
_COMPILING = threading.Lock()


class NativeLoop:
    """For a `runnable` tape, whose first `shared` inputs are the same at every point.

    LLVM compiles it in the background, and the first call waits for that. Several threads may call it at once.
    Python's lock is released both while it compiles and while it runs.
    """

    def __init__(self, tape: Tape, shared: int = 0) -> None:
        self._outputs, compiler = len(tape.outputs), ThreadPoolExecutor(1)
        self._compiled = compiler.submit(_compile, _binding(), assembly(tape, shared))
        compiler.shutdown(wait=False)

    def __call__(
        self, varying: Sequence[np.ndarray] | np.ndarray, shared: Sequence[Any] | np.ndarray = ()
    ) -> np.ndarray:
        """Return outputs by points, from inputs by points. All are float32, and a test's result is 0 or 1."""
        points = len(varying[0])
        # Rows that lie a power of two apart would all fall into the same few sets of the cache.
        stride = -(-points // LANES) * LANES | LANES
        inputs, results = (np.empty((rows, stride), np.float32) for rows in (len(varying), self._outputs))
        if isinstance(varying, np.ndarray):
            inputs[:, :points] = varying
        else:
            np.stack(varying, out=inputs[:, :points])
        inputs[:, points:], constants = 1, np.ascontiguousarray(shared, np.float32)
        loop, _ = self._compiled.result()
        loop(constants.ctypes.data, inputs.ctypes.data, results.ctypes.data, stride)
        return results[:, :points]


def _compile(llvm: Any, text: str) -> tuple[Any, Any]:
    """Return the loop, and the engine that owns its code."""
    with _COMPILING:
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(text), _machine())
        engine.finalize_object()
        return _SIGNATURE(engine.get_function_address("loop")), engine


@functools.cache
def _binding() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm


def _machine() -> Any:
    """An engine owns its machine, so each needs a new one."""
    llvm = _binding()
    features = llvm.get_host_cpu_features().flatten() if platform.machine() in ("x86_64", "AMD64") else ""
    return llvm.Target.from_default_triple().create_target_machine(llvm.get_host_cpu_name(), features, opt=0, jit=True)


def assembly(tape: Tape, shared: int) -> str:
    """Return the LLVM assembly of `loop(shared, inputs, outputs, stride)`.

    The last two arrays have a row of `stride` floats for each of the tape's varying inputs, or of its outputs.
    """
    names = {row: _splat(value) for row, value in tape.constants.items()}
    places, stores = {row: place for place, row in enumerate(tape.inputs)}, dict[Row, list[int]]()
    for place, row in enumerate(tape.outputs):
        stores.setdefault(row, []).append(place)
    lines = list[str]()

    def address(name: str, array: str, place: int) -> str:
        return f"{name}.o = mul i64 %stride, {place}\n{name}.p = getelementptr float, ptr %{array}.at, i64 {name}.o"

    def name_of(row: Row) -> str:
        if row not in names:  # an input is loaded where it is first needed
            names[row] = name = f"%v{row}"
            if places[row] < shared:
                lines.append(_BROADCAST.format(name, places[row]))
            else:
                lines.extend(
                    [address(name, "inputs", places[row] - shared), f"{name} = load {_F}, ptr {name}.p, align 4"]
                )
        return names[row]

    for count, row in enumerate(tape.needed(tape.outputs)):
        kind, *operands = tape.operations[row]
        if operands:
            lines.append(_FORMATS[kind].format(row, *map(name_of, operands)))
            names[row] = f"%v{row}"
        for place in stores.get(row, ()):
            value, name = name_of(row), f"%out{place}"
            if tape.is_test(row):
                lines.append(f"{name} = select {_B} {value}, {_F} splat (float 1.0), {_F} zeroinitializer")
                value = name
            lines.append(f"{address(name, 'outputs', place)}\nstore {_F} {value}, ptr {name}.p, align 4")
        if count % _BLOCK_OPERATIONS == _BLOCK_OPERATIONS - 1:
            lines.append(f"br label %block{count}\nblock{count}:")
    body = "\n".join(lines)
    return f"""
define void @loop(ptr noalias %shared, ptr noalias %inputs, ptr noalias %outputs, i64 %stride) #0 {{
entry:
br label %trip
trip:
%point = phi i64 [0, %entry], [%next, %last]
%inputs.at = getelementptr float, ptr %inputs, i64 %point
%outputs.at = getelementptr float, ptr %outputs, i64 %point
{body}
br label %last
last:
%next = add i64 %point, {LANES}
%more = icmp slt i64 %next, %stride
br i1 %more, label %trip, label %done
done:
ret void
}}
attributes #0 = {{ nounwind "prefer-vector-width"="512" "min-legal-vector-width"="512" }}
"""


def _splat(value: Any) -> str:
    if value.dtype == np.bool_:
        return f"splat (i1 {str(value).lower()})"
    return f"splat (float 0x{np.float64(value).view(np.uint64):016X})"
