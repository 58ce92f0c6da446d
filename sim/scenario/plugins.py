"""Finding the user's own code by its import path, such as `my_ideas:Bonus`."""

import ast
import copyreg
import dataclasses
import hashlib
import importlib
import re
import sys
import sysconfig
import tempfile
import traceback
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from ...agents.base import Settings

_MOVED = {
    b"fedmarket.sim.networks": b"fedmarket.agents.dynamics.networks",
    b"fedmarket.agents.mechanisms.base": b"fedmarket.agents.mechanisms",
}
_PREFIX = re.compile(r"^_fedmarket_[0-9a-f]{16}_")
_IMPORT_PATH = re.compile(r"[^\W\d][\w.-]+:[\w.<>]+|[^\W\d]:[^\W\d]\w*")
_OBJECT = "python-object"
"""The module name that stands in for an object that has no import path."""


class Name(str):
    """What a scenario calls something. It remembers the thing, which may have no import path."""

    target: Any

    @classmethod
    def of(cls, target: Any, text: str) -> "Name":
        """`text` as the name of `target`."""
        name = cls(text)
        name.target = target
        return name

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


def is_import_path(text: object) -> bool:
    """Whether this reads as `module:name`."""
    return isinstance(text, str) and bool(_IMPORT_PATH.fullmatch(text))


def is_placeholder(text: object) -> bool:
    """Whether this names an object, a lambda or a local class, none of which can be imported."""
    return is_import_path(text) and (str(text).startswith(f"{_OBJECT}:") or "<" in str(text))


def is_in_script(text: object) -> bool:
    """Whether this names something that the running script or notebook defined."""
    return is_import_path(text) and str(text).startswith("__main__:")


def import_path(thing: Any) -> Name:
    """How a scenario names a class or function. Other objects get a placeholder."""
    if not hasattr(thing, "__qualname__"):
        return Name.of(thing, f"{_OBJECT}:{type(thing).__name__}")
    module = _PREFIX.sub("", thing.__module__).replace("__mp_main__", "__main__")
    return Name.of(thing, f"{module}:{thing.__qualname__}")


def find(path: str, folder: Path) -> Any:
    """The object at `module:name`: from the folder, its `inputs`, or else Python's own path."""
    name, attribute = path.split(":")
    name = name.removesuffix(".py")
    if is_placeholder(path):
        raise ValueError(
            f"{attribute} was an object in a Python session; pass it again from Python"
        )
    files = [place / f"{name}.py" for place in (folder, folder / "inputs")]
    file = next((file for file in files if file.is_file()), None)
    try:
        module = _load(file) if file else importlib.import_module(name)
    except Exception as error:
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        if not file and f"{name}.".startswith(f"{missing}."):
            raise ValueError(f"there is no {files[0]}, and no installed module {name}") from error
        lines = [
            at.lineno
            for at in traceback.extract_tb(error.__traceback__)
            if at.filename == str(file)
        ]
        where = f" at line {lines[-1]}" if lines else ""
        raise ValueError(f"importing {file or name} failed{where}: {error!r}") from error
    try:
        return reduce(getattr, attribute.split("."), module)
    except AttributeError:
        raise ValueError(f"{file or name} has nothing called {attribute}") from None


def source_files(thing: Any) -> dict[str, bytes]:
    """The user's loose files that define a class or function, by name. Packages are not copied."""
    module = sys.modules.get(thing.__module__)
    file = getattr(module, "__file__", None)
    if not file or not file.endswith(".py") or getattr(module, "__package__", None):
        return {}
    installed = any(Path(file).is_relative_to(sysconfig.get_path(k)) for k in ("purelib", "stdlib"))
    if installed or thing.__module__ in ("__main__", "__mp_main__"):
        return {}
    return getattr(module, "__sources__", None) or _with_neighbours(Path(file))


def _with_neighbours(file: Path) -> dict[str, bytes]:
    """A file, and the files beside it that it imports, directly or not."""
    found: dict[str, bytes] = {}
    waiting = [file]
    while waiting:
        path = waiting.pop()
        if path.name in found or not path.is_file():
            continue
        found[path.name] = path.read_bytes()
        for node in ast.walk(ast.parse(found[path.name], path)):
            if isinstance(node, ast.Import):
                waiting += [file.with_name(f"{each.name}.py") for each in node.names]
            elif isinstance(node, ast.ImportFrom):
                waiting.append(file.with_name(f"{node.module}.py"))
    return found


def _migrated(file: Path, source: bytes) -> bytes:
    """A folder's copy of a plug-in cannot be edited, so it is read with today's import paths."""
    for old, new in _MOVED.items() if file.parent.name == "inputs" else ():
        source = source.replace(old, new)
    return source


def _load(file: Path) -> ModuleType:
    """Run a file under a name made from its text, so that namesakes and edits never mix."""
    sources = _with_neighbours(file)
    digest = hashlib.blake2b(repr(sources).encode(), digest_size=8).hexdigest()
    name = f"_fedmarket_{digest}_{file.stem}"
    if name in sys.modules:
        return sys.modules[name]
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(__file__=str(file), __sources__=sources)
    new_neighbours = {Path(each).stem for each in sources} - set(sys.modules)
    sys.path.insert(0, str(file.parent))
    was_quiet, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        exec(compile(_migrated(file, sources[file.name]), str(file), "exec"), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    finally:
        sys.dont_write_bytecode = was_quiet
        sys.path.remove(str(file.parent))
        for neighbour in new_neighbours:
            sys.modules.pop(neighbour, None)
    for kind in vars(module).values():
        if isinstance(kind, type) and kind.__module__ == name and _holds_settings(kind):
            copyreg.pickle(kind, _with_its_files)
    return module


def _holds_settings(kind: type) -> bool:
    return issubclass(kind, Settings) or dataclasses.is_dataclass(kind)


def _with_its_files(member: Any) -> Any:
    """How to pickle a plug-in, whose module no other process could import by its name."""
    module = vars(sys.modules[type(member).__module__])
    where = module["__sources__"], Path(module["__file__"]).name, type(member).__qualname__
    return _blank, where, member.__getstate__()


def _blank(sources: dict[str, bytes], file: str, name: str) -> Any:
    """An object of a plug-in's class, for pickle to fill in."""
    with tempfile.TemporaryDirectory() as folder:
        for each, content in sources.items():
            Path(folder, each).write_bytes(content)
        return object.__new__(getattr(_load(Path(folder, file)), name))
