"""Loading an optimiser from a file or module, and telling user modules from installed libraries."""

import ast
import contextlib
import difflib
import functools
import importlib
import importlib.util
import site
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, Self

from btb_suite._validation import InputError, slugify

_PACKAGE_DIRECTORY = str(Path(__file__).parents[1])


@functools.cache
def _get_library_directories() -> list[Path]:
    directories = sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()
    return [Path(directory).resolve() for directory in (*directories, _PACKAGE_DIRECTORY)]


@functools.lru_cache(4096)
def is_library_path(path: str) -> bool:
    """Return whether `path` belongs to the standard library, an installed library or btb-suite."""
    resolved = Path(path).resolve()
    return "site-packages" in resolved.parts or any(
        map(resolved.is_relative_to, _get_library_directories())
    )


def _is_user_spec(spec: ModuleSpec) -> bool:
    if spec.has_location:
        return str(spec.origin).endswith(".py") and not is_library_path(str(spec.origin))
    directories = list(spec.submodule_search_locations or ())
    return bool(directories) and not any(map(is_library_path, directories))


def is_user_module(module: object) -> bool:
    """Return whether `module` is uninstalled source code, or was created in memory."""
    if not isinstance(module, ModuleType):
        return False
    namespace = vars(module)  # attribute access could trigger a lazy import
    name = namespace.get("__name__", "")
    if name == "__main__":
        return True
    if file := namespace.get("__file__"):
        return file.endswith(".py") and not is_library_path(file)
    if name.partition(".")[0] in sys.stdlib_module_names:
        return False
    if spec := namespace.get("__spec__"):
        return _is_user_spec(spec)
    return "." not in name


def is_user_module_name(name: str) -> bool:
    """Return whether importing `name` would give a user module. Nothing is imported."""
    top_name = name.partition(".")[0]
    if top_name in sys.modules:
        return is_user_module(sys.modules[top_name])
    spec = importlib.util.find_spec(top_name) if top_name else None
    return spec is not None and _is_user_spec(spec)


class _UncachedLoader(SourceFileLoader):
    """Ignores `__pycache__`, which misses an edit of equal length within the same second."""

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


