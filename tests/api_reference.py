"""Generates docs/reference.md. Run `python tests/api_reference.py` after changing a public name."""

import annotationlib
import functools
import inspect
import re
from pathlib import Path

import btb_suite as btb
from btb_suite._ioh.problems import Problem
from btb_suite._report.layout import Table
from btb_suite.coco import cocoex, cocopp
from btb_suite.optimisers import adapters

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
_INTRODUCTION = """# Reference

Every public name, after `import btb_suite as btb`. `help(name)` documents its arguments, and
`btb COMMAND --help` a command's options. `btb.__version__` is the version. Every bundled
optimiser is called like `SW`, and every adapter like `CMA`. `table` is the result of a `table()`
method, and `problem` that of `btb.problem`, which also has ioh's methods.
"""
_TOP_LEVEL_SECTIONS = {
    "Studies": "run run_profile tune fdc paper load export",
    "Results": "Results Profile Tuning FitnessDistance Reproduction",
    "Landscapes and classes": "landscape Landscape FunctionClass Basin Funnel Range",
    "ioh": "problem register Analyzer BasinLogger",
    "Bundled optimisers": "DHW SW LPSO GPSO DE LSHADE",
    "Errors": "InputError",
}
# The results of functions: users do not construct these.
_RESULT_TYPES = (
    "Results Profile Tuning FitnessDistance Reproduction Landscape table problem".split()
)
# Methods that only ioh or another layer of the package calls.
_INTERNAL_MEMBERS = {
    *"from_run_set select_rows origin digest run get_name".split(),
    *"attach_suite evaluate transform_objectives".split(),
}
# Classes whose `__call__` is listed. That of the other optimisers has the same signature.
_CALLABLE_CLASSES = btb.Landscape, btb.SW, adapters.CMA


def list_sections():
    """Return each section's public objects by qualified name."""
    sections = {
        title: {f"btb.{name}": getattr(btb, name) for name in names.split()}
        for title, names in _TOP_LEVEL_SECTIONS.items()
    }
    sections["Results"]["table"] = Table
    sections["ioh"]["problem"] = Problem
    sections["Adapters, in `btb.optimisers.adapters`"] = {
        name: getattr(adapters, name) for name in adapters.__all__
    }
    sections["Figures"] = {f"btb.plot.{name}": getattr(btb.plot, name) for name in btb.plot.__all__}
    sections["COCO, in `btb.coco`"] = {
        **{
            f"cocoex.{name}": getattr(cocoex, name) for name in ("Suite", "Observer", "BareProblem")
        },
        "cocopp.main": cocopp.main,
    }
    return sections


def list_members(cls):
    """Return the documented public members of `cls`, other than those of ioh and COCO."""
    if cls.__module__.startswith("btb_suite.coco"):
        return {}
    own_bases = [base for base in cls.__mro__ if base.__module__.startswith("btb_suite")]
    foreign_names = {name for base in cls.__mro__ if base not in own_bases for name in vars(base)}
    members = {name: value for base in reversed(own_bases) for name, value in vars(base).items()}
    member_types = property, functools.cached_property, classmethod
    return {
        name: value
        for name, value in members.items()
        if (cls in _CALLABLE_CLASSES if name == "__call__" else not name.startswith("_"))
        and name not in foreign_names | _INTERNAL_MEMBERS
        and inspect.getdoc(value)
        and (inspect.isfunction(value) or isinstance(value, member_types))
    }


def get_parameters(function):
    if inspect.isclass(function) and inspect.isfunction(function.__init__):
        function = function.__init__  # `__new__` of a COCO class forwards any arguments to cocoex
    signature = inspect.signature(function, annotation_format=annotationlib.Format.STRING)
    return [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name not in ("self", "cls")
    ]


def iterate_entries(objects):
    """Yield (name, docstring, callable or None) for `objects` and the members of their classes."""
    for name, value in objects.items():
        prefix, docstring = name.removeprefix("btb."), inspect.getdoc(value)
        is_result_type = inspect.isclass(value) and prefix in _RESULT_TYPES
        yield name, docstring, None if is_result_type else value
        if not inspect.isclass(value):
            continue
        section = docstring.partition("\nAttributes:\n")[2].partition("\n\n")[0]
        for attribute, text in re.findall(r"^ {4}(\w[\w, ]*): (.*(?:\n {8}.*)*)", section, re.M):
            yield f"{prefix}.{attribute}", text, None
        for member_name, member in list_members(value).items():
            if f"\n    {member_name}:" in f"\n{section}":
                continue
            function = getattr(member, "__func__", member)
            signature_source = function if inspect.isfunction(function) else None
            yield f"{prefix}.{member_name}", inspect.getdoc(function), signature_source


def format_entry(name, docstring, function):
    signature = "" if function is None else str(inspect.Signature(get_parameters(function)))
    summary = " ".join(docstring.split("\n\n")[0].split()).replace("|", r"\|")
    return f"| `{name}{signature}` | {summary} |"


def format_page():
    lines = [_INTRODUCTION]
    for title, objects in list_sections().items():
        lines += [f"## {title}", "", "| Name | Description |", "|---|---|"]
        lines += [*(format_entry(*entry) for entry in iterate_entries(objects)), ""]
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(format_page(), "utf-8")
