"""A numba type for WIDTH single-precision numbers that are worked on at once.

A kernel written with `Lanes` reads as scalar code and always compiles to vector instructions, whichever ones the
processor has. Arithmetic and comparisons take lanes and plain numbers alike. Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 16
MOST_GATHERED = 2**32  # numbers in a table that `gather` reads

Lanes: TypeAlias = Any
Mask: TypeAlias = Any  # one truth value per lane

_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(32), WIDTH)
_QUAD = ir.VectorType(ir.FloatType(), 4)
_MANTISSA_BITS = 23
_FIRST = cgutils.int32_t(0)


class _VectorType(types.Type):
    def __init__(self, element: str) -> None:
        super().__init__(f"Vector[{element} x {WIDTH}]")


_lanes, _mask = _VectorType("float32"), _VectorType("bool")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        super().__init__(manager, vector, _FLOATS if vector == _lanes else ir.VectorType(ir.IntType(1), WIDTH))


def _shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(ir.IntType(32), len(picks)), picks))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{WIDTH}f32")
    return builder.call(function, arguments)


def _elementwise(function: Any, result: types.Type, emit: Callable[..., Any], arity: int) -> None:
    """Teach numba `function` of lanes. `emit` gets the builder and the operands, with numbers spread over all lanes."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = []
        for value, kind in zip(arguments, signature.args, strict=True):
            if not isinstance(kind, _VectorType):
                number = context.cast(builder, value, kind, types.float32)
                value = builder.insert_element(ir.Constant(_FLOATS, None), number, _FIRST)
                value = _shuffle(builder, value, value, [0] * WIDTH)
            operands.append(value)
        return emit(builder, *operands)

    def result_of(*kinds: types.Type) -> types.Type | None:
        is_ours = function.__module__ == __name__ or any(isinstance(kind, _VectorType) for kind in kinds)
        return result if is_ours else None

    typers = (lambda a: result_of(a), lambda a, b: result_of(a, b), lambda a, b, c: result_of(a, b, c))
    type_callable(function)(lambda context: typers[arity - 1])
    if function.__module__ == __name__:
        lower_builtin(function, *[types.Any] * arity)(lower)
    else:
        mixed = [(_VectorType, types.Number), (types.Number, _VectorType)] if arity == 2 else []
        for kinds in [(_VectorType,) * arity, *mixed]:
            lower_builtin(function, *kinds)(lower)


