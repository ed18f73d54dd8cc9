"""A digest of a user's own code, which changes with any edit that could change a run.

It reads live objects: a notebook has no file, and a file may be newer than what was imported.
"""

import dis
import hashlib
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType

import torch

_PLAIN = (type(None), bool, int, float, complex, str, bytes)
# What Python notes on a class or module, which differs with the file and the process.
_NOTES = """__module__ __qualname__ __name__ __doc__ __dict__ __weakref__ __slotnames__ _abc_impl
__firstlineno__ __static_attributes__ __annotations__ __dataclass_fields__ __dataclass_params__
__annotate_func__ __annotations_cache__
__builtins__ __spec__ __loader__ __file__ __cached__ __path__ __warningregistry__"""


def digest(value: object, packages: Iterable[str] = ()) -> str:
    """Of `value` and all that it uses. Libraries count by name, except those in `packages`."""
    return _Digester(set(packages)).digest(value)[:16]


class _Digester:
    def __init__(self, packages: set[str]) -> None:
        self.packages = packages
        self.met: dict[int, tuple[object, str]] = {}  # holding each object keeps its id unique

    def digest(self, value: object) -> str:
        if type(value) in _PLAIN:
            return hashlib.sha256(
                value if type(value) is bytes else ascii(value).encode()
            ).hexdigest()
        if id(value) not in self.met:
            self.met[id(value)] = value, "a cycle"
            words = [type(value).__name__, *map(self.digest, self.parts(value))]
            self.met[id(value)] = value, self.digest(" ".join(words))
        return self.met[id(value)][1]

    def parts(self, value: object) -> Iterable[object]:
        match value:
            case _ if type(value) in (list, tuple, dict):
                return value.items() if isinstance(value, dict) else value  # type: ignore[return-value]
            case set() | frozenset():
                return sorted(map(self.digest, value))
            case torch.Tensor() if not torch.nn.parameter.is_lazy(value):
                content = value.detach().to_dense().cpu().contiguous().view(-1).view(torch.uint8)
                return str(value.dtype), str(value.shape), content.numpy().tobytes()
            case CodeType():
                return value.co_code, value.co_consts, value.co_names, value.co_exceptiontable
            case FunctionType():
                return self.parts_of_function(value)
            case type() | ModuleType():
                return self.parts_of_namespace(value)
            case property():
                return value.fget, value.fset
            case CellType() | staticmethod() | classmethod():
                return [getattr(value, "__func__", None) or _contents(value)]
        with suppress(Exception):  # an open file or a lock, say, decides nothing
            recipe = value.__reduce_ex__(4)  # what pickle would keep of it
            parts = [list(part) if isinstance(part, Iterator) else part for part in recipe]
            return *parts, getattr(value, "__wrapped__", None)
        return ()

    def parts_of_function(self, function: FunctionType) -> Iterable[object]:
        if not self.is_own(function.__globals__.get("__name__", "")):
            return function.__qualname__, function.__closure__  # a decorator holds the user's own
        used = [_used(op, function) for op in _instructions(function.__code__)]
        defaults = function.__defaults__, function.__kwdefaults__
        return function.__code__, defaults, function.__closure__, function.__dict__, used

    def parts_of_namespace(self, space: type | ModuleType) -> Iterable[object]:
        module = space.__module__ if isinstance(space, type) else space.__name__
        if not self.is_own(module):
            return module.partition(".")[0], space.__name__
        members = {name: item for name, item in vars(space).items() if name not in _NOTES.split()}
        return getattr(space, "__bases__", ()), sorted(members.items())

    def is_own(self, module: str) -> bool:
        package = module.partition(".")[0]
        file = Path(getattr(sys.modules.get(package), "__file__", None) or "")
        installed = {"site-packages", "dist-packages"} & set(file.parts)
        library = installed or package in sys.stdlib_module_names
        return package != "svlib" and (package in self.packages or not library)


def _contents(cell: object) -> object:
    with suppress(ValueError):  # a variable that is not assigned yet
        return getattr(cell, "cell_contents", None)
    return None


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)


def _used(instruction: dis.Instruction, function: FunctionType) -> object:
    """The global variable that an instruction reads, or the module that it imports."""
    if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
        return function.__globals__.get(instruction.argval)
    if instruction.opname == "IMPORT_NAME":
        for name in (instruction.argval, f".{instruction.argval}"):
            with suppress(ImportError, TypeError, ValueError):
                return import_module(name, function.__globals__.get("__package__"))
    return None
