"""Compilation: `Kernel` for what Python calls, and `inline` or `Subroutine` for its parts.

Fast-math and implicit fused multiply-adds are off, so results are bit-identical on all processors.
"""

import functools
import gc
import inspect
import types
import uuid
from collections.abc import Callable
from typing import Annotated, Any, cast, get_args, get_origin

import numba
import numpy as np
from llvmlite import binding
from numba.core import cgutils, codegen, compiler
from numba.core.typing.templates import AbstractTemplate
from numba.extending import lower_builtin
from numpy.typing import NDArray

from btb_suite._jit.cache import load_or_compile
from btb_suite._jit.cache_key import compute_cache_key

# Array arguments with any strides. A kernel does not check their type: its caller must.
Vector = Annotated[NDArray[np.float64], numba.types.Array(numba.float64, 1, "A")]
Matrix = Annotated[NDArray[np.float64], numba.types.Array(numba.float64, 2, "A")]
Indices = Annotated[NDArray[np.int64], numba.types.Array(numba.int64, 1, "A")]

# Kernels do not allocate, so they need no reference counting. They have no array expressions to
# rewrite either.
_OPTIONS = {
    "error_model": "numpy",
    "fastmath": False,
    "_nrt": False,
    "no_cfunc_wrapper": True,
    "no_rewrites": True,
}
_SCALAR_TYPES = {int: numba.int64, float: numba.float64, bool: numba.boolean, None: numba.void}


class CompilationError(RuntimeError):
    """numba failed to compile a kernel."""


class _KernelLibrary(codegen.JITCodeLibrary):
    """LLVM IR that is optimised once. numba's two earlier passes serve reference counting."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        # Kernels are vectorised explicitly, with `simd`.
        pass_manager, pass_builder = self._codegen._module_pass_manager(loop_vectorize=False)
        pass_manager.run(self._final_module, pass_builder)


class _InlineLibrary(_KernelLibrary):
    """LLVM IR that is only linked into kernels.

    By default numba also optimises every function and emits its machine code, which for an inlined
    function is never executed.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    @property
    def codegen(self) -> Any:
        """Without machine code, there is no environment pointer for numba to set."""
        return types.SimpleNamespace(set_env=lambda name, environment: None)


