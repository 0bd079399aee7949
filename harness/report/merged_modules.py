"""Rewrite several modules so that they can follow each other in one file. Only names that clash are changed.

A name that a module looks up by a string, as in `globals()["x"]`, is not followed.

The names are found with `ast` and `symtable`, and edited in place, so comments and layout stay. LibCST cannot do this
job: it fails on a long run of adjacent string literals, which is how kernels embed assembly and code objects.
"""

import ast
import re
import symtable
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
# These nodes bind a name that has no node, and so no position, of its own.
_Binder = _Definition | ast.ExceptHandler | ast.MatchAs | ast.MatchStar
_Positioned = ast.stmt | ast.expr | ast.alias | ast.ExceptHandler | ast.pattern


@dataclass(frozen=True)
class Rewritten:
    text: str
    renamed: dict[str, str]  # the new name of each global name that was changed
    futures: set[str]  # the module's `__future__` imports, which were taken out because they must open the file


def side_by_side(texts: Sequence[str], reserved: Collection[str]) -> list[Rewritten]:
    """Rewrite each module. A global name that is reserved, or clashes with another module, gets its module's number."""
    modules = [_Module(text) for text in texts]
    taken = set(re.findall(r"\w+", " ".join(texts)))
    rewritten = []
    for number, module in enumerate(modules, 1):
        others = [other for other in modules if other is not module]
        renamed = {}
        for name in sorted(module.renamable):
            if name in reserved or any(module.clashes(name, other) for other in others):
                new_name = f"{name}_{number}"
                while new_name in taken:
                    new_name += "_"
                taken.add(new_name)
                renamed[name] = new_name
        rewritten.append(_Renamer(module.text).rewrite(module.tree, renamed))
    return rewritten


class _Module:
    """The global names of one module."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.tree = ast.parse(text)
        symbols = list(_global_symbols(symtable.symtable(text, "variant", "exec")))
        assigned = {symbol.get_name() for symbol in symbols if symbol.is_assigned()}
        imported = {symbol.get_name() for symbol in symbols if symbol.is_imported()}
        self.used = {symbol.get_name() for symbol in symbols}
        self.renamable = (assigned | imported) - _packages_of_dotted_imports(self.tree)
        # What each name was imported from, if that is the only thing that the name can stand for.
        self.origins = {
            name: origins
            for name, origins in _import_origins(self.tree).items()
            if len(origins) == 1 and name not in assigned
        }

    def clashes(self, name: str, other: "_Module") -> bool:
        """Return whether one of this module's names may stand for something else in the other module."""
        if name in self.origins and self.origins[name] == other.origins.get(name):
            return False
        imports_everything = "*" in other.origins
        return name in other.used or imports_everything


def _global_symbols(table: symtable.SymbolTable, outermost: bool = True) -> Iterator[symtable.Symbol]:
    """Yield the symbols of the module's own scope, and the global symbols of every scope inside it."""
    for symbol in table.get_symbols():
        if outermost or symbol.is_global():
            yield symbol
    for child in table.get_children():
        yield from _global_symbols(child, outermost=False)


