"""Importing a user's class, which a config or a model folder names as `module:Class`.

The class's source is part of a run's hash, and so is the source of the user's other modules that it imports.
A module is the user's unless it belongs to Python, to topicap, or to a package that pip or conda copied into
place. Imports are found by parsing the source, so that imports inside functions count too, and every process
finds the same files.
"""

import ast
import inspect
import logging
import os
import re
import sys
import traceback
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module, invalidate_caches
from importlib.metadata import distributions, entry_points
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from topicap.io.digests import digest
from topicap.io.errors import InputError, some_of

log = logging.getLogger(__name__)
ENTRY_POINTS = "topicap.models"  # the group in which an installed package registers its classes
IMPORT_FUNCTIONS = ("import_module", "__import__")
PATH_FUNCTIONS = ("path.insert", "path.append", "path.extend", "addsitedir")


class Source(NamedTuple):
    file: Path
    text: bytes


Sources = dict[str, Source]  # by the module's name
_imported: Sources = {}  # the file and source of each user's module in this process
_dependencies: dict[tuple[Path, str], Sources] = {}  # for each class's folder and module, what it imports


class Code(NamedTuple):
    """Where users' classes may be imported from, besides the packages that register them."""

    folder: Path | None = None
    is_workflow: bool = False  # the user's own config names the class, so any installed package is trusted
    allows_edits: bool = False  # the model was trained outside this workflow, so its source may differ

    def check_unchanged(self, name: str, now: str, then: str | None) -> None:
        """Raise in a workflow, and warn elsewhere, if the digest of a class's source has changed."""
        if now != then and self.is_workflow and not self.allows_edits:
            raise InputError(f"The source of {name} has changed since the workflow started. Run it again.")
        if now != then:
            log.warning(f"The source of {name} has changed since this model was trained with it.")


REGISTERED = Code()  # for a model folder, which may come from someone else: only registered classes
PROJECT = Code(Path(), is_workflow=True)  # for the workflow: the current folder and installed packages
STARTING_MODEL = PROJECT._replace(allows_edits=True)  # for the model folder that `start_from` names


class UserClass(NamedTuple):
    cls: type
    digest: str  # of the source of its module, and of the user's other modules that this imports


def is_class_name(name: str) -> bool:
    return bool(re.fullmatch(r"(?!\d)\w+(\.(?!\d)\w+)*:(?!\d)\w+", name))


def import_class(name: str, base: type, code: Code) -> UserClass:
    """Import `module:Class`, check that it implements `base`, and return it with its source's digest."""
    module_name, _, class_name = name.partition(":")
    root, prefix = _find(name, code)
    with user_errors():
        module, sources = _import(module_name, root, prefix)
    file = _shown(sources[module_name].file)
    cls = getattr(module, class_name, None)
    if not isinstance(cls, type):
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
    """Remove these modules from `sys.modules`, so that Python imports them again."""
    for name in sources.keys() & _imported.keys():
        sys.modules.pop(name, None)


def _forget_changed(sources: Sources) -> bool:
    """Unload the modules if one was edited or now resolves to another file. Return whether one was."""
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
    """Put `root` first on `sys.path` within the block.

    When the block ends, `root` stays at the end of `sys.path`, for imports inside the user's functions.
    """
    path, dont_write_bytecode = sys.path[:], sys.dont_write_bytecode
    sys.path.insert(0, str(root))
    sys.dont_write_bytecode = True  # cached bytecode can outlive an edit made within the same second
    invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(str(root))
        if str(root) not in path:
            sys.path.append(str(root))
        sys.dont_write_bytecode = dont_write_bytecode


def _shown(file: str | Path) -> str:
    """Return a path as messages show it: relative if it is inside the current folder."""
    return os.path.relpath(file) if Path(file).is_relative_to(Path.cwd()) else str(file)


def _place(cls: type, fallback: str) -> str:
    """Return the file and line at which a class is defined."""
    try:
        return f"{_shown(inspect.getfile(cls))}, line {inspect.getsourcelines(cls)[1]}"
    except (OSError, TypeError):
        return fallback


def user_files() -> list[str]:
    """Return the files of the user's modules that this process has imported."""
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


