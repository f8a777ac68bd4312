"""A hash of the code that a stage can reach, so that Snakemake reruns it when that code changes."""

import ast
import hashlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path

_ROOT = Path(__file__).parents[2]
_IGNORED = "texpipe.version"

Reference = tuple[str, str]  # A module and a top-level name in it, or "*" for all of them.


def _source(module: str) -> Path | None:
    path = _ROOT.joinpath(*module.split("."))
    return next((file for file in (path.with_suffix(".py"), path / "__init__.py") if file.is_file()), None)


def _imports(node: ast.AST) -> Iterator[tuple[str, Reference]]:
    if isinstance(node, ast.ImportFrom) and node.module and node.module.split(".")[0] == "texpipe":
        for alias in node.names:
            submodule = f"{node.module}.{alias.name}"
            yield (
                alias.asname or alias.name,
                (submodule, "*") if _source(submodule) else (node.module, alias.name),
            )


def _bound_names(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return [statement.name]
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return [alias.asname or alias.name.split(".")[0] for alias in statement.names]
    stored = (node for node in ast.walk(statement) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    return [node.id for node in stored] or [""]  # What binds no name runs for its effect, and always counts.


@cache
def _definitions(module: str) -> dict[str, list[ast.stmt]]:
    source = _source(module)
    tree = ast.parse(source.read_bytes() if source and module != _IGNORED else b"")
    definitions: dict[str, list[ast.stmt]] = {}
    for statement in tree.body[ast.get_docstring(tree) is not None :]:
        for name in _bound_names(statement):
            definitions.setdefault(name, []).append(statement)
    return definitions


@cache
def _describe(reference: Reference) -> tuple[str, frozenset[Reference]]:
    """A definition's text, without comments, docstrings or layout, and what it refers to."""
    module, name = reference
    definitions = _definitions(module)
    if name == "*":
        return "", frozenset((module, other) for other in definitions)
    text, references = "", {(module, "")}
    for statement in definitions.get(name, ()):
        if isinstance(statement, ast.Import | ast.ImportFrom):
            references |= {target for bound, target in _imports(statement) if bound == name}
            text += getattr(statement, "module", "")
            continue
        for node in ast.walk(statement):
            if isinstance(node, ast.Name) and node.id in definitions:
                references.add((module, node.id))
            elif isinstance(node, ast.ImportFrom):
                references.update(target for _, target in _imports(node))
            elif isinstance(node, ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node) is not None:
                del node.body[0]
        text += ast.unparse(statement)
    return text, frozenset(references)


@cache
def code_hash(*locations: str) -> str:
    """Hash the definitions "module:name", and all top-level definitions of texpipe that they use."""
    pending = [(location.partition(":")[0], location.partition(":")[2]) for location in locations]
    texts: dict[Reference, str] = {}
    while pending:
        if (reference := pending.pop()) not in texts:
            texts[reference], references = _describe(reference)
            pending += references
    return hashlib.sha256(repr(sorted(item for item in texts.items() if item[1])).encode()).hexdigest()[:16]
