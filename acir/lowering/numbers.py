"""Number formats, each defined once on kernel primitives. Both hold numbers that are not negative.

`Plain` is float64, and marks the rows that may have left its range. `Wide` adds a separate exponent, and has no range
to leave. It scales by powers of two only, so both formats round alike.
"""

import math
from abc import ABC, abstractmethod

import numpy as np

from acir.ir.kernel import Builder, Local, Primitive, Type, Value
from acir.support.arrays import Floats

Number = tuple[Value, ...]
"""The FLOAT64 parts of one number, uniform or varying."""


class NumberFormat(ABC):
    """Arithmetic written into one kernel."""

    parts: int

    def __init__(self, builder: Builder) -> None:
        self.builder = builder

    @staticmethod
    @abstractmethod
    def holds(scalars: Floats) -> bool:
        """Whether a kernel in this format may use these scalars."""

    @abstractmethod
    def lift(self, value: Value) -> Number:
        """A float64 as a number."""

    @abstractmethod
    def multiply(self, left: Number, right: Number) -> Number:
        """The product of two settled numbers."""

    @abstractmethod
    def multiply_add(self, left: Number, right: Number, total: Number) -> Number:
        """`left * right + total`, where the factors are settled."""

    @abstractmethod
    def exceeds(self, left: Number, right: Number) -> Value:
        """Whether `left > right`."""

    @abstractmethod
    def settle(self, number: Number) -> Number:
        """Make a number fit to be a factor. Everything that is stored in a slot goes through here."""

    @abstractmethod
    def ratio(self, part: Number, whole: Number) -> Value:
        """`part / whole` as a float64 of at most 1; NaN if both are zero."""

    @abstractmethod
    def log(self, number: Number) -> Value:
        """The natural logarithm of a settled number."""

    @abstractmethod
    def begin_rows(self) -> None:
        """Start on new rows."""

    @abstractmethod
    def doubtful(self) -> Value:
        """Whether the results of `ratio` and `log` since `begin_rows` may be wrong, lane by lane."""

    def constant(self, value: float) -> Number:
        """A number known at compile time."""
        return self.lift(self.builder.literal(value, Type.FLOAT64))

    def choose(self, condition: Value, chosen: Number, otherwise: Number) -> Number:
        """One number or the other, lane by lane."""
        return tuple(self.builder.select(condition, a, b) for a, b in zip(chosen, otherwise, strict=True))


class Plain(NumberFormat):
    """float64 with a range check.

    No product of two settled numbers underflows while each is zero or at least `FLOOR`, so a row that stored nothing
    smaller is right, down to its zeros. An overflow needs no such watch: it reaches the results that depend on it as
    an infinity or NaN.
    """

    parts = 1
    FLOOR = 2.0**-510

    _smallest: Local

    @staticmethod
    def holds(scalars: Floats) -> bool:
        return not np.any((scalars > 0) & (scalars < Plain.FLOOR))

    def lift(self, value: Value) -> Number:
        return (value,)

    def multiply(self, left: Number, right: Number) -> Number:
        return (left[0] * right[0],)

    def multiply_add(self, left: Number, right: Number, total: Number) -> Number:
        return (self.builder.apply(Primitive.FMA, left[0], right[0], total[0]),)

    def exceeds(self, left: Number, right: Number) -> Value:
        return left[0] > right[0]

    def settle(self, number: Number) -> Number:
        # The float just below; for zero that is a NaN, which the comparison passes over.
        below = (number[0].bitcast(Type.INT64) - 1).bitcast(Type.FLOAT64)
        smallest = self.builder.get(self._smallest)
        self.builder.set(self._smallest, self.builder.select(below < smallest, below, smallest))
        return number

    def ratio(self, part: Number, whole: Number) -> Value:
        self._check_finite(whole[0])
        return part[0] / whole[0]

    def log(self, number: Number) -> Value:
        self._check_finite(number[0])
        return _log(self.builder, *_split(self.builder, number[0]))

    def begin_rows(self) -> None:
        self._smallest = self.builder.local(1.0, Type.FLOAT64, varying=True)

    def doubtful(self) -> Value:
        return self.builder.get(self._smallest) < self.FLOOR

    def _check_finite(self, value: Value) -> None:
        self.builder.set(self._smallest, self.builder.select(value < math.inf, self.builder.get(self._smallest), 0.0))


