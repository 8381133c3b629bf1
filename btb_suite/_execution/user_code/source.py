"""Digests of code that ignore comments, docstrings, annotations and layout."""

import ast
import copy
import functools
import hashlib
import linecache
import warnings
from collections.abc import Iterator
from types import CodeType, FunctionType

type _FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


def hash_bytes(content: bytes) -> str:
    """Return a short digest of `content`. Its prefix "#" marks it as unreadable in messages."""
    return "#" + hashlib.sha256(content).hexdigest()[:20]


class _Normaliser(ast.NodeTransformer):
    """Removes docstrings and the annotations of functions."""

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_arg(self, node: ast.arg) -> ast.AST:
        node.annotation = None
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns = None
        return self.generic_visit(node)


def _hash_tree(node: ast.AST) -> str:
    # Unlike `ast.dump`, `ast.unparse` does not depend on the fields of one Python version.
    return hash_bytes(ast.unparse(_Normaliser().visit(copy.deepcopy(node))).encode())


def hash_module_source(source: bytes) -> str:
    """Return the digest of a module's normalised source, or of its bytes if it is not Python."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return _hash_tree(ast.parse(source))
    except SyntaxError, ValueError:
        return hash_bytes(source)


def hash_function_source(function: FunctionType) -> str | None:
    """Return the digest of the function's normalised source, or None if that is unavailable.

    The source is unavailable for code from `exec`, and if the file was edited after the import.
    """
    code = function.__code__
    linecache.checkcache(code.co_filename)
    source = "".join(linecache.getlines(code.co_filename, function.__globals__))
    return _hash_code_source(code, source)


@functools.lru_cache(1024)
def _hash_code_source(code: CodeType, source: str) -> str | None:
    tree = _parse_source(source)
    for statement in tree.body:
        nodes = [node for node in _list_function_nodes(statement) if _is_definition(node, code)]
        # A module is compiled as a whole, and a notebook cell one statement at a time.
        if nodes and any(hash_bytecode(code) in _compile_digests(n) for n in (tree, statement)):
            return _hash_tree(nodes[-1])  # the innermost of nested lambdas
    return None


@functools.lru_cache(64)
def _parse_source(source: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except SyntaxError, ValueError:
        return ast.Module([], [])


@functools.lru_cache(4096)
def _list_function_nodes(statement: ast.stmt) -> list[_FunctionNode]:
    node_types = ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda
    return [node for node in ast.walk(statement) if isinstance(node, node_types)]


def _is_definition(node: _FunctionNode, code: CodeType) -> bool:
    if not isinstance(node, ast.Lambda):
        first_line = min(part.lineno for part in (node, *node.decorator_list))
        return (node.name, first_line) == (code.co_name, code.co_firstlineno)
    if ("<lambda>", node.lineno) != (code.co_name, code.co_firstlineno):
        return False
    body = node.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    return all(
        start <= (line, column) and (end_line, end_column) <= end
        for line, end_line, column, end_column in code.co_positions()
        if end_column
    )


@functools.lru_cache(256)
def _compile_digests(node: ast.Module | ast.stmt) -> set[str]:
    module = node if isinstance(node, ast.Module) else ast.Module([node], [])
    try:
        with warnings.catch_warnings(action="ignore"):
            code = compile(module, "<source>", "exec", dont_inherit=True)
    except SyntaxError:
        return set()
    return set(map(hash_bytecode, _iterate_code_objects(code)))


def _iterate_code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iterate_code_objects(constant)


def hash_bytecode(code: CodeType) -> str:
    """Return a digest of the compiled code, which is comparable within one Python version."""
    names = code.co_names, code.co_varnames, code.co_freevars, code.co_argcount
    constants = [_describe_constant(constant) for constant in code.co_consts]
    return hash_bytes(repr((code.co_code, code.co_exceptiontable, names, constants)).encode())


def _describe_constant(constant: object) -> str:
    if isinstance(constant, CodeType):
        return hash_bytecode(constant)
    if isinstance(constant, frozenset):  # its order depends on the process's hash seed
        return repr(sorted(map(repr, constant)))
    return repr(constant)
