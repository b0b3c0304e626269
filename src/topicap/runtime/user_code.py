"""Importing a user's class, which a config or a model folder names as `module:Class`."""

import inspect
import logging
import os
import re
import sys
import traceback
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module, invalidate_caches
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from topicap.io.digests import digest
from topicap.io.errors import InputError, some_of
from topicap.runtime.user_sources import Source, Sources, find_sources, import_roots, module_file

log = logging.getLogger(__name__)
ENTRY_POINTS = "topicap.models"  # the group in which an installed package registers its classes
_imported: Sources = {}  # the file and source of each user's module in this process
_dependencies: dict[tuple[Path, str], Sources] = {}  # for each class's folder and module, what it imports


class Code(NamedTuple):
    """Where users' classes may be imported from, besides the packages that register them."""

    folder: Path | None = None
    is_workflow: bool = False  # its config is the user's own, so it may name any installed package
    allows_edits: bool = False  # the model was trained outside this workflow, so its source may differ

    def check_unchanged(self, name: str, now: str, then: str | None) -> None:
        """Compare the digest of a class's source with the one that a run or a model was made with."""
        if now != then and self.is_workflow and not self.allows_edits:
            raise InputError(f"The source of {name} has changed since the workflow started. Run it again.")
        if now != then:
            log.warning(f"The source of {name} has changed since this model was trained with it.")


REGISTERED = Code()  # for a model folder, which may be a stranger's
PROJECT = Code(Path(), is_workflow=True)
STARTING_MODEL = PROJECT._replace(allows_edits=True)  # for the model folder that `start_from` names


class UserClass(NamedTuple):
    cls: type
    digest: str  # of the source of its module, and of the user's other modules that this imports


def is_class_name(name: str) -> bool:
    return bool(re.fullmatch(r"(?!\d)\w+(\.(?!\d)\w+)*:(?!\d)\w+", name))


def import_class(name: str, base: type, code: Code) -> UserClass:
    module_name, _, class_name = name.partition(":")
    root, prefix = _find(name, code)
    with user_errors():
        module, sources = _import(module_name, root, prefix)
    file = _shown(sources[module_name].file)
    if not isinstance(cls := getattr(module, class_name, None), type):
        own = [key for key, value in vars(module).items() if getattr(value, "__module__", "") == module_name]
        raise InputError(f"{file} has no class {class_name}. It defines {some_of(own) or 'no classes'}.")
    if not issubclass(cls, base):
        package = {"LossTerm": "training", "Metric": "metrics"}.get(base.__name__, "models")
        raise InputError(
            f"{_place(cls, file)}: {class_name} should subclass topicap.{package}.{base.__name__}."
        )
    if missing := sorted(getattr(cls, "__abstractmethods__", ())):
        raise InputError(f"{_place(cls, file)}: {class_name} should define {' and '.join(missing)}.")
    lines = {key: source.decode("latin-1").splitlines() for key, (_, source) in sources.items()}
    return UserClass(cls, digest(lines))


def _find(name: str, code: Code) -> tuple[Path, str]:
    """Return the folder that holds the module, and the prefix of the user's modules there."""
    module = name.partition(":")[0]
    top = module.partition(".")[0]
    if code.folder and module_file(module, code.folder):
        return code.folder.resolve(), ""
    if code.is_workflow or any(point.value == name for point in entry_points(group=ENTRY_POINTS)):
        for root in import_roots(top):
            if module_file(module, root):
                return root, f"{top}."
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


def _import(name: str, root: Path, prefix: str) -> tuple[ModuleType, Sources]:
    """Import a module, again if it has been edited, and return it with the sources that it depends on."""
    earlier = _dependencies.get((root, name), {})
    if earlier and name in sys.modules and all(_is_current(*entry) for entry in earlier.items()):
        return sys.modules[name], earlier
    _forget(earlier)
    with _first_on_path(root):
        _forget_changed(find_sources(name, root, prefix, [root]))
        path_before = Counter(sys.path)
        module = import_module(name)
        # Only now is it known which folders the module has put on `sys.path`, and so which files it means.
        added = Counter(sys.path) - path_before
        folders = [Path(entry).resolve() for entry in sys.path if entry in added or entry == str(root)]
        sources = find_sources(name, root, prefix, folders)
        if _forget_changed(sources):
            module = import_module(name)
    _dependencies[root, name] = sources
    return module, sources


def _is_current(name: str, source: Source) -> bool:
    """Return whether this process has the module from this source, and its file is still the same."""
    if _imported.get(name) != source or _is_loaded_from_elsewhere(name, source.file):
        return False
    return source.file.is_file() and source.file.read_bytes() == source.text


def _is_loaded_from_elsewhere(name: str, file: Path) -> bool:
    loaded = getattr(sys.modules.get(name), "__file__", None) or ""
    return name in sys.modules and Path(loaded).resolve() != file.resolve()


def _forget(sources: Sources) -> None:
    """Make Python import these modules of the user's again."""
    for name in sources.keys() & _imported.keys():
        sys.modules.pop(name, None)


def _forget_changed(sources: Sources) -> bool:
    """Forget the modules if one has been edited or now means another file, and return whether it did."""
    changed = any(name in _imported and not _is_current(name, source) for name, source in sources.items())
    if changed:
        _forget(sources)
    for name, source in sources.items():
        if _is_loaded_from_elsewhere(name, source.file):
            raise InputError(f"{_shown(source.file)} has the name of another Python module. Rename it.")
    _imported.update(sources)
    return changed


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