class Wide(NumberFormat):
    """A mantissa and a power of two. Settled, the mantissa is in [1, 2), or is zero with the lowest exponent."""

    parts = 2

    @staticmethod
    def holds(scalars: Floats) -> bool:
        return True

    def lift(self, value: Value) -> Number:
        tiny = value < 2.0**-900  # Subnormal numbers have no exponent field to read.
        mantissa, exponent = _split(self.builder, value * self.builder.select(tiny, 2.0**900, 1.0))
        return mantissa, exponent - self.builder.select(tiny, 900.0, 0.0)

    def multiply(self, left: Number, right: Number) -> Number:
        return left[0] * right[0], left[1] + right[1]

    def multiply_add(self, left: Number, right: Number, total: Number) -> Number:
        factor, addend, exponent = self._align((left[0], left[1] + right[1]), total)
        return self.builder.apply(Primitive.FMA, factor, right[0], addend), exponent

    def exceeds(self, left: Number, right: Number) -> Value:
        first, second, _ = self._align(left, right)
        return first > second

    def settle(self, number: Number) -> Number:
        mantissa, exponent = _split(self.builder, number[0])
        return mantissa, self.builder.select(mantissa > 0.0, exponent + number[1], _ZERO_EXPONENT)

    def ratio(self, part: Number, whole: Number) -> Value:
        # In two steps, so that the result can be subnormal.
        shift = part[1] - whole[1]
        first = _maximum(self.builder, shift, -900.0)
        return part[0] / whole[0] * _power_of_two(self.builder, first) * _power_of_two(self.builder, shift - first)

    def log(self, number: Number) -> Value:
        return _log(self.builder, *number)

    def begin_rows(self) -> None:
        pass

    def doubtful(self) -> Value:
        return self.builder.literal(0, Type.BOOL)

    def _align(self, left: Number, right: Number) -> tuple[Value, Value, Value]:
        """Both mantissas, scaled to the larger exponent, and that exponent."""
        top = _maximum(self.builder, left[1], right[1])
        first, second = (mantissa * _power_of_two(self.builder, exponent - top) for mantissa, exponent in (left, right))
        return first, second, top


_ZERO_EXPONENT = -(2.0**60)
_BIAS = 1023
_FRACTION_BITS = 52
_SHIFTER = 2.0**_FRACTION_BITS  # The low bits of `_SHIFTER + n` are n, which converts without a conversion instruction.
_SHIFTER_BITS = (_BIAS + _FRACTION_BITS) << _FRACTION_BITS


def _maximum(builder: Builder, left: Value, right: Value | float) -> Value:
    return builder.select(left > right, left, right)


def _split(builder: Builder, value: Value) -> tuple[Value, Value]:
    """The settled wide form of zero or a normal float64."""
    bits = value.bitcast(Type.INT64)
    mantissa = ((bits & ((1 << _FRACTION_BITS) - 1)) | (_BIAS << _FRACTION_BITS)).bitcast(Type.FLOAT64)
    exponent = ((bits >> _FRACTION_BITS) | _SHIFTER_BITS).bitcast(Type.FLOAT64) - (_SHIFTER + _BIAS)
    positive = value > 0.0
    return builder.select(positive, mantissa, 0.0), builder.select(positive, exponent, _ZERO_EXPONENT)


def _power_of_two(builder: Builder, exponent: Value) -> Value:
    """`2 ** exponent` for a whole exponent of at most 1023; zero below -1022."""
    biased = _maximum(builder, exponent, -float(_BIAS)) + (_SHIFTER + _BIAS)
    return (biased.bitcast(Type.INT64) << _FRACTION_BITS).bitcast(Type.FLOAT64)


def _log(builder: Builder, mantissa: Value, exponent: Value) -> Value:
    """`log(mantissa * 2 ** exponent)`, from `log(m) = 2 atanh((m - 1) / (m + 1))` with m within sqrt(2) of 1."""
    high = mantissa > math.sqrt(2)
    centred = builder.select(high, mantissa * 0.5, mantissa)
    ratio = (centred - 1.0) / (centred + 1.0)
    square = ratio * ratio
    series = builder.literal(2 / 21, Type.FLOAT64)
    for odd in range(19, 0, -2):  # The first term left out is below 2 ** -60 of the sum.
        series = builder.apply(Primitive.FMA, series, square, 2 / odd)
    result = builder.apply(Primitive.FMA, builder.select(high, exponent + 1.0, exponent), math.log(2), series * ratio)
    return builder.select(mantissa > 0.0, result, -math.inf)
