"""What each element-wise operator asks of the vector units. The counts are those of the usual formulas."""

from perfmodel.networks.graph import Work

NO_WORK, ONE_OP = Work(), Work(1.0)
TRANSCENDENTAL = Work(4.0, 1.0)
"""One pass through the exponential unit, with the reduction of its range before and the scaling after."""
NORM, SOFTMAX = Work(6.0), Work(5.0, 1.0)

_BY_WORK = {
    ONE_OP: """abs add and bitwiseand bitwisenot bitwiseor bitwisexor bitshift ceil clampmax clampmin eq equal floor
        fmod ge greater greaterorequal gt iand ior isfinite isinf isnan le less lessorequal logicaland logicalnot
        logicalor logicalxor lshift lt maskedfill max maximum min minimum mod mul ne neg negative nextafter not or relu
        rem remainder round rshift rsub select selectn shiftleft shiftrightarithmetic shiftrightlogical sign square sub
        sum threshold thresholdedrelu tril trilu triu trunc where xor integerpow invert real imag complex conj
        nantonum""",
    Work(2.0): """addcmul addcdiv batchnorm clamp clip div floordivide hardtanh leakyrelu lerp mean prelu reciprocal
        relu6 truedivide""",
    Work(4.0): "hardsigmoid hardswish softsign dropout",
    TRANSCENDENTAL: """acos acosh asin asinh atan atan2 atanh cbrt celu cos cosh digamma elu erf erfc erfinv exp exp2
        expm1 lgamma log log10 log1p log2 logistic logsigmoid pow rsqrt selu sigmoid sin sinh softplus sqrt tan tanh""",
    Work(5.0, 1.0): "silu swish glu quickgelu",
    Work(8.0, 1.0): "gelu fastgelu biasgelu mish",
}
_POINTWISE = {name: work for work, names in _BY_WORK.items() for name in names.split()}


def pointwise_work(op: str) -> Work | None:
    """By PyTorch's, ONNX's or JAX's name of the operator. None if it is not one that works element by element."""
    return _POINTWISE.get(op.lower().replace("_", ""))
