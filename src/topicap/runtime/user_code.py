"""Importing a user's class, which a config or a model folder names as `module:Class`."""

import ast
import inspect
import logging
import os
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module, invalidate_caches
from importlib.metadata import entry_points
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import NamedTuple

from topicap.io.digests import digest
from topicap.io.errors import InputError, some_of

log = logging.getLogger(__name__)
ENTRY_POINTS = "topicap.models"  # the group in which an installed package registers its classes
_imported: dict[str, tuple[Path, bytes]] = {}  # the file and source of each user's module in this process


class Code(NamedTuple):
    """Where users' classes may be imported from, besides the packages that register them."""

    folder: Path | None = None
    is_workflow: bool = False  # its config is the user's own, so it may name any installed package

    def check_unchanged(self, name: str, now: str, then: str | None) -> None:
        """Compare the digest of a class's source with the one that a run or a model was made with."""
        if now != then and self.is_workflow:
            raise InputError(f"The source of {name} has changed since the workflow started. Run it again.")
        if now != then:
            log.warning(f"The source of {name} has changed since this model was trained with it.")


REGISTERED = Code()  # for a model folder, which may be a stranger's
PROJECT = Code(Path(), is_workflow=True)


class UserClass(NamedTuple):
    cls: type
    digest: str  # of the source of its module, and of the user's other modules that this imports


def is_class_name(name: str) -> bool:
    return bool(re.fullmatch(r"(?!\d)\w+(\.(?!\d)\w+)*:(?!\d)\w+", name))


def import_class(name: str, base: type, code: Code) -> UserClass:
    module_name, _, class_name = name.partition(":")
    root, prefix = _find(name, code)
    with user_errors():
        sources = _sources(module_name, root, prefix)
        _forget_changed(sources)
        with _first_on_path(root):
            module = import_module(module_name)
    file = _shown(sources[module_name][0])
    if not isinstance(cls := getattr(module, class_name, None), type):
        own = [key for key, value in vars(module).items() if getattr(value, "__module__", "") == module_name]
        raise InputError(f"{file} has no class {class_name}. It defines {some_of(own) or 'no classes'}.")
    if not issubclass(cls, base):
        raise InputError(f"{_place(cls, file)}: {class_name} should subclass topicap.models.{base.__name__}.")
    if missing := sorted(getattr(cls, "__abstractmethods__", ())):
        raise InputError(f"{_place(cls, file)}: {class_name} should define {' and '.join(missing)}.")
    lines = {key: source.decode("latin-1").splitlines() for key, (_, source) in sources.items()}
    return UserClass(cls, digest(lines))


def _find(name: str, code: Code) -> tuple[Path, str]:
    """The folder that holds the module, and the prefix of the modules there that are the user's."""
    module = name.partition(":")[0]
    top = module.partition(".")[0]
    if code.folder and _file_of(module, code.folder):
        return code.folder.resolve(), ""
    if code.is_workflow or any(point.value == name for point in entry_points(group=ENTRY_POINTS)):
        spec = find_spec(top)
        for place in (spec.submodule_search_locations or [spec.origin or ""]) if spec else []:
            if _file_of(module, Path(place).parent):
                return Path(place).parent, f"{top}."
    file = f"{module.replace('.', '/')}.py"
    if code.folder is None:
        raise InputError(
            f"This model was built with the class {name}, and a model folder alone never imports code. "
            f"If you trust {file}, give the folder that holds it with --code FOLDER (in Python, code=)."
        )
    raise InputError(
        f"The class {name} cannot be found: there is no {file} in {code.folder.resolve()}"
        + (", nor in an installed package." if code.is_workflow else ".")
    )


def _file_of(module: str, root: Path) -> Path | None:
    path = root.joinpath(*module.split("."))
    return next(filter(Path.is_file, (path / "__init__.py", path.with_name(f"{path.name}.py"))), None)


def _sources(module: str, root: Path, prefix: str) -> dict[str, tuple[Path, bytes]]:
    """The module, and every module of the user's that its import statements lead to."""
    found, waiting = {}, [module]
    while waiting:
        name = waiting.pop()
        if not name or name in found or not f"{name}.".startswith(prefix):
            continue
        waiting.append(parent := name.rpartition(".")[0])
        if not (file := _file_of(name, root)):
            continue
        found[name] = file, file.read_bytes()
        package = name if file.name == "__init__.py" else parent
        for node in ast.walk(ast.parse(found[name][1], file)):
            if isinstance(node, ast.Import):
                waiting += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.level <= package.count(".") + bool(package):
                source = resolve_name("." * node.level + (node.module or ""), package)
                waiting += [f"{source}.{alias.name}" for alias in node.names]
    return found


def _forget_changed(sources: dict[str, tuple[Path, bytes]]) -> None:
    """Python imports a name once. Here it may since have been edited, or mean another folder's file."""
    changed = any(_imported.get(name, source) != source for name, source in sources.items())
    for name, (file, _) in sources.items():
        if changed and name in _imported:
            sys.modules.pop(name, None)
        loaded = getattr(sys.modules.get(name), "__file__", None) or ""
        if name in sys.modules and Path(loaded).resolve() != file.resolve():
            raise InputError(f"{_shown(file)} has the name of another Python module. Rename it.")
    _imported.update(sources)


@contextmanager
def _first_on_path(root: Path) -> Iterator[None]:
    """Afterwards it stays last on the path, for imports inside the user's functions."""
    path, writes_none = sys.path[:], sys.dont_write_bytecode
    sys.path.insert(0, str(root))
    sys.dont_write_bytecode = True  # cached bytecode can outlive an edit made within the same second
    invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(str(root))
        sys.path += [] if str(root) in path else [str(root)]
        sys.dont_write_bytecode = writes_none


def _shown(file: str | Path) -> str:
    return os.path.relpath(file) if Path(file).is_relative_to(Path.cwd()) else str(file)


def _place(cls: type, fallback: str) -> str:
    try:
        return f"{_shown(inspect.getfile(cls))}, line {inspect.getsourcelines(cls)[1]}"
    except (OSError, TypeError):
        return fallback


def user_files() -> list[str]:
    """The files of the users' modules that this process has imported."""
    return [_shown(file) for file, _ in _imported.values()]


@contextmanager
def user_errors() -> Iterator[None]:
    """Turn an exception that passed through a user's file into a message with that file and line."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if isinstance(error, SyntaxError) and error.filename:
            raise InputError(f"{_shown(error.filename)}, line {error.lineno}: {error.msg}") from error
        files = user_files()
        frames = [f for f in traceback.extract_tb(error.__traceback__) if _shown(f.filename) in files]
        if not frames:
            raise
        place = f"{_shown(frames[-1].filename)}, line {frames[-1].lineno}, in {frames[-1].name}"
        raise InputError(f"{place}: {type(error).__name__}: {error}\n    {frames[-1].line}") from error
