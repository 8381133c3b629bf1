import os
import subprocess
import sys
import types

import numba
import numpy as np
import pytest

from btb_suite._jit import cache, cpython, struct
from btb_suite._jit.cache_key import compute_cache_key
from btb_suite._jit.kernel import CompilationError, Kernel, Subroutine, inline

SOURCE = '''
FACTOR = 2
TABLE = np.array([1.0, 2.0])

@inline
def scale(x, shift=0):
    """A docstring."""
    return FACTOR * x + TABLE[1] + settings.OFFSET + shift

@inline
def unused(x):
    return x - 1

def kernel(x: float) -> float:
    return scale(x)
'''


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    return tmp_path / "btb-suite"


@pytest.fixture
def compiled_names(monkeypatch):
    """The names of the kernels that are compiled, and not loaded, during a test."""
    names, save_entry = [], cache._save_entry

    def record_name(cache_file, name, result):
        names.append(name.rpartition("_")[0])
        save_entry(cache_file, name, result)

    monkeypatch.setattr(cache, "_save_entry", record_name)
    return names


def compute_key(source, offset=0):
    settings = types.ModuleType("settings")
    settings.OFFSET = offset
    namespace = {"__name__": "example", "inline": inline, "np": np, "settings": settings}
    exec(source, namespace)
    key = compute_cache_key(namespace["kernel"], (numba.float64,), {})
    assert key is not None
    return key


def create_kernel(step):
    @Kernel
    def apply_step(x: float) -> float:
        return step(x)

    return apply_step


@inline
def increment(x):
    return x + 1


@pytest.mark.parametrize(
    ("old", "new"),
    [("FACTOR = 2", "FACTOR = 2.0"), ("2.0]", "3.0]"), ("* x", "/ x"), ("shift=0", "shift=1")],
)
def test_key_changes_with_code_that_is_compiled_in(old, new):
    assert compute_key(SOURCE.replace(old, new)) != compute_key(SOURCE)


def test_key_changes_with_a_constant_of_another_module():
    assert compute_key(SOURCE, offset=1) != compute_key(SOURCE)


@pytest.mark.parametrize(
    ("old", "new"), [("FACTOR = 2", "# A comment\nFACTOR = 2"), ("A doc", "B doc"), ("- 1", "- 2")]
)
def test_key_ignores_comments_docstrings_and_unused_code(old, new):
    assert compute_key(SOURCE.replace(old, new)) == compute_key(SOURCE)


def test_structs_of_one_name_and_different_layouts_do_not_share_a_kernel(cache_directory):
    def read_field(*field_names):
        namespace = {"__annotations__": dict.fromkeys(field_names, int)}
        state_class = struct.struct(type("State", (struct.Struct,), namespace))

        @Kernel
        def get_first(state: state_class) -> int:
            return state.first

        return get_first(state_class(first=1, second=2))

    assert read_field("first", "second") == read_field("second", "first") == 1


@pytest.mark.parametrize("decorate", [inline, numba.njit, Subroutine])
def test_injected_functions_do_not_share_a_kernel(decorate, cache_directory, compiled_names):
    def create_step(shift):
        def step(x: float) -> float:
            return x + shift

        return decorate(step)

    assert [create_kernel(create_step(shift))(1.0) for shift in (1, 2, 1, 2)] == [2, 3, 2, 3]
    assert compiled_names.count("apply_step") == 2


def test_code_compiled_before_a_global_changed_is_not_cached_under_the_new_key(cache_directory):
    def define_step(shift):
        namespace = {"__name__": __name__, "SHIFT": shift}
        return inline(eval("lambda x: x + SHIFT", namespace)), namespace

    step, namespace = define_step(1)
    assert create_kernel(step)(1.0) == 2
    namespace["SHIFT"] = 5
    create_kernel(step)(1.0)  # numba reuses the compiled step
    assert create_kernel(define_step(5)[0])(1.0) == 6


def test_kernel_with_an_unhashable_reference_is_not_cached(cache_directory):
    def step(x):
        raise NotImplementedError

    numba.extending.overload(step)(lambda x: lambda x: 3 * x)
    assert create_kernel(step)(2.0) == 6
    assert not cache_directory.exists()


@pytest.mark.parametrize("suffix", ["nbc", "nbi"])
@pytest.mark.parametrize("damage", ["empty", "truncate", "flip"])
def test_damaged_cache_file_is_replaced(suffix, damage, cache_directory, compiled_names):
    create_kernel(increment)(1.0)
    (path,) = cache_directory.glob(f"*.{suffix}")
    content = bytearray(path.read_bytes())
    middle = len(content) // 2
    content[middle] ^= 1
    path.write_bytes({"empty": b"", "truncate": content[:middle], "flip": content}[damage])
    assert create_kernel(increment)(1.0) == create_kernel(increment)(1.0) == 2
    assert compiled_names == ["apply_step"] * 2


def test_kernel_runs_without_a_writable_cache(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(cache, "_list_directories", lambda: [tmp_path / "file" / "cache"])
    assert create_kernel(increment)(1.0) == 2


def test_concurrent_processes_compile_a_kernel_once(cache_directory):
    program = (
        "import sys; from btb_suite._jit import random; print(flush=True); sys.stdin.read();"
        "print(random.draw_uniform_array(1, 0, 0, 0, 0))"
    )
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = os.environ | {"NUMBA_DEBUG_CACHE": "1"}
    processes = [
        subprocess.Popen([sys.executable, "-c", program], env=environment, **options)
        for _ in range(2)
    ]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.close()
    outputs = []
    for process in processes:
        with process:
            outputs.append(process.stdout.read())
    assert sorted(output.count("data saved") for output in outputs) == [0, 1]
    assert len({output.splitlines()[-1] for output in outputs}) == 1


def test_compiler_failure_raises_compilation_error(cache_directory):
    with pytest.raises(CompilationError, match="apply_step"):
        create_kernel(inline(lambda x: x.missing))(1.0)


@pytest.mark.parametrize(
    ("module", "offset", "check"),
    [
        (cpython, "_TUPLE_ITEMS", cpython._check_object_layout),
        (cpython, "_BYTE_ORDER", cpython._check_object_layout),
        (cpython, "_DATA", cpython._check_object_layout),
        (struct, "_DATA_POINTER_OFFSET", struct._check_ctypes_layout),
    ],
)
def test_unexpected_object_layout_is_rejected(module, offset, check, monkeypatch):
    monkeypatch.setattr(module, offset, getattr(module, offset) - 1)
    with pytest.raises(ImportError, match="layout"):
        check()
