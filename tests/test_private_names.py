"""The private names of torch and Triton stand in one module each, so that a new version breaks us in one place."""

import ast
import re

import pytest

from harness.paths import PACKAGE

EXEMPT = {PACKAGE / "torch_private.py", PACKAGE / "portable" / "triton_private.py"}
LIBRARIES = ("torch", "triton")
# Attributes of named tuples and of ctypes, which are documented although they begin with an underscore.
DOCUMENTED = {"_asdict", "_fields", "_make", "_replace", "_FuncPtr", "_name", "_flags_", "_restype_"}

_PRIVATE_PATH = re.compile(r"(torch|triton)(\.\w+)*\._[A-Za-z][\w.]*")


def is_private(name):
    return name.startswith("_") and not name.startswith("__")


class PrivateNames(ast.NodeVisitor):
    """Collects the private names that one module uses, and that may be torch's or Triton's.

    The type of a variable is not known. So a private attribute of one counts, unless the module itself defines it.
    """

    def __init__(self, tree):
        self.found = []
        self._packages = {}  # for each imported name, the top-level package that it comes from
        self._defined = set(DOCUMENTED)
        for node in ast.walk(tree):
            self._note_definition(node)
        self.visit(tree)

    def _note_definition(self, node):
        if isinstance(node, ast.Import):
            for alias in node.names:
                package = alias.name.partition(".")[0]
                self._packages[alias.asname or package] = package
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                self._packages[alias.asname or alias.name] = (node.module or "").partition(".")[0]
        elif isinstance(node, ast.FunctionDef):
            self._defined.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            self._defined.add(node.id)
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and is_own_object(node.value):
            self._defined.add(node.attr)

    def _package_of(self, node):
        """Return the package that an expression such as `torch.cuda` or `vars(torch)` starts from, or None."""
        if isinstance(node, ast.Attribute):
            return self._package_of(node.value)
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "vars" and node.args:
            return self._package_of(node.args[0])
        if isinstance(node, ast.Name):
            return self._packages.get(node.id)
        return None

    def _report_if_private(self, node, name):
        if isinstance(name, str) and is_private(name):
            self.found.append((node.lineno, name))

    def _check_path(self, node, path):
        if _PRIVATE_PATH.fullmatch(path):
            self.found.append((node.lineno, path))

    def visit_Import(self, node):
        for alias in node.names:
            self._check_path(node, alias.name)

    def visit_ImportFrom(self, node):
        for alias in node.names:
            self._check_path(node, f"{node.module}.{alias.name}")

    def visit_Constant(self, node):
        if isinstance(node.value, str):
            self._check_path(node, node.value)

    def visit_Attribute(self, node):
        package = self._package_of(node.value)
        is_unknown = package is None and node.attr not in self._defined and not is_own_object(node.value)
        if package in LIBRARIES or is_unknown:
            self._report_if_private(node, node.attr)
        self.generic_visit(node)

    def visit_Subscript(self, node):
        if self._package_of(node.value) in LIBRARIES and isinstance(node.slice, ast.Constant):
            self._report_if_private(node, node.slice.value)
        self.generic_visit(node)

    def visit_Call(self, node):
        """Check calls such as `getattr(torch, "_C")` and `replace(torch.cuda, _sleep=...)`."""
        if node.args and self._package_of(node.args[0]) in LIBRARIES:
            for argument in node.args:
                if isinstance(argument, ast.Constant):
                    self._report_if_private(node, argument.value)
            for keyword in node.keywords:
                self._report_if_private(node, keyword.arg)
        self.generic_visit(node)


def is_own_object(node):
    return ast.unparse(node) in ("self", "cls", "super()")


def private_names(source):
    """Return the line and the name of each private name in a source."""
    return PrivateNames(ast.parse(source)).found


def test_no_private_name_is_used_outside_its_module():
    files = sorted(set(PACKAGE.rglob("*.py")) - EXEMPT)
    assert files
    uses = []
    for file in files:
        for line, name in private_names(file.read_text()):
            uses.append(f"{file.relative_to(PACKAGE)}:{line}: {name}")
    assert not uses, "Move these to torch_private.py or triton_private.py:\n" + "\n".join(uses)


@pytest.mark.parametrize(
    "source",
    [
        "import torch._dynamo",
        "from torch.utils import _pytree as pytree",
        "from triton._utils import type_canonicalisation_dict",
        "import torch\ntorch._C.DispatchKey",
        "import triton.language as tl\ntl.core._unwrap_if_constexpr(1)",
        "from triton.runtime.autotuner import Autotuner\nAutotuner._bench = None",
        "def parameters(operator):\n    return operator._schema.arguments",
        "import torch\ngetattr(torch, '_scaled_mm')",
        "import torch\nvars(torch.cuda)['_compile_kernel'] = None",
        "import torch\nreplace(torch.cuda, _lazy_init=None)",
        "import sys\nsys.modules.get('torch._dynamo.utils')",
    ],
)
def test_each_way_of_using_a_private_name_is_found(source):
    assert len(private_names(source)) == 1


@pytest.mark.parametrize(
    "source",
    [
        "import torch\ntorch.Tensor.__init__",
        "import os\nos._exit(0)",
        "class Event:\n    def later(self, other):\n        self._time = other._time",
        "message = 'torch._scaled_mm with MX formats'",
    ],
)
def test_other_names_with_an_underscore_are_let_through(source):
    assert private_names(source) == []
