"""Vectors of 16 numbers, for kernels.

Arithmetic and bitwise operators apply to each lane, and a scalar operand is broadcast. A comparison
returns an integer mask with one bit for each lane. LLVM maps a vector to the available registers
and preserves the order of operations. Only `multiply_add` can differ between processors, so it must
not affect a result.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
Lanes = Any  # the vector type in annotations

_INT32 = ir.IntType(32)


def get_padded_length(count: int) -> int:
    """Round `count` up to a multiple of 16."""
    return -(-count // LANES) * LANES


class _LanesType(types.Type):
    def __init__(self, dtype: Any) -> None:
        super().__init__(f"btb.lanes({dtype})")
        self.dtype = dtype


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: _LanesType) -> None:
        element = manager.lookup(vector_type.dtype).get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(element, LANES))


def _emit_shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, len(order))(order))


def _emit_broadcast(
    context: Any, builder: Any, value: Any, value_type: Any, vector_type: _LanesType
) -> Any:
    if value_type == vector_type:
        return value
    number = context.cast(builder, value, value_type, vector_type.dtype)
    undefined = context.get_value_type(vector_type)(ir.Undefined)
    return _emit_shuffle(builder, builder.insert_element(undefined, number, _INT32(0)), [0] * LANES)


def _emit_llvm_intrinsic(builder: Any, name: str, vector_type: _LanesType, *args: Any) -> Any:
    function_type = ir.FunctionType(args[0].type, [arg.type for arg in args])
    name = f"llvm.{name}.v{LANES}f{vector_type.dtype.bitwidth}"
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), args)


def _get_common_vector_type(a: Any, b: Any) -> _LanesType | None:
    """Return the vector type of two operands, of which one may be a scalar."""
    for vector, other in (a, b), (b, a):
        if isinstance(vector, _LanesType) and (other == vector or isinstance(other, types.Number)):
            return vector
    return None


def _define_operator(symbol: Any, emit: Callable[..., Any], result_type: Any = None) -> None:
    """Define the operator `symbol` on vectors as `emit(builder, is_float, a, b)`."""

    def infer_result_type(a: Any, b: Any) -> Any:
        vector_type = _get_common_vector_type(a, b)
        return vector_type and (result_type or vector_type)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector_type: Any = _get_common_vector_type(*signature.args)
        a, b = (
            _emit_broadcast(context, builder, value, value_type, vector_type)
            for value, value_type in zip(args, signature.args, strict=True)
        )
        return emit(builder, isinstance(vector_type.dtype, types.Float), a, b)

    type_callable(symbol)(lambda _: infer_result_type)
    for pair in (_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType):
        lower_builtin(symbol, *pair)(lower)


def _create_arithmetic_emitter(name: str) -> Callable[..., Any]:
    def emit(builder: Any, is_float: bool, a: Any, b: Any) -> Any:
        return getattr(builder, f"f{name}" if is_float else name)(a, b)

    return emit


def _create_comparison_emitter(sign: str) -> Callable[..., Any]:
    def emit(builder: Any, _: bool, a: Any, b: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(sign, a, b), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    return emit


for _symbol, _name in [
    (operator.add, "add"),
    (operator.iadd, "add"),
    (operator.sub, "sub"),
    (operator.mul, "mul"),
    (operator.truediv, "div"),
    (operator.and_, "and_"),
    (operator.or_, "or_"),
    (operator.ior, "or_"),
    (operator.xor, "xor"),
    (operator.lshift, "shl"),
    (operator.rshift, "lshr"),
]:
    _define_operator(_symbol, _create_arithmetic_emitter(_name))
_define_operator(operator.lt, _create_comparison_emitter("<"), types.int64)
_define_operator(operator.le, _create_comparison_emitter("<="), types.int64)


def _emit_vector_pointer(
    context: Any, builder: Any, pointer: Any, index: Any, vector_type: _LanesType
) -> Any:
    start = builder.gep(pointer, [index])
    return builder.bitcast(start, context.get_value_type(vector_type).as_pointer())


@intrinsic
def load_lanes(_: Any, pointer: Any, index: Any) -> Any:
    """pointer[index : index + 16]"""
    vector_type = _LanesType(pointer.dtype)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(
            _emit_vector_pointer(context, builder, args[0], args[1], vector_type), align=1
        )

    return vector_type(pointer, types.int64), emit


@intrinsic
def store_lanes(_: Any, pointer: Any, index: Any, vector: Any) -> Any:
    """pointer[index : index + 16] = vector"""
    vector_type = _LanesType(pointer.dtype)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        builder.store(
            args[2], _emit_vector_pointer(context, builder, args[0], args[1], vector_type), align=1
        )

    return types.void(pointer, types.int64, vector_type), emit


@intrinsic
def load_masked(_: Any, pointer: Any, index: Any, count: Any) -> Any:
    """As `load_lanes` for doubles, but read only the first `count` lanes and zero the others."""
    vector_type = _LanesType(types.float64)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        limit = _emit_broadcast(context, builder, args[2], types.int64, _LanesType(types.int32))
        mask = builder.icmp_signed("<", limit.type(list(range(LANES))), limit)
        address = _emit_vector_pointer(context, builder, args[0], args[1], vector_type)
        zeros = context.get_value_type(vector_type)(None)
        inputs = [address, _INT32(1), mask, zeros]
        function_type = ir.FunctionType(zeros.type, [value.type for value in inputs])
        name = f"llvm.masked.load.v{LANES}f64.p0"
        return builder.call(
            cgutils.get_or_insert_function(builder.module, function_type, name), inputs
        )

    return vector_type(pointer, types.int64, types.int64), emit


@intrinsic
def broadcast_scalar(_: Any, number: Any) -> Any:
    """Return a vector with `number` in each lane."""
    vector_type = _LanesType(number)
    return vector_type(number), lambda c, builder, _, args: _emit_broadcast(
        c, builder, args[0], number, vector_type
    )


@intrinsic
def get_lane_indices(_: Any) -> Any:
    """Return the vector of 32-bit integers 0 to 15."""
    return _LanesType(types.uint32)(), lambda *_: ir.VectorType(_INT32, LANES)(list(range(LANES)))


@intrinsic
def convert_lanes(_: Any, vector: Any, dtype: Any) -> Any:
    """Convert `vector` to the floating-point `dtype`. Integers are read as signed."""
    vector_type = _LanesType(dtype.instance_type)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        if isinstance(vector.dtype, types.Integer):
            cast = builder.sitofp
        else:
            cast = builder.fpext if vector_type.dtype == types.float64 else builder.fptrunc
        return cast(args[0], context.get_value_type(vector_type))

    return vector_type(vector, dtype), emit


@intrinsic
def reinterpret_bits(_: Any, value: Any, dtype: Any) -> Any:
    """Reinterpret the bits of a vector or a scalar as `dtype`."""
    vector_type = (
        _LanesType(dtype.instance_type) if isinstance(value, _LanesType) else dtype.instance_type
    )
    return vector_type(value, dtype), lambda c, b, _, args: b.bitcast(
        args[0], c.get_value_type(vector_type)
    )


@intrinsic
def square_root(_: Any, vector: Any) -> Any:
    return vector(vector), lambda _, builder, __, args: _emit_llvm_intrinsic(
        builder, "sqrt", vector, *args
    )


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c, fused or not depending on the processor."""
    return a(a, a, a), lambda _, builder, __, args: _emit_llvm_intrinsic(
        builder, "fmuladd", a, *args
    )


