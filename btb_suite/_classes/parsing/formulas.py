"""Formulas in `i` and a class's parameters, restricted to correctly rounded operations."""

import ast
import bisect
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from simpleeval import SimpleEval

from btb_suite._classes import limits
from btb_suite._classes.parsing.text import normalise_text
from btb_suite._validation import InputError, format_value

type Values = NDArray[np.float64]


def _compute_power(base: Values, exponent: Values) -> Values:
    """Use repeated squaring, because the C library's pow differs between machines."""
    magnitude = abs(exponent)
    if ((magnitude != np.floor(magnitude)) | (magnitude > limits.MAX_POWER)).any():
        raise FloatingPointError(
            f"a power must be an integer of magnitude at most {limits.MAX_POWER:,} "
            "(for a square root, use sqrt)"
        )
    bit_indices = np.arange(int(magnitude.max(initial=0)).bit_length())
    result = np.ones_like(base)
    with np.errstate(over="ignore"):  # an unused square may overflow
        for is_bit_set in (magnitude.astype(np.int64) >> bit_indices[:, None]) & 1 == 1:
            np.multiply(result, base, out=result, where=is_bit_set)
            base = base * base
    if np.isinf(result).any():
        raise FloatingPointError("overflow")
    return np.divide(1, result, out=result, where=exponent < 0)


def _wrap_comparison(comparison: np.ufunc) -> Callable[[Values, Values], Values]:
    return lambda left, right: comparison(left, right).astype(np.float64)


_OPERATORS = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: _compute_power,
    ast.UAdd: np.positive,
    ast.USub: np.negative,
    ast.Eq: _wrap_comparison(np.equal),
    ast.NotEq: _wrap_comparison(np.not_equal),
    ast.Lt: _wrap_comparison(np.less),
    ast.LtE: _wrap_comparison(np.less_equal),
    ast.Gt: _wrap_comparison(np.greater),
    ast.GtE: _wrap_comparison(np.greater_equal),
}
_FUNCTIONS: dict[str, np.ufunc] = {
    "abs": np.absolute,
    "sqrt": np.sqrt,
    "floor": np.floor,
    "ceil": np.ceil,
    "min": np.minimum,
    "max": np.maximum,
}
RESERVED_WORDS = ("i", "if", "else", "to", *_FUNCTIONS)
_SYNTAX_SUMMARY = (
    "A formula has numbers, i, names from [parameters], + - * / // % **, one comparison at a time, "
    f"'a if test else b', and the functions that are exact everywhere: {', '.join(_FUNCTIONS)}"
)
_WORD = re.compile(r"(?<![\w.)])[a-z]\w*")
_NUMBER = r"[-+]?[\d.]+(?:e[-+]?\d+)?"
_ERROR_PATTERNS = {
    r"[\d.)](?:[a-df-z]|e[a-z])|(?:[\d.)]|\bi)(?: ?\(| i\b)": "lacks an operator, such as *",
    r"(?:^-?|\* ?)10-\d+(?![\d.])": "may have lost a superscript: write 1e-3, or 10 - 3",
    rf"^{_NUMBER} ?(?:-|\.\.|to|:|\+/?-|\u00b1) ?{_NUMBER}$": "looks like a range: use [low, high]",
    r"^[^(]*,": "has a comma. Decimals take a point, and a range is [low, high], without quotes",
    r"[^a-z\d .,+*/%()<>=!-]": f"has a character that is not allowed. {_SYNTAX_SUMMARY}",
}
_FLOATING_POINT_CAUSES = {
    "divide by zero": "it divides by zero",
    "invalid value": "it divides by zero, or takes the root of a negative number",
    "overflow": "a number is too large for double precision",
}


def find_words(formula: str) -> list[str]:
    """Return the names of variables, functions and keywords in `formula`, in lower case."""
    return _WORD.findall(normalise_text(formula).lower())


def uses_index(formula: str) -> bool:
    """Return whether `formula` contains the variable `i`."""
    return bool(re.search(r"\b[iI]\b", formula))


