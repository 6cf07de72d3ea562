"""What each element-wise operator asks of the vector units. The counts are those of the usual formulas."""

import math

from perfmodel.operators.graph.graph import Work

NO_WORK, ONE_OP = Work(), Work(1.0)
TRANSCENDENTAL = Work(4.0, 1.0)
"""One pass through the exponential unit, with the reduction of its range before and the scaling after."""
NORM, SOFTMAX = Work(6.0), Work(5.0, 1.0)
RANDOM = Work(40.0)
"""Twenty rounds of Threefry, each of an addition and a rotation."""

_BY_WORK = {
    ONE_OP: """abs add and bitwiseand bitwisenot bitwiseor bitwisexor bitshift ceil clampmax clampmin eq equal floor
        fmod ge greater greaterorequal gt iand ior isfinite isinf isnan le less lessorequal logicaland logicalnot
        logicalor logicalxor lshift lt maskedfill max maximum min minimum mod mul ne neg negative nextafter not or relu
        rem remainder round rshift rsub select selectn shiftleft shiftrightarithmetic shiftrightlogical sign square sub
        sum threshold thresholdedrelu tril trilu triu trunc where xor integerpow invert real imag complex conj
        nantonum fmax fmin positive sgn signbit copysign isneginf isposinf heaviside bitwiseleftshift bitwiserightshift
        ilshift irshift ixor conjphysical deg2rad rad2deg multiply subtract notequal greaterequal lessequal absolute fix
        clz populationcount mulhi eqto leto ltto fma fmuladd""",
    Work(2.0): """addcmul addcdiv batchnorm clamp clip div floordivide hardtanh leakyrelu lerp mean prelu reciprocal
        relu6 truedivide divide frac hardshrink softshrink shrink rrelu ldexp oneminussquare isclose""",
    Work(4.0): "hardsigmoid hardswish softsign dropout",
    TRANSCENDENTAL: """acos acosh asin asinh atan atan2 atanh cbrt celu cos cosh digamma elu erf erfc erfinv exp exp2
        expm1 lgamma log log10 log1p log2 logistic logsigmoid pow rsqrt selu sigmoid sin sinh softplus sqrt tan tanh
        acospi asinpi atanpi atan2pi cospi sinpi tanpi exp2m1 log2p1 arccos arcsin arctan arctan2 arccosh arcsinh
        arctanh angle polar hypot floatpower logit logaddexp logaddexp2 sinc xlogy expit logsigmoidforward i0 i0e i1 i1e
        besseli0e besseli1e ndtr ndtri erfcx gammaln xlog1py
        polygamma igamma igammac igammagrada zeta regularizedincompletebeta""",
    Work(5.0, 1.0): "silu swish glu quickgelu swiglu",
    Work(8.0, 1.0): "gelu fastgelu biasgelu mish geglu biassplitgelu",
    RANDOM: "bernoulli uniform normal exponential randomgamma randomgammagrad randompoisson",
}
_POINTWISE = {name: work for work, names in _BY_WORK.items() for name in names.split()}


def pointwise_work(op: str) -> Work | None:
    """By PyTorch's, ONNX's or JAX's name of the operator. None if it is not one that works element by element."""
    return _POINTWISE.get(op.lower().replace("_", ""))


def sorting_work(length: int) -> Work:
    """A comparison and a move in each of the log2(n) rounds of a merge sort, or of a heap of the n best."""
    return Work(2 * math.log2(max(length, 2)))


def fourier_work(length: int) -> Work:
    """5 n log2(n) operations for n complex points, as in a radix-2 FFT (Cooley and Tukey, 1965)."""
    return Work(5 * math.log2(max(length, 2)))