def _primitive(result: types.Type) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Turn a function that emits instructions into one that kernels call, with the same arguments less the builder."""

    def register(emit: Callable[..., Any]) -> Callable[..., Any]:
        _elementwise(emit, result, emit, emit.__code__.co_argcount - 1)
        return emit

    return register


for _name, _opcode in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    for _function in (getattr(operator, _name), getattr(operator, f"i{_name}")):
        _elementwise(_function, _lanes, getattr(ir.IRBuilder, _opcode), 2)
for _function, _sign in ((operator.lt, "<"), (operator.le, "<="), (operator.gt, ">"), (operator.ge, ">=")):
    _elementwise(_function, _mask, lambda builder, a, b, sign=_sign: builder.fcmp_ordered(sign, a, b), 2)
_elementwise(operator.and_, _mask, ir.IRBuilder.and_, 2)
_elementwise(operator.neg, _lanes, ir.IRBuilder.fneg, 1)
_elementwise(abs, _lanes, lambda builder, x: _call(builder, "fabs", _FLOATS, x), 1)


@_primitive(_lanes)
def splat(builder: Any, number: Any) -> Lanes:
    """The same number in every lane."""
    return number


@_primitive(_lanes)
def count_from(builder: Any, first: Any) -> Lanes:
    """first, first + 1, first + 2, ..."""
    return builder.fadd(first, ir.Constant(_FLOATS, [float(lane) for lane in range(WIDTH)]))


@_primitive(_lanes)
def where(builder: Any, mask: Mask, if_true: Lanes, if_false: Lanes) -> Lanes:
    return builder.select(mask, if_true, if_false)


@_primitive(_lanes)
def larger(builder: Any, a: Lanes, b: Lanes) -> Lanes:
    """The larger in each lane; b where a is NaN."""
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@_primitive(_lanes)
def smaller(builder: Any, a: Lanes, b: Lanes) -> Lanes:
    """The smaller in each lane; b where a is NaN."""
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@_primitive(_lanes)
def clamp(builder: Any, x: Lanes, low: Lanes, high: Lanes) -> Lanes:
    return smaller(builder, larger(builder, x, low), high)


@_primitive(_lanes)
def sqrt(builder: Any, x: Lanes) -> Lanes:
    return _call(builder, "sqrt", _FLOATS, x)


@_primitive(_lanes)
def floor(builder: Any, x: Lanes) -> Lanes:
    return _call(builder, "floor", _FLOATS, x)


@_primitive(_lanes)
def power_of_two(builder: Any, whole: Lanes) -> Lanes:
    """2 to a whole power from -126 to 127."""
    exponent = builder.add(builder.fptosi(whole, _INTEGERS), ir.Constant(_INTEGERS, 127))
    return builder.bitcast(builder.shl(exponent, ir.Constant(_INTEGERS, _MANTISSA_BITS)), _FLOATS)


@_primitive(_lanes)
def binary_exponent(builder: Any, x: Lanes) -> Lanes:
    """floor(log2 x) for positive x; -127 at 0."""
    exponent = builder.lshr(builder.bitcast(x, _INTEGERS), ir.Constant(_INTEGERS, _MANTISSA_BITS))
    return builder.sitofp(builder.sub(exponent, ir.Constant(_INTEGERS, 127)), _FLOATS)


@_primitive(types.float32)
def total(builder: Any, x: Lanes) -> float:
    """The sum of the lanes."""
    for half in (WIDTH >> shift for shift in range(1, WIDTH.bit_length())):
        x = builder.fadd(*(_shuffle(builder, x, x, list(range(first, first + half))) for first in (0, half)))
    return builder.extract_element(x, _FIRST)


@_primitive(types.float32)
def greatest(builder: Any, x: Lanes) -> float:
    return _call(builder, "vector.reduce.fmax", ir.FloatType(), x)


@_primitive(types.int64)
def lane_bits(builder: Any, mask: Mask) -> int:
    """An integer with bit i set where lane i is true, so 0 if none is."""
    return builder.zext(builder.bitcast(mask, ir.IntType(WIDTH)), ir.IntType(64))


def _instruction(definition: Callable[..., Any]) -> Callable[..., Any]:
    """An instruction with a signature of its own. Kernels call it without the first argument."""
    return intrinsic(definition)


def _address(context: Any, builder: Any, kind: types.Array, array: Any, index: list[Any], vector: Any) -> Any:
    assert kind.dtype == types.float32 and kind.layout == "C", "lanes live in contiguous float32 arrays"
    element = cgutils.get_item_pointer(context, builder, kind, context.make_array(kind)(context, builder, array), index)
    return builder.bitcast(element, vector.as_pointer())


def _lane_addresses(context: Any, builder: Any, kind: types.Array, arguments: Any) -> list[Any]:
    """From a table, rows, and a column that is a number or lanes.

    The offsets are worked out as lanes and read back from memory. Left to itself, the compiler would take each lane out
    of its register and multiply it alone, which costs four times the instructions.
    """
    table, rows, column = arguments
    width = builder.extract_value(context.make_array(kind)(context, builder, table).shape, 1)
    widths = builder.insert_element(ir.Constant(_INTEGERS, None), builder.trunc(width, cgutils.int32_t), _FIRST)
    offsets = builder.mul(builder.fptosi(rows, _INTEGERS), _shuffle(builder, widths, widths, [0] * WIDTH))
    if column.type == _FLOATS:
        offsets, column = builder.add(offsets, builder.fptosi(column, _INTEGERS)), cgutils.intp_t(0)
    start = _address(context, builder, kind, table, [cgutils.intp_t(0), column], ir.FloatType())
    slots = builder.bitcast(cgutils.alloca_once_value(builder, offsets), cgutils.int32_t.as_pointer())
    read = (builder.load_atomic(builder.gep(slots, [cgutils.int32_t(lane)]), "monotonic", 4) for lane in range(WIDTH))
    return [builder.bitcast(builder.gep(start, [builder.zext(at, cgutils.intp_t)]), _QUAD.as_pointer()) for at in read]


@_instruction
def first_lane(typing_context: Any, bits: Any) -> Any:
    """The lowest of some `lane_bits` that is set."""
    return types.int64(types.int64), lambda context, builder, _, arguments: builder.cttz(arguments[0], cgutils.true_bit)


@_instruction
def load(typing_context: Any, array: Any, start: Any) -> Lanes:
    """array[start : start + WIDTH]."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, arguments[0], [arguments[1]], _FLOATS), align=4)

    return _lanes(array, types.intp), emit


