"""Methods as a notebook's parameter, which papermill can pass only as text."""

import ast
import pkgutil
import re
import runpy
from collections.abc import Sequence
from pathlib import Path

from svlib.methods.base import Method
from svlib.methods.registry import make_plan

ADDRESS = re.compile(r"(?P<place>.+?):(?P<call>[^\W\d]\w*(\(.*\))?)")
EXAMPLE = "as in 'my_methods.py:GCE(q=0.7)'"


def find_methods(methods: str | Method | Sequence[str | Method]) -> dict[str, str | Method]:
    """Each by the name that it shows under. Text may hold several, with ; between them."""
    if isinstance(methods, str):
        methods = [text.strip() for text in methods.split(";") if text.strip()]
    found: dict[str, str | Method] = {}
    for method in methods if isinstance(methods, Sequence) else [methods]:
        if isinstance(method, str) and (address := ADDRESS.fullmatch(method)):
            method = _build(address["place"], address["call"])
        elif isinstance(method, str) and set(method) & set(".:("):
            raise ValueError(f"Give the file and the class, {EXAMPLE}, not {method!r}.")
        plan = make_plan(method)
        found[plan.name] = plan.method if plan.is_own else plan.name
    return found


def _build(place: str, text: str) -> Method:
    """`place` is a file or a module, and `text` a class, with or without literal arguments."""
    try:
        call = ast.parse(text if "(" in text else f"{text}()", mode="eval").body
        assert isinstance(call, ast.Call)
        args = [ast.literal_eval(value) for value in call.args]
        kwargs = {str(given.arg): ast.literal_eval(given.value) for given in call.keywords}
    except (AssertionError, SyntaxError, ValueError) as error:
        raise ValueError(f"The arguments in {text!r} must be plain values, {EXAMPLE}.") from error
    name = text.partition("(")[0]
    if place.endswith(".py"):
        kind = runpy.run_path(str(Path(place).expanduser())).get(name)
    else:
        kind = getattr(pkgutil.resolve_name(place), name, None)
    if not (isinstance(kind, type) and issubclass(kind, Method)):
        raise ValueError(f"{place} has no subclass of svlib.Method named {name}.")
    return kind(*args, **kwargs)