class _KernelCompiler(compiler.Compiler):
    _library_class = _KernelLibrary

    def define_pipelines(self) -> Any:
        state = self.state
        state.library = self._library_class(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        return super().define_pipelines()


class _InlineCompiler(_KernelCompiler):
    _library_class = _InlineLibrary


def inline[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile `function` into each kernel that calls it. Python cannot call the result."""
    decorate = numba.njit(
        forceinline=True, no_cpython_wrapper=True, pipeline_class=_InlineCompiler, **_OPTIONS
    )
    dispatcher = decorate(function)
    get_call_template = dispatcher.get_call_template
    # By default numba compiles a function again for each distinct literal argument.
    dispatcher.get_call_template = lambda args, kwargs: get_call_template(
        tuple(map(numba.types.unliteral, args)), kwargs
    )
    return cast(Callable[P, R], dispatcher)


class Kernel[**P, R]:
    """A function for Python to call, which is compiled or loaded from the cache on first use.

    Its annotations determine its signature.
    """

    def __init__(self, function: Callable[P, R], *, nogil: bool = False) -> None:
        self._function = function
        self._nogil = nogil

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.entry(*args, **kwargs)

    @functools.cached_property
    def entry(self) -> Callable[P, R]:
        """The entry point. It bypasses numba's dispatcher, which doubles the cost of a call."""
        signature = _get_argument_types(self._function)
        return _compile_function(self._function, signature, nogil=self._nogil).entry_point


def nogil_kernel[**P, R](function: Callable[P, R]) -> Kernel[P, R]:
    """Return a kernel that releases the GIL while it runs."""
    return Kernel(function, nogil=True)


class Subroutine[**P, R]:
    """A function for kernels to call, which is compiled and cached once, not into each caller.

    A call costs a few nanoseconds. The annotations determine the signature, result included.
    Arguments are positional, and the function must not raise.
    """

    def __init__(self, function: Callable[P, R]) -> None:
        self._function = function
        self._numba_type_ = numba.types.Function(self._create_template())
        lower_builtin(self, numba.types.VarArg(numba.types.Any))(self._emit_call)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        raise TypeError(f"only compiled code can call {self._function.__name__}")

    @functools.cached_property
    def _result(self) -> Any:
        signature = _get_signature(self._function)
        return _compile_function(self._function, signature, no_cpython_wrapper=True)

    @functools.cached_property
    def address(self) -> int:
        """The address of the machine code in this process, for `call_address`."""
        return self._result.library.get_pointer_to_function(self._result.fndesc.llvm_func_name)

    @functools.cached_property
    def linker_symbol(self) -> str:
        """The name, cache key included, through which callers link. Reading it loads the code."""
        name = self._result.fndesc.qualname
        binding.add_symbol(name, self.address)
        return name

    def _create_template(self) -> type:
        function = self._function

        class Template(AbstractTemplate):
            key = self

            def generic(self, args: Any, kwargs: Any) -> Any:
                return None if kwargs else _get_signature(function)

        return Template

    def _emit_call(self, context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result_type, convention = signature.return_type, context.call_conv
        function_type = convention.get_function_type(result_type, signature.args)
        callee = cgutils.get_or_insert_function(builder.module, function_type, self.linker_symbol)
        return convention.call_function(builder, callee, result_type, signature.args, args)[1]


def compile_callback(function: Callable[..., Any]) -> int:
    """Return the address of `function` as a C function. Its annotations determine the signature."""
    result = _compile_with_c_wrapper(function)
    return result.library.get_pointer_to_function(result.fndesc.llvm_cfunc_wrapper_name)


@functools.cache  # keeps the machine code alive
def _compile_with_c_wrapper(function: Any) -> Any:
    signature = _get_signature(function)
    return _compile_function(function, signature, no_cpython_wrapper=True, no_cfunc_wrapper=False)


def _compile_function(function: Any, signature: Any, **extra_options: bool) -> Any:
    """Return the `CompileResult` of `function`, from the cache if possible."""
    options = _OPTIONS | extra_options
    key = compute_cache_key(function, signature, options)
    # The qualified name becomes a linker symbol, so closures of one function need different ones.
    name = f"{function.__name__}_{key or uuid.uuid4().hex}"

    def run_compiler() -> Any:
        clone = types.FunctionType(
            function.__code__, function.__globals__, closure=function.__closure__
        )
        clone.__qualname__ = name
        # The compiler allocates many objects, and collecting them costs 5% of its time.
        is_gc_enabled = gc.isenabled()
        gc.disable()
        decorate = numba.njit([signature], pipeline_class=_KernelCompiler, **options)
        try:
            (result,) = decorate(clone).overloads.values()
        except Exception as error:
            raise CompilationError(f"cannot compile {function.__name__}: {error}") from error
        finally:
            if is_gc_enabled:
                gc.enable()
        return result

    return load_or_compile(name, run_compiler) if key else run_compiler()


def _get_argument_types(function: Any) -> tuple[Any, ...]:
    hints = inspect.get_annotations(function)
    return tuple(_get_numba_type(hint) for name, hint in hints.items() if name != "return")


def _get_signature(function: Any) -> Any:
    result_type = _get_numba_type(inspect.get_annotations(function)["return"])
    return result_type(*_get_argument_types(function))


def _get_numba_type(hint: Any) -> Any:
    if get_origin(hint) is tuple:
        return numba.types.Tuple([_get_numba_type(item) for item in get_args(hint)])
    if get_origin(hint) is not Annotated:
        return _SCALAR_TYPES.get(hint) or hint.numba_type
    (metadata,) = hint.__metadata__
    if isinstance(metadata, np.dtype):  # the type of a struct's array field
        return numba.types.CPointer(numba.from_dtype(metadata))
    return metadata