@dataclass(eq=False)
class ModuleScope:
    """The user modules of one optimiser, which are in `sys.modules` only while it is active.

    Optimisers from different directories can therefore have modules of the same name.

    Attributes:
        directory: The directory that is first on `sys.path` while the scope is active.
        local_names: The top-level names that `directory` provides.
        modules: The modules that have been loaded in this scope, by name.
    """

    directory: str | None = None
    local_names: frozenset[str] = frozenset()
    modules: dict[str, ModuleType] = field(default_factory=dict)

    @classmethod
    def from_directory(cls, directory: Path) -> Self:
        """Return an empty scope for the modules in `directory`."""
        importlib.invalidate_caches()
        names = frozenset(path.stem for path in directory.iterdir()) - {"__main__"}
        return cls(str(directory), names)

    @contextlib.contextmanager
    def install_modules(self) -> Iterator[None]:
        """Replace the loaded user modules of the same names with this scope's."""
        displaced = self._remove_modules()
        sys.modules.update(self.modules)
        sys.meta_path.insert(0, self)
        if self.directory:
            sys.path.insert(0, self.directory)
        try:
            yield
        finally:
            self.modules |= self._remove_modules()
            sys.modules.update(displaced)
            sys.meta_path.remove(self)
            if self.directory in sys.path:
                sys.path.remove(self.directory)

    def _remove_modules(self) -> dict[str, ModuleType]:
        names = [
            name
            for name, module in list(sys.modules.items())
            if name in self.modules
            or (name.partition(".")[0] in self.local_names and is_user_module(module))
        ]
        return {name: sys.modules.pop(name) for name in names}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Find a local module for the import system, with a loader that reads its source."""
        if name.partition(".")[0] not in self.local_names or name in sys.builtin_module_names:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is None or not (spec.has_location and _is_user_spec(spec)):
            return None
        spec.loader = _UncachedLoader(name, str(spec.origin))
        return spec


def load_from_file(path: Path, attribute: str) -> tuple[Callable[..., Any], ModuleScope]:
    """Execute the file at `path`, and return its `attribute` with the modules that it loaded."""
    if not path.is_file():
        raise InputError(f"the optimiser file {path} does not exist", "algorithms")
    resolved = path.resolve()
    with _report_import_errors(str(path), resolved):
        imported_names, relative_level = _read_imports(resolved)
        if resolved.stem in imported_names and not is_user_module_name(resolved.stem):
            importlib.import_module(resolved.stem)  # the library that the file is named after
        package_depth = _count_package_levels(resolved, imported_names, relative_level)
        scope = ModuleScope.from_directory(resolved.parents[package_depth])
        with scope.install_modules():
            if package_depth:
                parts = resolved.with_suffix("").parts[-package_depth - 1 :]
                module = importlib.import_module(".".join(parts).removesuffix(".__init__"))
            else:
                module = _execute_file(resolved, scope)
    if scope.directory not in sys.path:  # the caller can import what the optimiser has pickled
        sys.path.append(str(scope.directory))
    return _get_callable(module, attribute, str(path)), scope


def load_from_module(name: str, attribute: str) -> tuple[Callable[..., Any], ModuleScope]:
    """Import the module `name`, as `python -m` would find it, and return its `attribute`."""
    scope = ModuleScope.from_directory(Path.cwd())
    if name.partition(".")[0] not in scope.local_names:
        scope = ModuleScope()
    with _report_import_errors(name), scope.install_modules():
        module = importlib.import_module(name)
    return _get_callable(module, attribute, name), scope


def _read_imports(path: Path) -> tuple[set[str], int]:
    """Return the top-level names of the absolute imports, and the highest relative level."""
    imported_names, relative_level = set(), 0
    for node in ast.walk(ast.parse(path.read_bytes(), path)):
        if isinstance(node, ast.Import):
            imported_names |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.level:
            relative_level = max(relative_level, node.level)
        elif isinstance(node, ast.ImportFrom):
            imported_names.add(str(node.module).partition(".")[0])
    return imported_names, relative_level


def _count_package_levels(path: Path, imported_names: set[str], relative_level: int) -> int:
    """Return how many of the directories above `path` its imports require to be packages."""
    depth = 0
    while (path.parents[depth] / "__init__.py").is_file():
        depth += 1
    if relative_level or (depth and path.parents[depth - 1].name in imported_names):
        return max(depth, relative_level)
    return 0


def _execute_file(path: Path, scope: ModuleScope) -> ModuleType:
    name = path.stem
    if "." in name or name in sys.modules:  # a library of the same name must stay importable
        name = f"btb_file_{slugify(name).replace('.', '_')}"
    loader = _UncachedLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = scope.modules[name] = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


@contextlib.contextmanager
def _report_import_errors(source: str, path: Path | None = None) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        line_numbers = [frame.lineno for frame in frames if frame.filename == str(path)]
        location = f"{source}, line {line_numbers[-1]}" if line_numbers else source
        raise InputError(f"{location}: {type(error).__name__}: {error}", "algorithms") from error


def _get_callable(module: ModuleType, attribute: str, source: str) -> Callable[..., Any]:
    if not hasattr(module, attribute):
        message = f"{source} defines no function or class named {attribute!r}"
        public_names = [
            name
            for name, value in vars(module).items()
            if isinstance(value, FunctionType | type)
            and value.__module__ == module.__name__
            and not name.startswith("_")
        ]
        if public_names:
            closest_names = difflib.get_close_matches(attribute, public_names, n=5, cutoff=0)
            message += f"; the closest names are: {', '.join(closest_names)}"
        raise InputError(message, "algorithms")
    return getattr(module, attribute)