def find_sources(module: str, root: Path, prefix: str, folders: Sequence[Path]) -> Sources:
    """Return the source of the module, and of every module of the user's that its imports lead to.

    `root` holds the module, and the modules there whose names start with `prefix` are always the user's.
    `folders` are searched first, in order: they are `root` and those that the module has put on `sys.path`.
    """
    named_folders: list[Path] = []

    def locate(name: str) -> Path | None:
        top = name.partition(".")[0]
        is_own = f"{name}.".startswith(prefix) and module_file(name, root) is not None
        roots = import_roots(top)
        if not is_own and (
            top == "topicap"
            or top in sys.stdlib_module_names
            or any(_is_installed(top, folder) for folder in roots)
        ):
            return None
        files = (module_file(name, folder) for folder in (*folders, *roots, *named_folders))
        return next(filter(None, files), None)

    found: Sources = {}
    waiting, tried = [module], {""}
    while waiting:
        name = waiting.pop()
        if name in tried:
            continue
        tried.add(name)
        parent = name.rpartition(".")[0]
        waiting.append(parent)
        file = module_file(name, root) if name == module else locate(name)
        if file is None:
            continue
        found[name] = Source(file, file.read_bytes())
        tree = ast.parse(found[name].text, file)
        named_folders += _folders_added_to_path(tree, file)
        waiting += _imported_names(tree, package=name if file.name == "__init__.py" else parent)
    return found


def module_file(module: str, root: Path) -> Path | None:
    """Return the module's source file below `root`, or None if there is none."""
    path = root.joinpath(*module.split("."))
    return next(filter(Path.is_file, (path / "__init__.py", path.with_name(f"{path.name}.py"))), None)


def import_roots(top: str) -> list[Path]:
    """Return the folders from which Python would import a top-level name, without importing it."""
    try:
        spec = find_spec(top)
    except ValueError:  # a module such as `__main__` has no spec
        return []
    if spec is None:
        return []
    places = spec.submodule_search_locations or ([spec.origin] if spec.origin and spec.has_location else [])
    return [Path(place).parent.resolve() for place in places]


def _is_installed(top: str, root: Path) -> bool:
    """Return whether an installer copied the package into `root`. An editable install leaves it in place."""
    if root.name in ("site-packages", "dist-packages"):
        return True
    records = (distribution.read_text("RECORD") or "" for distribution in distributions(path=[str(root)]))
    return any(line.startswith((f"{top}/", f"{top}.py,")) for text in records for line in text.splitlines())


def _imported_names(tree: ast.AST, package: str) -> Iterator[str]:
    """Yield every name that may be a module which this source imports."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= package.count(".") + bool(package):
            source = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{source}.{alias.name}" for alias in node.names)
    for call in _calls(tree, IMPORT_FUNCTIONS):
        for text in _strings_in(call, tree):
            name = package + text if text.startswith(".") else text
            if all(part.isidentifier() for part in name.split(".")):
                yield name


def _folders_added_to_path(tree: ast.AST, file: Path) -> Iterator[Path]:
    """Yield the folders that this source names when it extends `sys.path`, as it may do inside a function.

    The expression is not run. Its strings are joined, and tried from the usual starting points.
    """
    for call in _calls(tree, PATH_FUNCTIONS):
        parts = _strings_in(call, tree)
        for start in (file.parent, file.parent.parent, Path.cwd()):
            folder = start.joinpath(*parts)
            if parts and os.path.isdir(folder):  # noqa: PTH112 (Path.is_dir raises for a name that is too long)
                yield folder.resolve()


def _calls(tree: ast.AST, functions: tuple[str, ...]) -> Iterator[ast.Call]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(functions):
            yield node


def _strings_in(node: ast.AST, tree: ast.AST, seen: frozenset[str] = frozenset()) -> list[str]:
    """Return the string literals of an expression in order, and those that `tree` gives its variables."""
    if isinstance(node, ast.Constant):
        return [node.value] if isinstance(node.value, str) else []
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Name) and node.id not in seen:
        seen |= {node.id}
        children = [
            statement.value
            for statement in ast.walk(tree)
            if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) == node.id
        ]
    return [text for child in children for text in _strings_in(child, tree, seen)]