@_instruction
def store(typing_context: Any, array: Any, start: Any, values: Any) -> Any:
    """array[start : start + WIDTH] = values."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, array, arguments[0], [arguments[1]], _FLOATS), align=4)

    return types.none(array, types.intp, _lanes), emit


@_instruction
def gather(typing_context: Any, table: Any, rows: Any, column: Any) -> Any:
    """Four neighbouring columns of a table, at one row per lane: table[rows, column : column + 4].T.

    `column` is a number, or lanes. It loads four numbers at a time and transposes them, which is several times faster
    than a gather instruction.
    """
    column = column if column == _lanes else types.intp

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        addresses = _lane_addresses(context, builder, table, arguments)

        def quads(lanes: range) -> Any:
            if len(lanes) == 1:
                return builder.load(addresses[lanes[0]], align=4)
            half = len(lanes) // 2
            return _shuffle(builder, quads(lanes[:half]), quads(lanes[half:]), list(range(4 * len(lanes))))

        def interleave(first: Any, second: Any, picks: tuple[int, ...]) -> Any:
            return _shuffle(builder, first, second, [group + pick for group in range(0, WIDTH, 4) for pick in picks])

        a, b, c, d = (quads(range(lane, WIDTH, 4)) for lane in range(4))
        columns = []
        for pair in (0, 2):
            picks = (pair, WIDTH + pair, pair + 1, WIDTH + pair + 1)
            ab, cd = interleave(a, b, picks), interleave(c, d, picks)
            columns += [interleave(ab, cd, (at, at + 1, WIDTH + at, WIDTH + at + 1)) for at in (0, 2)]
        return context.make_tuple(builder, signature.return_type, columns)

    return types.UniTuple(_lanes, 4)(table, _lanes, column), emit


def _prefetch(builder: Any, address: Any) -> None:
    to_read, to_keep, as_data = (cgutils.int32_t(flag) for flag in (0, 3, 1))
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), to_read, to_keep, as_data])


@_instruction
def touch_byte(typing_context: Any, array: Any, offset: Any) -> Any:
    """Start to bring one byte of an array, and its line, into the cache."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        _prefetch(builder, builder.gep(builder.bitcast(data, cgutils.voidptr_t), [arguments[1]]))

    return types.none(array, types.intp), emit


@_instruction
def touch(typing_context: Any, table: Any, rows: Any, column: Any) -> Any:
    """Start to bring into the cache what the same `gather` would read."""
    column = column if column == _lanes else types.intp

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for address in _lane_addresses(context, builder, table, arguments):
            _prefetch(builder, address)

    return types.none(table, _lanes, column), emit


@_instruction
def scatter(typing_context: Any, table: Any, first_row: Any, columns: Any) -> Any:
    """table[first_row : first_row + WIDTH] = columns.T, for a table of four columns."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        a, b, c, d = cgutils.unpack_tuple(builder, arguments[2])
        ab, cd = _shuffle(builder, a, b, list(range(2 * WIDTH))), _shuffle(builder, c, d, list(range(2 * WIDTH)))
        rows = _shuffle(builder, ab, cd, [column * WIDTH + lane for lane in range(WIDTH) for column in range(4)])
        index = [arguments[1], cgutils.intp_t(0)]
        builder.store(rows, _address(context, builder, table, arguments[0], index, rows.type), align=4)

    return types.none(table, types.intp, types.UniTuple(_lanes, 4)), emit
