"""Names a Python function by what decides its results, so that an edit shows and a comment does not."""

import dis
import hashlib
import inspect
import sys
import sysconfig
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

_CONSTANTS = (str, bytes, int, float, PurePath, type(None))
_CHANGING_METHODS = {"append", "extend", "insert", "pop", "popitem", "remove", "clear", "update", "setdefault", "sort"}
_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})


def digest(*settings: object) -> str:
    return hashlib.sha256(ascii(settings).encode()).hexdigest()[:12]


def version_of(function: Any) -> str:
    """Its own `version`, if it has one. Or else its code, with that of the user's functions and constants that it uses.

    What it assigns to or changes, such as a list that it appends to, is its state, and is left out.
    """
    own = getattr(function, "version", None)
    return digest(own if isinstance(own, str | int) else list(_parts(function, set())))


def _parts(item: Any, seen: set[int]) -> Iterator[object]:
    if isinstance(item, _CONSTANTS):
        yield item
    elif isinstance(item, tuple):
        yield [part for one in item for part in _parts(one, seen)]
    elif id(item) not in seen:
        seen.add(id(item))
        yield from _parts(_ingredients(item), seen)


def _ingredients(item: Any) -> tuple[Any, ...]:
    if isinstance(item, partial):
        code = getattr(item.func, "__code__", None)
        names = [*(code.co_varnames[: code.co_argcount] if code else ()), *map(str, range(len(item.args)))]
        return item.func, *_settings(dict(zip(names, item.args, strict=False)) | item.keywords, [code] if code else [])
    if isinstance(item, list):
        return tuple(item)
    if isinstance(item, dict):
        return tuple(sorted(item.items(), key=lambda pair: ascii(pair[0])))
    if isinstance(item, MethodType):
        return item.__func__, item.__self__
    if isinstance(item, CodeType):
        return item.co_code, item.co_names, item.co_consts
    if isinstance(item, frozenset):
        return tuple(sorted(map(ascii, item)))
    if isinstance(item, FunctionType):
        if item.__code__.co_filename.startswith(_INSTALLED):
            return item.__qualname__, getattr(item, "__wrapped__", None)
        parameters = inspect.signature(item, follow_wrapped=False).parameters.values()
        defaults = {one.name: one.default for one in parameters if one.default is not one.empty}
        return item.__code__, *_settings(defaults, [item.__code__]), *_variables(item)
    if isinstance(item, staticmethod | classmethod):
        return (item.__func__,)
    if isinstance(item, property):
        return (item.fget,)
    return _of_an_object(item)


def _of_an_object(item: Any, *users: CodeType) -> tuple[Any, ...]:
    """The methods and attributes of a namespace, or of a class of the user's. A library's client has only state."""
    kind = item if isinstance(item, type) else type(item)
    bases = [base for base in kind.__mro__ if _is_the_users_class(base)]
    if not (bases or isinstance(item, SimpleNamespace | Namespace)):
        return ()
    methods = [one for base in bases for one in vars(base).values() if _is_the_users(one)]
    attributes = {name: one for base in reversed(bases) for name, one in vars(base).items() if not name.startswith("_")}
    if item is not kind:
        attributes |= getattr(item, "__dict__", {})
    later_code = [one.__code__ for one in methods if one.__name__ != "__init__"]
    return *methods, *_settings(attributes, [*later_code, *users])


def _settings(by_name: dict[str, Any], users: list[CodeType]) -> list[tuple[str, Any]]:
    """Those that this code does not change."""
    state = {name for code in users for name in _changed(code)}
    return [(name, by_name[name]) for name in sorted(by_name.keys() - state)]


def _variables(function: FunctionType) -> Iterator[Any]:
    """Those of its closure and its module that it reads, and what it takes from the user's other modules."""
    variables, code = dict(function.__globals__), function.__code__
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it is empty
            variables[name] = cell.cell_contents
    steps = list(_steps(code))
    read = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF")}
    attributes = sorted({step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD")})
    state = _changed(code)
    for name in sorted(read & variables.keys() - state):
        if isinstance(found := variables[name], (*_CONSTANTS, tuple, list, dict)):
            yield found
        elif not inspect.ismodule(found):
            yield _of_an_object(found, code) or found
        elif _is_the_users_module(found):
            yield tuple(vars(found).get(attribute) for attribute in attributes if attribute not in state)


def _is_the_users(item: Any) -> bool:
    return isinstance(item, FunctionType) and not item.__code__.co_filename.startswith((*_INSTALLED, "<frozen"))


def _is_the_users_class(kind: type) -> bool:
    if kind.__module__ == "__main__" or any(map(_is_the_users, vars(kind).values())):
        return True
    module = sys.modules.get(kind.__module__)
    return module is None or _is_the_users_module(module)


def _is_the_users_module(module: ModuleType) -> bool:
    file = getattr(module, "__file__", None) or ""
    return bool(file) and not file.startswith(_INSTALLED)


def _changed(code: CodeType) -> set[str]:
    """The names that it assigns to, and those in `name[key] = value` or in a call such as `name.append(value)`."""

    def start(step: dis.Instruction) -> object:
        return step.positions and (step.positions.lineno, step.positions.col_offset)

    steps = list(_steps(code))
    changes = {
        start(step)
        for step in steps
        if step.opname in ("STORE_SUBSCR", "DELETE_SUBSCR")
        or (step.opname in ("LOAD_ATTR", "LOAD_METHOD") and step.argval in _CHANGING_METHODS)
    }
    return {
        step.argval
        for step in steps
        if step.opname in ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR")
        or (step.opname.startswith("LOAD_") and isinstance(step.argval, str) and start(step) in changes)
    }


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in (one for one in code.co_consts if isinstance(one, CodeType)):
        yield from _steps(inner)
