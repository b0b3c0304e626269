"""Finding the source files that a user's module depends on, by following its imports.

A module is the user's unless it belongs to Python, to topicap, or to another package that pip or conda copied
into place. The imports are read from the source, and not observed, so that imports inside functions count and
every process finds the same files.
"""

import ast
import os
import sys
from collections.abc import Iterator, Sequence
from importlib.metadata import distributions
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import NamedTuple

IMPORT_FUNCTIONS = ("import_module", "__import__")
PATH_FUNCTIONS = ("path.insert", "path.append", "path.extend", "addsitedir")


class Source(NamedTuple):
    file: Path
    text: bytes


Sources = dict[str, Source]  # by the module's name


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