def _imports(tree: ast.Module) -> Iterator[tuple[str | None, ast.alias]]:
    """Yield everything that is imported anywhere in a module, each after the module that it is imported from."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            source = node.module if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                yield source, alias


def _packages_of_dotted_imports(tree: ast.Module) -> set[str]:
    """Return each `a` that an `import a.b` binds. That statement has no form that binds `a` under another name."""
    return {alias.name.partition(".")[0] for _, alias in _imports(tree) if "." in alias.name and not alias.asname}


def _import_origins(tree: ast.Module) -> dict[str, set[str]]:
    """Return, for each name that an import binds, the full names of the objects that it is bound to."""
    origins = defaultdict(set)
    for source, alias in _imports(tree):
        target = alias.name if alias.asname else alias.name.partition(".")[0]
        origins[alias.asname or target].add(f"{source}.{target}".lstrip("."))
    return origins


class _Scope(NamedTuple):
    """The renamings that apply at one place. The three differ only directly inside a class."""

    reads: dict[str, str]  # for a name that is read here
    bindings: dict[str, str]  # for a name that is bound here
    nested: dict[str, str]  # for the body of a function or a class that is defined here

    @classmethod
    def outside_class(cls, renamed: dict[str, str]) -> "_Scope":
        return cls(reads=renamed, bindings=renamed, nested=renamed)


class _Edit(NamedTuple):
    start: int  # an offset in the UTF-8 source
    end: int
    text: str


class _Renamer:
    """Renames global names in one module's text.

    Local variables of the same name are renamed too, which changes nothing. Parameters and class members keep their
    names, because callers use those.
    """

    def __init__(self, text: str) -> None:
        self._source = text.encode()  # The columns of `ast` count bytes.
        line_lengths = [len(line) + 1 for line in self._source.split(b"\n")]
        self._line_starts = [0, *accumulate(line_lengths)]
        self._edits: list[_Edit] = []

    def rewrite(self, tree: ast.Module, renamed: dict[str, str]) -> Rewritten:
        futures: set[str] = set()
        for statement in tree.body:
            if isinstance(statement, ast.ImportFrom) and statement.module == "__future__":
                futures.update(alias.name for alias in statement.names)
                self._replace(statement, "pass")
            else:
                self._visit(statement, _Scope.outside_class(renamed))

        source = self._source
        for edit in sorted(self._edits, reverse=True):
            source = source[: edit.start] + edit.text.encode() + source[edit.end :]
        return Rewritten(source.decode(), renamed, futures)

    def _visit(self, node: ast.AST, scope: _Scope) -> None:
        self._rename(node, scope)
        if isinstance(node, _Function):
            self._visit_function(node, scope)
        elif isinstance(node, ast.ClassDef):
            self._visit_class(node, scope)
        elif isinstance(node, ast.JoinedStr):
            self._visit_f_string(node, scope)
        else:
            if isinstance(node, _Comprehension):  # Its variables are its own, even inside a class.
                scope = _Scope.outside_class(scope.reads)
            for child in ast.iter_child_nodes(node):
                self._visit(child, scope)

    def _visit_function(self, function: _Function, scope: _Scope) -> None:
        body: Sequence[ast.AST] = [function.body] if isinstance(function, ast.Lambda) else function.body
        self._visit_header(function, body, scope)
        parameters = {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)}
        inner = _Scope.outside_class(_without(scope.nested, parameters))
        for node in body:
            self._visit(node, inner)

    def _visit_class(self, definition: ast.ClassDef, scope: _Scope) -> None:
        """A member hides a global name from the class's later statements, but not from its methods."""
        self._visit_header(definition, definition.body, scope)
        members: set[str] = set()
        for statement in definition.body:
            self._visit(statement, _Scope(reads=_without(scope.nested, members), bindings={}, nested=scope.nested))
            members |= _names_bound_by(statement)

    def _visit_header(self, definition: ast.AST, body: Sequence[ast.AST], scope: _Scope) -> None:
        """Visit the decorators, defaults, annotations and bases, which belong to the scope around a definition."""
        for child in ast.iter_child_nodes(definition):
            if child not in body:
                self._visit(child, scope)

    def _visit_f_string(self, string: ast.JoinedStr, scope: _Scope) -> None:
        """Replace a changed f-string as a whole, because its parts have no reliable positions before Python 3.12."""
        edits_before = len(self._edits)
        for part in string.values:
            self._visit(part, scope)
        if len(self._edits) > edits_before:
            del self._edits[edits_before:]
            self._replace(string, ast.unparse(string))

    def _rename(self, node: ast.AST, scope: _Scope) -> None:
        """Rename the name that this node itself holds. The tree changes too, since f-strings are written from it."""
        if isinstance(node, ast.Name):
            renamed = scope.reads if isinstance(node.ctx, ast.Load) else scope.bindings
            if node.id in renamed:
                node.id = renamed[node.id]
                self._replace(node, node.id)
        elif isinstance(node, ast.alias):
            name = node.asname or node.name
            if name in scope.bindings:
                self._replace(node, f"{node.name} as {scope.bindings[name]}")
        elif isinstance(node, ast.Global | ast.Nonlocal):
            if any(name in scope.reads for name in node.names):
                node.names = [scope.reads.get(name, name) for name in node.names]
                self._replace(node, ast.unparse(node))
        elif isinstance(node, _Binder) and node.name in scope.bindings:
            self._rename_in_text(node, node.name, scope.bindings[node.name])

    def _rename_in_text(self, node: _Binder, old: str, new: str) -> None:
        """Rename the name that a node binds, by searching for it from the start of the node."""
        before_name = rb"as\s+" if isinstance(node, ast.ExceptHandler) else b""
        pattern = re.compile(rb"\b%s(%s)(?!\w)" % (before_name, old.encode()))
        match = pattern.search(self._source, self._offset(node.lineno, node.col_offset))
        if match:
            self._edits.append(_Edit(match.start(1), match.end(1), new))

    def _replace(self, node: _Positioned, text: str) -> None:
        assert node.end_lineno is not None and node.end_col_offset is not None  # The parser always sets these.
        start = self._offset(node.lineno, node.col_offset)
        end = self._offset(node.end_lineno, node.end_col_offset)
        self._edits.append(_Edit(start, end, text))

    def _offset(self, line: int, column: int) -> int:
        return self._line_starts[line - 1] + column


def _without(renamed: dict[str, str], hidden: set[str]) -> dict[str, str]:
    return {old: new for old, new in renamed.items() if old not in hidden}


def _names_bound_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, _Definition):
        return {statement.name}
    return {node.id for node in ast.walk(statement) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
