"""The keys of a project file and their types, derived from the signatures of the public API."""

import os
from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter, signature
from types import NoneType
from typing import Any, Literal, NamedTuple, TypeAliasType, Union, get_args, get_origin

from circlenet.inputs.model.read_options import ReadKeywords

# Parameters for which the command has no option, and options for which Python has no parameter.
_PYTHON_ONLY_PARAMETERS = ("self", "config", "spark", "once", "notices")
_COMMAND_ONLY_KEYS = {"quiet": bool}
_TYPE_NAMES = {bool: "true or false", int: "an integer", float: "a number", str: "a string"}

# By each key, its parameter's annotation. A key is spelled as in Python, but no_html is html=False.
type KeyTypes = Mapping[str, Any]


class ProjectKeys(NamedTuple):
    load_keys: KeyTypes
    # By each command's method name, its keys other than `load_keys`.
    command_keys: Mapping[str, KeyTypes]

    @classmethod
    def from_functions(
        cls, load: Callable[..., Any], to: Callable[..., Any], methods: Mapping[str, Any]
    ) -> ProjectKeys:
        output_keys = {**_list_keys(to), "explain": bool}
        command_keys = {}
        for name, method in methods.items():
            keys = _COMMAND_ONLY_KEYS | _list_keys(method)
            command_keys[name] = keys if "output" in keys else output_keys | keys
        return cls(_list_keys(load) | ReadKeywords.__annotations__, command_keys)


def matches_type(value: Any, annotation: Any) -> bool:
    """Whether the TOML value `value` has the type `annotation`."""
    return any(_matches_member(value, member) for member in _list_members(annotation))


def describe_type(annotation: Any) -> str:
    descriptions = []
    for member in _list_members(annotation):
        origin = get_origin(member)
        if origin is Literal:
            descriptions += [f'"{choice}"' for choice in get_args(member)]
        elif origin in (Sequence, tuple):
            descriptions.append("an array")
        elif origin is Mapping:
            descriptions.append("a table")
        elif member in _TYPE_NAMES:
            descriptions.append(_TYPE_NAMES[member])
    return ", or ".join(dict.fromkeys(descriptions))


def is_path_type(annotation: Any) -> bool:
    """Whether a parameter takes a path. One that takes any table is annotated with Any."""
    origins: list[Any] = [get_origin(member) for member in _list_members(annotation)]
    return annotation is Any or os.PathLike in origins


def _list_keys(function: Callable[..., Any]) -> dict[str, Any]:
    return {
        f"no_{name}" if parameter.default is True else name: parameter.annotation
        for name, parameter in signature(function).parameters.items()
        if name not in _PYTHON_ONLY_PARAMETERS
        and parameter.kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    }


def _list_members(annotation: Any) -> list[Any]:
    """The alternatives of a union, with aliases expanded."""
    if annotation is Any:
        return [str, Sequence[str]]
    if isinstance(annotation, TypeAliasType):
        return _list_members(annotation.__value__)
    if get_origin(annotation) is Union:
        return [member for argument in get_args(annotation) for member in _list_members(argument)]
    return [] if annotation is NoneType else [annotation]


def _matches_member(value: Any, member: Any) -> bool:
    origin, arguments = get_origin(member), get_args(member)
    if origin is Literal:
        return value in arguments
    if origin in (Sequence, tuple):
        return type(value) is list and all(matches_type(item, arguments[0]) for item in value)
    if origin is Mapping:
        return type(value) is dict and all(matches_type(v, arguments[1]) for v in value.values())
    return type(value) is member or (type(value), member) == (int, float)
