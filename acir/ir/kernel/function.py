"""The kernel IR describes a generated kernel as one function of loops, loads, stores and scalar or vector primitives.

A value is uniform, or varying with one element per *lane*; each lane is given a row of evidence. Control flow
is uniform. Values are assigned once, and a `Local` carries state around loops.

With one lane nothing varies, and the function is plain scalar code. A GPU runs such a function in blocks of threads.
An exported function also has constant tables, and calls others.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Type(enum.Enum):
    """The element type of a value or a buffer."""

    BOOL = enum.auto()
    INT32 = enum.auto()
    INT64 = enum.auto()
    FLOAT32 = enum.auto()
    FLOAT64 = enum.auto()
    SIZE = enum.auto()  # C's size_t, which only converts to and from INT64
    BYTE = enum.auto()  # of a buffer that is only handed on, as one of any type

    @property
    def is_float(self) -> bool:
        """Whether this is a floating-point type."""
        return self in (Type.FLOAT32, Type.FLOAT64)

    @property
    def dtype(self) -> np.dtype[Any]:
        """numpy's name for the type of a buffer's elements."""
        return np.dtype("uint8" if self is Type.BYTE else self.name.lower())

    @property
    def size(self) -> int:
        """The bytes of one element in memory."""
        return 1 if self in (Type.BOOL, Type.BYTE) else 4 if self in (Type.INT32, Type.FLOAT32) else 8


class Primitive(enum.Enum):
    """What an instruction does. Arithmetic and comparisons follow their operands' type; integers are signed."""

    ADD = enum.auto()
    SUB = enum.auto()
    MUL = enum.auto()
    WRAPPING_MUL = enum.auto()  # of integers, whose high bits are dropped
    DIV = enum.auto()
    FMA = enum.auto()  # a * b + c, fused where the target can
    AND = enum.auto()
    OR = enum.auto()
    XOR = enum.auto()
    SHIFT_LEFT = enum.auto()
    SHIFT_RIGHT = enum.auto()  # fills with zeros
    LESS = enum.auto()  # false if either operand is NaN
    EQUAL = enum.auto()
    SELECT = enum.auto()
    CONVERT = enum.auto()  # between widths of integer or of float, or from BOOL to 0 and 1
    BITCAST = enum.auto()
    BROADCAST = enum.auto()
    LANE = enum.auto()  # each lane's own number
    BALLOT = enum.auto()  # a uniform integer with a bit for each lane in which a condition holds
    TOTAL = enum.auto()  # the uniform sum of a float's lanes, in an order that only the target decides
    EVEN_LANES = enum.auto()  # those of one varying value, and then those of another
    ODD_LANES = enum.auto()
    TRAILING_ZEROS = enum.auto()  # of a uniform INT64 that is not zero
    LOAD = enum.auto()  # buffer[the sum of its indices]; a varying result takes consecutive elements
    STORE = enum.auto()
    GATHER = enum.auto()  # buffer[varying index + uniform offset]
    SCATTER = enum.auto()
    ADDRESS = enum.auto()  # of a buffer, as an INT64
    GET = enum.auto()
    SET = enum.auto()
    THREAD = enum.auto()  # the thread's number in its block
    BLOCK = enum.auto()  # the block's number in its launch
    BARRIER = enum.auto()  # wait for the block's threads, and see what they have stored


@dataclass(frozen=True, eq=False)
class Value:
    """An argument, a literal or the result of an instruction. Operators emit instructions."""

    builder: Builder = field(repr=False)
    name: str
    type: Type
    varying: bool = False
    literal: float | None = None

    def __add__(self, other: Operand) -> Value:
        return self.builder.apply(Primitive.ADD, self, other)

    __radd__ = __add__

    def __sub__(self, other: Operand) -> Value:
        return self.builder.apply(Primitive.SUB, self, other)

    def __mul__(self, other: Operand) -> Value:
        return self.builder.apply(Primitive.MUL, self, other)

    def __truediv__(self, other: Operand) -> Value:
        return self.builder.apply(Primitive.DIV, self, other)

    def __and__(self, other: Operand) -> Value:
        return self.builder.apply(Primitive.AND, self, other)

    def __or__(self, other: Operand) -> Value:
        return self.builder.apply(Primitive.OR, self, other)

    def __xor__(self, other: Operand) -> Value:
        return self.builder.apply(Primitive.XOR, self, other)

    def __lshift__(self, other: Operand) -> Value:
        return self.builder.apply(Primitive.SHIFT_LEFT, self, other)

    def __rshift__(self, other: Operand) -> Value:
        return self.builder.apply(Primitive.SHIFT_RIGHT, self, other)

    def __lt__(self, other: Operand) -> Value:
        return self.builder.apply(Primitive.LESS, self, other)

    def __gt__(self, other: Operand) -> Value:
        return self.builder.apply(Primitive.LESS, other, self)

    def __invert__(self) -> Value:
        return self.equals(0)

    def __bool__(self) -> bool:
        raise TypeError("a value of the kernel IR is not known until the code runs; use Builder.when or Builder.select")

    def equals(self, other: Operand) -> Value:
        """Element-wise equality."""
        return self.builder.apply(Primitive.EQUAL, self, other)

    def convert(self, type: Type) -> Value:
        """The same number in another type, rounded if it is a float."""
        return self if type is self.type else self.builder.emit(Primitive.CONVERT, (self,), type, self.varying)

    def bitcast(self, type: Type) -> Value:
        """The same bits as another type."""
        return self.builder.emit(Primitive.BITCAST, (self,), type, self.varying)