@intrinsic
def select_lanes(_: Any, bits: Any, a: Any, b: Any) -> Any:
    """Return `a` in the lanes that are set in the mask `bits`, and `b` in the others."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        flags = builder.trunc(args[0], ir.IntType(LANES))
        return builder.select(
            builder.bitcast(flags, ir.VectorType(ir.IntType(1), LANES)), *args[1:]
        )

    return a(types.int64, a, a), emit


def _emit_minimum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _emit_reduction(builder: Any, vector: Any, combine: Callable[..., Any]) -> Any:
    half = LANES // 2
    while half:
        low, high = list(range(half)), list(range(half, 2 * half))
        vector = combine(
            builder, _emit_shuffle(builder, vector, low), _emit_shuffle(builder, vector, high)
        )
        half //= 2
    return builder.extract_element(vector, _INT32(0))


@intrinsic
def select_minimum(_: Any, a: Any, b: Any) -> Any:
    """Return the lane-wise minimum, which is `b` for a tie or a NaN."""
    return a(a, a), lambda _, builder, __, args: _emit_minimum(builder, *args)


@intrinsic
def select_maximum(_: Any, a: Any, b: Any) -> Any:
    """Return the lane-wise maximum, which is `b` for a tie or a NaN."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args), *args)

    return a(a, a), emit