class FormulaEvaluator:
    """Evaluates the formulas of one class, each for all its values of `i` at once.

    Args:
        parameters: The class's named numbers.
    """

    def __init__(self, parameters: Mapping[str, float]) -> None:
        self._parameters = parameters
        self._cache: dict[tuple[str, int], list[float]] = {}
        self._total_length = 0
        self._indices: Values = np.empty(0)
        self._interpreter = SimpleEval(_OPERATORS, _FUNCTIONS, {})
        self._interpreter.nodes |= {
            ast.Constant: self._evaluate_constant,
            ast.Name: self._evaluate_name,
            ast.IfExp: self._evaluate_conditional,
        }

    def evaluate_formula(self, key: str, formula: str, count: int) -> list[float]:
        """Return the values of `formula` for i = 1 to `count`. Errors name `key`."""
        if (formula, count) not in self._cache:
            self._total_length += len(formula)
            try:
                if len(formula) > limits.MAX_FORMULA_LENGTH:
                    raise InputError(f"has more than {limits.MAX_FORMULA_LENGTH} characters")
                if self._total_length > limits.MAX_TOTAL_FORMULA_LENGTH:
                    raise InputError(
                        "brings the total length of the formulas above "
                        f"{limits.MAX_TOTAL_FORMULA_LENGTH:,} characters"
                    )
                tree = _parse_formula(formula, self._parameters)
                self._cache[formula, count] = self._compute_values(tree, count)
            except InputError as error:
                message = f"the {key} formula {format_value(formula)} {error}"
                raise InputError(message, key) from None
        return self._cache[formula, count]

    def _compute_values(self, tree: ast.expr, count: int) -> list[float]:
        def evaluate_prefix(last_index: int) -> Values | FloatingPointError:
            try:
                with np.errstate(all="raise", under="ignore"):
                    return self._evaluate_node(tree, np.arange(1.0, last_index + 1))
            except FloatingPointError as error:
                return error

        values = evaluate_prefix(count)
        if isinstance(values, FloatingPointError):
            i = bisect.bisect(
                range(count), False, 1, key=lambda k: isinstance(evaluate_prefix(k), Exception)
            )
            cause = str(evaluate_prefix(i)).partition(" encountered")[0]
            raise InputError(f"fails at i = {i}: {_FLOATING_POINT_CAUSES.get(cause, cause)}")
        is_too_large = abs(values) > 1e100
        if is_too_large.any():
            index = is_too_large.argmax()
            raise InputError(
                f"is {values[index]:g} at i = {index + 1}, expected a magnitude of at most 1e100"
            )
        return (values + 0.0).tolist()  # min(0.0, -0.0) may have either sign

    def _evaluate_node(self, node: ast.expr, indices: Values) -> Values:
        self._indices = indices
        return self._interpreter.eval("", node)

    def _evaluate_constant(self, node: Any) -> Values:
        value = float(node.value)
        if value == np.inf:
            raise FloatingPointError("overflow")
        return np.full(len(self._indices), value)

    def _evaluate_name(self, node: ast.Name) -> Values:
        if node.id == "i":
            return self._indices
        return np.full(len(self._indices), self._parameters[node.id])

    def _evaluate_conditional(self, node: ast.IfExp) -> Values:
        """Evaluate each branch only where it is selected, so it may divide by zero elsewhere."""
        indices = self._indices
        is_true = self._evaluate_node(node.test, indices) != 0
        values = np.empty(len(indices))
        values[is_true] = self._evaluate_node(node.body, indices[is_true])
        values[~is_true] = self._evaluate_node(node.orelse, indices[~is_true])
        self._indices = indices
        return values


def _parse_formula(formula: str, parameter_names: Collection[str]) -> ast.expr:
    """Parse a formula in Python's notation or in that of the paper's Table 1."""
    text = " ".join(normalise_text(formula).lower().split()).replace("^", "**")
    text = re.sub(r"\|([^|]+)\|", r"abs(\1)", re.sub("[\u00d7\u00b7\u22c5\u2217]", "*", text))
    for word in _WORD.findall(text):
        if word not in RESERVED_WORDS and word not in parameter_names:
            defined = f" ({', '.join(parameter_names)})" if parameter_names else ""
            summary = _SYNTAX_SUMMARY.replace("[parameters]", f"[parameters]{defined}")
            raise InputError(f"has the unknown word {word!r}. {summary}")
    # The patterns treat a parameter like i, so that its digits and underscores do not match.
    masked_text = _WORD.sub(lambda match: "i" if match[0] in parameter_names else match[0], text)
    for pattern, cause in _ERROR_PATTERNS.items():
        if re.search(pattern, masked_text):
            raise InputError(cause)
    syntax_error = InputError(f"cannot be parsed. {_SYNTAX_SUMMARY}")
    try:
        tree = ast.parse(text, mode="eval").body
    except SyntaxError, MemoryError:  # MemoryError: the parser's stack overflowed
        raise syntax_error from None
    if not _is_allowed(tree, ("i", *parameter_names)):
        raise syntax_error
    return tree


def _is_allowed(node: ast.AST, variables: Collection[str], level: int = 0) -> bool:
    if level > limits.MAX_FORMULA_NESTING:
        raise InputError(f"has operations nested more than {limits.MAX_FORMULA_NESTING} deep")
    match node:
        case ast.Constant(value):
            return type(value) in (int, float)
        case ast.Name(name):
            return name in variables
        case ast.Call(ast.Name(name), operands, []) if name in _FUNCTIONS:
            if len(operands) != _FUNCTIONS[name].nin:
                raise InputError(
                    f"passes {len(operands)} arguments to {name}, expected "
                    f"{_FUNCTIONS[name].nin}. Decimals take a point"
                )
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            operands = [left, right]
        case ast.Compare(left, [comparison], [right]) if type(comparison) in _OPERATORS:
            operands = [left, right]
        case ast.UnaryOp(ast.UAdd() | ast.USub(), operand):
            operands = [operand]
        case ast.IfExp(test, body, alternative):
            operands = [test, body, alternative]
        case _:
            return False
    return all(_is_allowed(operand, variables, level + 1) for operand in operands)