Operand = Value | float


@dataclass(frozen=True)
class Buffer:
    """An array argument. A buffer that is written overlaps no other."""

    name: str
    type: Type


@dataclass(frozen=True)
class Local:
    """A mutable variable."""

    name: str
    type: Type
    varying: bool


@dataclass(frozen=True)
class Instruction:
    """One primitive. `place` is the buffer or local that it reads or writes."""

    primitive: Primitive
    result: Value | None
    operands: tuple[Value, ...]
    place: Buffer | Local | None = None


@dataclass(frozen=True)
class Loop:
    """Run `test`, then `body`, for as long as `test` leaves `condition` true."""

    test: list[Statement]
    condition: Value
    body: list[Statement]


@dataclass(frozen=True)
class Switch:
    """Run the case whose key equals `selector`, or else `default`."""

    selector: Value
    cases: dict[int, list[Statement]]
    default: list[Statement]


@dataclass(frozen=True)
class Pointer:
    """A buffer from this element on."""

    buffer: Buffer
    offset: Value


@dataclass(frozen=True)
class Call:
    """Run another function."""

    function: Function
    arguments: tuple[Pointer | Value, ...]
    result: Value | None


Statement = Instruction | Loop | Switch | Call


class Linkage(enum.Enum):
    """Who defines a function, and who may call it."""

    PUBLIC = enum.auto()
    PRIVATE = enum.auto()
    HANDWRITTEN = enum.auto()  # It has no body here.


@dataclass(eq=False)
class Function:
    """This is a whole generated kernel. `threads` is the size of its blocks, if it is for a GPU.

    The buffers in `tables` are no arguments, but constants. Their arrays may have a narrower type.
    """

    name: str
    lanes: int
    threads: int = 1
    arguments: list[Buffer | Value] = field(default_factory=list)
    locals: list[Local] = field(default_factory=list)
    body: list[Statement] = field(default_factory=list)
    tables: dict[Buffer, NDArray[Any]] = field(default_factory=dict)
    result: Value | None = None
    linkage: Linkage = Linkage.PUBLIC

    def with_callees(self) -> list[Function]:
        """Those that it calls, directly or not, each before its callers; and then itself."""
        callees = (step.function for step in each_step(self.body) if isinstance(step, Call))
        return list(dict.fromkeys([*(each for callee in callees for each in callee.with_callees()), self]))


def table_names(functions: list[Function]) -> dict[int, str]:
    """A name for each array, by its `id`. Functions may share one."""
    return {
        id(values): f"{each.name}_{buffer.name}" for each in functions[::-1] for buffer, values in each.tables.items()
    }


def each_step(statements: list[Statement]) -> Iterator[Instruction | Call]:
    """Those in loops and branches too."""
    for statement in statements:
        if isinstance(statement, Loop):
            yield from each_step(statement.test + statement.body)
        elif isinstance(statement, Switch):
            for block in (*statement.cases.values(), statement.default):
                yield from each_step(block)
        else:
            yield statement


