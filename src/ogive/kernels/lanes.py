"""Vector registers as a Numba type, since its own vectoriser gives up on exp and on short loops.

`Lanes` are a few numbers that arithmetic treats as one. A `Strip` is the same few columns of every
row of a matrix, so that `strip[k]` reads or writes the lanes of row k. LLVM maps both to whatever
instructions the processor has.
"""

import operator
from collections.abc import Callable
from math import log2
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from ogive.kernels import rowwise

_FEATURES = binding.get_host_cpu_features()
REGISTER_BITS = 512 if _FEATURES.get("avx512f") else 256 if _FEATURES.get("avx") else 128
_INDEX = ir.IntType(32)


class Lanes(types.Type):
    """So many floats or booleans."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


class Strip(types.Type):
    """Numbers that are `stored` in one type, and read as `lanes` of a type that may be another."""

    def __init__(self, stored: Any, lanes: Lanes) -> None:
        self.stored, self.lanes = stored, lanes
        super().__init__(f"Strip({stored}, {lanes})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.count))


@register_model(Strip)
class _StripModel(models.StructModel):
    """Where row 0 begins, the bytes to the next, and how many rows and lanes really exist."""

    def __init__(self, manager: Any, kind: Strip) -> None:
        sizes = [(name, types.intp) for name in ("step", "rows", "present")]
        super().__init__(manager, kind, [("start", types.voidptr), *sizes])


@intrinsic(prefer_literal=True)
def zeros(_: Any, like: Any, registers: Any) -> Any:
    """Return as many zeros of an array's type as fill a constant number of registers."""
    if not isinstance(registers, types.IntegerLiteral):
        return None
    kind = Lanes(like.dtype, registers.literal_value * REGISTER_BITS // like.dtype.bitwidth)
    return kind(like, registers), lambda context, *_: context.get_constant_null(kind)


@intrinsic
def doubled(_: Any, like: Any) -> Any:
    """Return as many zeros as there are lanes, in double precision."""
    kind = Lanes(types.float64, like.count)
    return kind(like), lambda context, *_: context.get_constant_null(kind)


@intrinsic
def strip(_: Any, matrix: Any, column: Any, present: Any, like: Any) -> Any:
    """Return the strip from a column on, of a matrix whose rows are contiguous.

    Lanes past the first `present` read as zero, and are never written.
    """
    kind = Strip(matrix.dtype, like)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        array = context.make_array(matrix)(context, builder, values[0])
        start = builder.bitcast(builder.gep(array.data, [values[1]]), cgutils.voidptr_t)
        step, rows = (builder.extract_value(each, 0) for each in (array.strides, array.shape))
        return cgutils.make_anonymous_struct(builder, [start, step, rows, values[2]])

    return kind(matrix, types.intp, types.intp, like), generate


@intrinsic(prefer_literal=True)
def accumulators(_: Any, rows: Any, like: Any) -> Any:
    """Return a strip of zeros with a constant number of rows, which LLVM keeps in registers."""
    if not isinstance(rows, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        room = ir.ArrayType(context.get_value_type(like), rows.literal_value)
        start = cgutils.alloca_once_value(builder, room(None))
        sizes = like.count * like.dtype.bitwidth // 8, rows.literal_value, like.count
        fields = [builder.bitcast(start, cgutils.voidptr_t), *map(cgutils.intp_t, sizes)]
        return cgutils.make_anonymous_struct(builder, fields)

    return Strip(like.dtype, like)(rows, like), generate


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """Add the lanes up."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        element = values[0].type.element
        name = f"llvm.vector.reduce.fadd.{_suffix(values[0].type)}"
        return _call(builder, name, element, [element(-0.0), values[0]], fastmath=("reassoc",))

    return lanes.dtype(lanes), generate


@intrinsic
def totals(_: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """Return the `total` of each of four values, side by side, for little more than one costs."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        def merge(left: Any, right: Any, run: int, count: int) -> Any:
            """Add neighbouring runs of lanes, and take the sums from each side in turn."""
            whole = left.type.count
            starts = [at + side for at in range(0, whole, 2 * run) for side in (0, whole)]
            places = [start + lane for start in starts for lane in range(run)][:count]
            halves = ([place + shift for place in places] for shift in (0, run))
            masks = (ir.VectorType(_INDEX, count)(half) for half in halves)
            return builder.fadd(*(builder.shuffle_vector(left, right, mask) for mask in masks))

        def halve(value: Any) -> Any:
            return merge(value, value, value.type.count // 2, value.type.count // 2)

        count = first.count
        if count == 2:
            pairs = merge(*values[:2], 1, 2), merge(*values[2:], 1, 2)
            return builder.shuffle_vector(*pairs, ir.VectorType(_INDEX, 4)([0, 1, 2, 3]))
        sums = merge(merge(*values[:2], 1, count), merge(*values[2:], 1, count), 2, count)
        while sums.type.count > 4:
            sums = halve(sums)
        return sums

    return Lanes(first.dtype, 4)(first, second, third, fourth), generate


@intrinsic
def address(_: Any, source: Any, row: Any) -> Any:
    """Return where a row of a strip is in memory."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        start, step = (builder.extract_value(values[0], at) for at in range(2))
        return builder.add(builder.ptrtoint(start, step.type), builder.mul(step, values[1]))

    return types.intp(source, types.intp), generate


@intrinsic
def prefetch(_: Any, place: Any) -> Any:
    """Ask for whatever is at an address to be brought into the cache. Nothing need be there."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        pointer = builder.inttoptr(values[0], cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), [pointer, *map(_INDEX, (0, 2, 1))])

    return types.void(types.intp), generate


def _suffix(vector: ir.VectorType) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


def _call(builder: Any, name: str, result: Any, values: list[Any], **options: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, kind, name), values, **options
    )


def _spread(builder: Any, value: Any, count: int) -> Any:
    """Copy a number to every lane."""
    first = builder.insert_element(ir.VectorType(value.type, count)(None), value, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, count)(None))


def _convert(context: Any, builder: Any, value: Any, given: Any, wanted: Lanes) -> Any:
    """Turn a number, or lanes of any type, into floating-point lanes."""
    if not isinstance(given, Lanes):
        return _spread(builder, context.cast(builder, value, given, wanted.dtype), wanted.count)
    if given.dtype in (wanted.dtype, types.boolean):
        return value
    if isinstance(given.dtype, types.Integer):
        cast = builder.sitofp if given.dtype.signed else builder.uitofp
    else:
        cast = builder.fpext if wanted.dtype == types.float64 else builder.fptrunc
    return cast(value, context.get_value_type(wanted))


def _define(
    functions: list[Any], arity: int, build: Callable[..., Any], test: bool = False
) -> None:
    """Teach Numba an operation on lanes and numbers, in the widest type of those lanes."""

    def common(kinds: Any) -> Lanes | None:
        floats = [each for each in kinds if isinstance(each, Lanes) and each.dtype != types.boolean]
        return max(floats, key=lambda each: each.dtype.bitwidth, default=None)

    def result(*kinds: Any) -> Lanes | None:
        kind = common(kinds)
        return kind and (Lanes(types.boolean, kind.count) if test else kind)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = common(signature.args)
        assert kind is not None
        pairs = zip(values, signature.args, strict=True)
        return build(builder, *(_convert(context, builder, *pair, kind) for pair in pairs))

    # Numba reads the number of arguments from the signature of what gives their type.
    typer = [lambda a: result(a), lambda a, b: result(a, b), lambda a, b, c: result(a, b, c)]
    mixes = [[Lanes], [Lanes, types.Any]], [[types.Number, Lanes]], [[Lanes, types.Any, types.Any]]
    for function in functions:
        type_callable(function)(lambda _: typer[arity - 1])
        for kinds in (each for group in mixes for each in group if len(each) == arity):
            lower_builtin(function, *kinds)(generate)


def rint(x: Any) -> Any:
    """Return the nearest whole numbers, in compiled code."""


def exponent(x: Any) -> Any:
    """Return the whole part of the binary logarithm of positive numbers, in compiled code."""


def two_to_the(whole: Any) -> Any:
    """Return powers of two that are neither subnormal nor infinite, in compiled code."""


def places(like: Any) -> Any:
    """Return lanes that hold 0, 1, 2 and so on, in compiled code."""


def _format(vector: ir.VectorType) -> tuple[Any, Any, float]:
    """Return a float's type as bits, how many are its fraction, and a number that holds exponents.

    A whole number that is added to it appears in the lowest bits, with an exponent's bias.
    """
    width, fraction = (64, 52) if vector.element == ir.DoubleType() else (32, 23)
    bits = ir.VectorType(ir.IntType(width), vector.count)
    return bits, bits(fraction), 2.0**fraction + 2 ** (width - fraction - 2) - 1


def _two_to_the(builder: Any, whole: Any) -> Any:
    bits, fraction, holder = _format(whole.type)
    lowest = builder.bitcast(builder.fadd(whole, whole.type(holder)), bits)
    return builder.bitcast(builder.shl(lowest, fraction), whole.type)


def _exponent(builder: Any, x: Any) -> Any:
    bits, fraction, holder = _format(x.type)
    lowest = builder.lshr(builder.bitcast(x, bits), fraction)
    bare = builder.bitcast(x.type(2.0 ** int(log2(holder))), bits)
    return builder.fsub(builder.bitcast(builder.or_(lowest, bare), x.type), x.type(holder))


def _instruction(name: str) -> Callable[..., Any]:
    return lambda builder, *values: getattr(builder, name)(*values, flags=("contract",))


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, left, right: builder.fcmp_ordered(sign, left, right)


def _function(name: str) -> Callable[..., Any]:
    return lambda builder, *values: _call(
        builder, f"llvm.{name}.{_suffix(values[0].type)}", values[0].type, list(values)
    )


_define([operator.add, operator.iadd], 2, _instruction("fadd"))
_define([operator.sub, operator.isub], 2, _instruction("fsub"))
_define([operator.mul, operator.imul], 2, _instruction("fmul"))
_define([operator.truediv], 2, _instruction("fdiv"))
_define([operator.neg], 1, _instruction("fneg"))
_define([operator.eq], 2, _comparison("=="), test=True)
_define([operator.lt], 2, _comparison("<"), test=True)
_define([abs], 1, _function("fabs"))
_define([places], 1, lambda _, like: like.type([float(at) for at in range(like.type.count)]))
_define([rint], 1, _function("rint"))
_define([exponent], 1, _exponent)
_define([two_to_the], 1, _two_to_the)
_define([rowwise.copysign], 2, _function("copysign"))
_define([rowwise.where], 3, lambda builder, *values: builder.select(*values))
_define([rowwise.maximum], 2, lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), y, x))


