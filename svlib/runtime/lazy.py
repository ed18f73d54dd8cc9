"""A package's public names are listed once, as imports for editors, and loaded when first used."""

import ast
import inspect
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec


def import_on_first_use(
    package: str,
) -> tuple[Callable[[str], object], Callable[[], list[str]], list[str]]:
    """`__getattr__`, `__dir__` and `__all__`, for the package's `from ... import x as x` lines."""
    tree = ast.parse(inspect.getsource(sys.modules[package]))
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    homes = {name.name: str(node.module) for node in imports for name in node.names if name.asname}

    def load(name: str) -> object:
        if name in homes:
            return getattr(__import__(homes[name], fromlist=[name]), name)
        if name.isidentifier() and find_spec(f"{package}.{name}"):
            return import_module(f"{package}.{name}")
        raise AttributeError(f"{package} has no name {name!r}. It has: {', '.join(sorted(homes))}.")

    return load, lambda: list(homes), list(homes)