class Builder:
    """Writes a `Function`, checking types and broadcasting uniform operands."""

    def __init__(self, name: str, lanes: int, threads: int = 1) -> None:
        self.function = Function(name, lanes, threads)
        self._vectors = lanes > 1
        self._block = self.function.body
        self._names = 0

    def buffer(self, name: str, type: Type) -> Buffer:
        """Add an array argument."""
        self.function.arguments.append(buffer := Buffer(name, type))
        return buffer

    def argument(self, name: str, type: Type = Type.INT64) -> Value:
        """Add a uniform argument."""
        self.function.arguments.append(value := Value(self, name, type))
        return value

    def call(self, function: Function, *arguments: Buffer | tuple[Buffer, Operand] | Operand) -> Value | None:
        """A buffer may come with the element to start from."""
        given: list[Pointer | Value] = []
        for wanted, argument in zip(function.arguments, arguments, strict=True):
            if isinstance(argument, Buffer | tuple):
                buffer, offset = argument if isinstance(argument, tuple) else (argument, 0)
                given.append(Pointer(buffer, self._coerce(offset, Type.INT64, False)))
            else:
                given.append(self._coerce(argument, wanted.type, False))
        result = None if function.result is None else Value(self, self._fresh("v"), function.result.type)
        self._block.append(Call(function, tuple(given), result))
        return result

    def literal(self, number: float, type: Type) -> Value:
        """A uniform constant."""
        return self._coerce(number, type, False)

    def emit(
        self,
        primitive: Primitive,
        operands: tuple[Value, ...],
        type: Type,
        varying: bool,
        place: Buffer | Local | None = None,
    ) -> Value:
        """Append an instruction that has a result."""
        result = Value(self, self._fresh("v"), type, varying and self._vectors)
        self._block.append(Instruction(primitive, result, operands, place))
        return result

    def apply(self, primitive: Primitive, *operands: Operand) -> Value:
        """An element-wise primitive on operands of one type."""
        type = next(operand.type for operand in operands if isinstance(operand, Value))
        varying = any(isinstance(operand, Value) and operand.varying for operand in operands)
        values = tuple(self._coerce(operand, type, varying) for operand in operands)
        return self.emit(primitive, values, Type.BOOL if primitive in _COMPARISONS else type, varying)

    def select(self, condition: Value, chosen: Operand, otherwise: Operand) -> Value:
        """`chosen if condition else otherwise`, lane by lane. Two plain numbers are taken as FLOAT64."""
        values = [operand for operand in (chosen, otherwise) if isinstance(operand, Value)]
        type = values[0].type if values else Type.FLOAT64
        varying = any(value.varying for value in (condition, *values))
        branches = (self._coerce(operand, type, varying) for operand in (chosen, otherwise))
        return self.emit(Primitive.SELECT, (self._coerce(condition, Type.BOOL, varying), *branches), type, varying)

    def minimum(self, first: Value, second: Operand) -> Value:
        """The smaller of two numbers, lane by lane."""
        return self.select(first < second, first, second)

    def lane(self) -> Value:
        """0, 1, 2, ... across the lanes."""
        return self.emit(Primitive.LANE, (), Type.INT64, True) if self._vectors else self.literal(0, Type.INT64)

    def ballot(self, condition: Value) -> Value:
        """The lanes in which a varying condition holds, as bits."""
        return self.emit(Primitive.BALLOT, (condition,), Type.INT64, False)

    def total(self, value: Value) -> Value:
        """The sum of a varying float's lanes."""
        return self.emit(Primitive.TOTAL, (value,), value.type, False) if value.varying else value

    def position(self) -> tuple[Value, Value]:
        """The number of this block, and of this thread in it."""
        return self.emit(Primitive.BLOCK, (), Type.INT64, False), self.emit(Primitive.THREAD, (), Type.INT64, False)

    def barrier(self) -> None:
        """Wait for the other threads of the block, all of which must come here."""
        self._block.append(Instruction(Primitive.BARRIER, None, ()))

    def load(self, buffer: Buffer, index: Operand, varying: bool = False, beyond: Value | None = None) -> Value:
        """One element, or one for each lane from `index` on.

        `beyond` is added to the index, in a way that lets a loop which only changes it keep one address.
        """
        return self.emit(Primitive.LOAD, self._indices(index, beyond), buffer.type, varying, buffer)

    def entry(self, table: Buffer, index: Operand) -> Value:
        """One integer from a table, as INT64."""
        return self.load(table, index).convert(Type.INT64)

    def record(self, table: Buffer, row: Operand, fields: int) -> list[Value]:
        """One row of a table of integers."""
        return [self.entry(table, row * fields + field) for field in range(fields)]

    def store(
        self, buffer: Buffer, index: Operand, value: Operand, varying: bool = False, beyond: Value | None = None
    ) -> None:
        """Write one element, or one for each lane, where `load` would read it."""
        operands = *self._indices(index, beyond), self._coerce(value, buffer.type, varying)
        self._block.append(Instruction(Primitive.STORE, None, operands, buffer))

    def gather(self, buffer: Buffer, indices: Value, offset: Operand = 0) -> Value:
        """An element from anywhere for each lane."""
        if not self._vectors:
            return self.load(buffer, indices + offset)
        operands = self._coerce(indices, Type.INT64, True), self._coerce(offset, Type.INT64, False)
        return self.emit(Primitive.GATHER, operands, buffer.type, True, buffer)

    def scatter(self, buffer: Buffer, indices: Value, value: Operand, offset: Operand = 0) -> None:
        """Write an element anywhere for each lane."""
        if not self._vectors:
            return self.store(buffer, indices + offset, value)
        where = self._coerce(indices, Type.INT64, True), self._coerce(offset, Type.INT64, False)
        self._block.append(
            Instruction(Primitive.SCATTER, None, (*where, self._coerce(value, buffer.type, True)), buffer)
        )

    def local(self, initial: Operand, type: Type = Type.INT64, varying: bool = False) -> Local:
        """A new variable, set to `initial` here."""
        self.function.locals.append(local := Local(self._fresh("local"), type, varying and self._vectors))
        self.set(local, initial)
        return local

    def get(self, local: Local) -> Value:
        """A variable's present value."""
        return self.emit(Primitive.GET, (), local.type, local.varying, local)

    def set(self, local: Local, value: Operand) -> None:
        """Assign to a variable."""
        self._block.append(Instruction(Primitive.SET, None, (self._coerce(value, local.type, local.varying),), local))

    @contextmanager
    def repeat_while(self, condition: Callable[[], Value]) -> Iterator[None]:
        """Repeat the block while the value that `condition` computes is true."""
        with self._into([]) as test:
            tested = self._coerce(condition(), Type.BOOL, False)
        with self._into([]) as body:
            yield
        self._block.append(Loop(test, tested, body))

    @contextmanager
    def loop(self, start: Operand, stop: Operand, step: Operand = 1) -> Iterator[Value]:
        """Repeat the block for each index in `range(start, stop, step)`."""
        counter = self.local(start)
        with self.repeat_while(lambda: self.get(counter) < stop):
            index = self.get(counter)
            yield index
            self.set(counter, index + step)

    @contextmanager
    def each_bit(self, word: Value) -> Iterator[Value]:
        """Repeat the block for the position of each bit that is set in a uniform INT64."""
        left = self.local(word)
        with self.repeat_while(lambda: ~self.get(left).equals(0)):
            bits = self.get(left)
            yield self.apply(Primitive.TRAILING_ZEROS, bits)
            self.set(left, bits & (bits - 1))

    def switch(self, selector: Value, cases: Mapping[int, Callable[[], object]], default: Callable[[], object]) -> None:
        """Branch on a uniform integer. Each function writes one branch."""
        statement = Switch(self._coerce(selector, selector.type, False), {key: [] for key in cases}, [])
        for block, write in zip(
            [*statement.cases.values(), statement.default], [*cases.values(), default], strict=True
        ):
            with self._into(block):
                write()
        self._block.append(statement)

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        """Run the block only if a uniform condition holds."""
        with self._into([]) as body:
            yield
        self._block.append(Switch(self._coerce(condition, Type.BOOL, False), {1: body}, []))

    @contextmanager
    def _into(self, block: list[Statement]) -> Iterator[list[Statement]]:
        outer, self._block = self._block, block
        yield block
        self._block = outer

    def _indices(self, index: Operand, beyond: Value | None) -> tuple[Value, ...]:
        return tuple(self._coerce(each, Type.INT64, False) for each in (index, beyond) if each is not None)

    def _coerce(self, operand: Operand, type: Type, varying: bool) -> Value:
        varying = varying and self._vectors
        if not isinstance(operand, Value):
            return Value(self, "", type, varying, float(np.float32(operand)) if type is Type.FLOAT32 else operand)
        if operand.type != type or (operand.varying and not varying):
            raise TypeError(f"expected a {'varying' if varying else 'uniform'} {type.name}, got {operand}")
        return operand if operand.varying == varying else self.emit(Primitive.BROADCAST, (operand,), type, True)

    def _fresh(self, prefix: str) -> str:
        self._names += 1
        return f"{prefix}{self._names}"


_COMPARISONS = (Primitive.LESS, Primitive.EQUAL)