@type_callable(len)
def _type_len(_: Any) -> Any:
    return lambda value: types.intp if isinstance(value, Lanes | Strip) else None


@lower_builtin(len, Lanes)
def _count_lanes(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return cgutils.intp_t(signature.args[0].count)


@lower_builtin(len, Strip)
def _count_rows(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.extract_value(values[0], 2)


@type_callable(operator.getitem)
def _type_read(_: Any) -> Any:
    return lambda source, row: source.lanes if isinstance(source, Strip) else None


@type_callable(operator.setitem)
def _type_write(_: Any) -> Any:
    return lambda target, row, lanes: types.void if isinstance(target, Strip) else None


def _locate(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, ...]:
    """Return a row's stored type and address, whether it is whole, and which lanes are there."""
    kind, count = signature.args[0], signature.args[0].lanes.count
    start, step, _, present = cgutils.unpack_tuple(builder, values[0], 4)
    row = context.cast(builder, values[1], signature.args[1], types.intp)
    stored = Lanes(kind.stored, count)
    address = builder.gep(start, [builder.mul(step, row)])
    address = builder.bitcast(address, context.get_value_type(stored).as_pointer())
    places = ir.VectorType(_INDEX, count)(list(range(count)))
    mask = builder.icmp_signed("<", places, _spread(builder, builder.trunc(present, _INDEX), count))
    return stored, address, builder.icmp_signed(">=", present, present.type(count)), mask


@lower_builtin(operator.getitem, Strip, types.Integer)
def _read(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    stored, address, whole, mask = _locate(context, builder, signature, values)
    vector = context.get_value_type(stored)
    result = cgutils.alloca_once(builder, vector)
    with builder.if_else(whole, likely=True) as (then, otherwise):
        with then:
            builder.store(builder.load(address, align=1), result)
        with otherwise:
            name, rest = f"llvm.masked.load.{_suffix(vector)}.p0", [_INDEX(1), mask, vector(None)]
            builder.store(_call(builder, name, vector, [address, *rest]), result)
    return _convert(context, builder, builder.load(result), stored, signature.return_type)


@lower_builtin(operator.setitem, Strip, types.Integer, types.Any)
def _write(context: Any, builder: Any, signature: Any, values: Any) -> None:
    stored, address, whole, mask = _locate(context, builder, signature, values)
    value = _convert(context, builder, values[2], signature.args[2], stored)
    with builder.if_else(whole, likely=True) as (then, otherwise):
        with then:
            builder.store(value, address, align=1)
        with otherwise:
            name = f"llvm.masked.store.{_suffix(value.type)}.p0"
            _call(builder, name, ir.VoidType(), [value, address, _INDEX(1), mask])