@intrinsic
def reduce_minimum(_: Any, vector: Any) -> Any:
    """Return the minimum of the lanes."""
    return vector.dtype(vector), lambda _, builder, __, args: _emit_reduction(
        builder, args[0], _emit_minimum
    )


@intrinsic
def reduce_sum(_: Any, vector: Any) -> Any:
    """Return the sum of the lanes, by repeatedly adding the upper half to the lower."""
    return vector.dtype(vector), lambda _, b, __, args: _emit_reduction(
        b, args[0], ir.IRBuilder.fadd
    )


@intrinsic
def reduce_or(_: Any, vector: Any) -> Any:
    """Return the bitwise OR of the integer lanes."""
    return vector.dtype(vector), lambda _, b, __, args: _emit_reduction(
        b, args[0], ir.IRBuilder.or_
    )


@intrinsic
def offset_pointer(_: Any, pointer: Any, index: Any) -> Any:
    """pointer[index:]"""
    return pointer(pointer, types.int64), lambda _, builder, __, a: builder.gep(a[0], [a[1]])


@intrinsic
def offset_bytes(_: Any, pointer: Any, count: Any) -> Any:
    """Return `pointer` advanced by `count` bytes."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return cgutils.pointer_add(builder, *args)

    return pointer(pointer, types.int64), emit


@intrinsic
def prevent_unrolling(_: Any, number: Any) -> Any:
    """Return `number` as a value that is opaque to LLVM, which then cannot unroll a loop over it.

    A loop over a row has about two iterations, so selecting an unrolled copy costs more than it
    saves.
    """

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        function_type = ir.FunctionType(args[0].type, [args[0].type])
        call = builder.asm(function_type, "", "=r,0", args, side_effect=False)
        call.attributes.add("readnone")
        call.attributes.add("nounwind")
        return call

    return types.int64(types.int64), emit


@intrinsic
def prefetch_address(_: Any, pointer: Any) -> Any:
    """Prefetch the cache line at `pointer`, which may be invalid."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        inputs = [builder.bitcast(args[0], cgutils.voidptr_t), _INT32(0), _INT32(3), _INT32(1)]
        function_type = ir.FunctionType(ir.VoidType(), [value.type for value in inputs])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, inputs)

    return types.void(pointer), emit


@intrinsic
def get_data_pointer(_: Any, array: Any) -> Any:
    """Return a pointer to the first element of `array`."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    return types.CPointer(array.dtype)(array), emit


@intrinsic(prefer_literal=True)
def allocate_stack(_: Any, count: Any, dtype: Any) -> Any:
    """Return a pointer to `count` uninitialised elements on the stack. `count` is a constant."""

    def emit(context: Any, builder: Any, _: Any, __: Any) -> Any:
        element = context.get_value_type(dtype.instance_type)
        with builder.goto_entry_block():
            memory = builder.alloca(element, count.literal_value)
        memory.align = 64
        return memory

    return types.CPointer(dtype.instance_type)(count, dtype), emit


@intrinsic
def call_address(_: Any, address: Any, arguments: Any) -> Any:
    """Call the `Subroutine` at `address`, which must return a float.

    The types in the tuple `arguments` must equal its signature. Unlike a direct call, this does
    not load the subroutine together with the caller.
    """

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        convention = context.call_conv
        function_type = convention.get_function_type(types.float64, arguments.types)
        function = builder.inttoptr(args[0], function_type.as_pointer())
        values = cgutils.unpack_tuple(builder, args[1])
        return convention.call_function(builder, function, types.float64, arguments.types, values)[
            1
        ]

    return types.float64(types.int64, arguments), emit
