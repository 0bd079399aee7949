"""aiter's own Python, from a checkout. It needs no ROCm once it is told the chip and given our `aiter.jit`."""

import importlib
import importlib.util
import re
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

from harness.config.aiter import LEADERBOARD_COMMIT
from harness.portable import aiter_files
from harness.portable.aiter.state import get_arch
from harness.portable.aiter_files import setup

# These declare compiled functions or types that we supply, as the leaderboard's commit declares them.
_DECLARING = ("aiter.ops.gemm_op_a4w4", "aiter.ops.gemm_op_common", "aiter.ops.quant", "aiter.utility.dtypes")


def covers(name: str) -> bool:
    """Return whether the module of this name comes from the checkout, and not from us."""
    if setup.checkout is None:
        return False
    # The real package imports every operator and torch's compiler, which takes seconds.
    if name in ("aiter", "aiter.ops", "aiter.ops.enum") or f"{name}.".startswith("aiter.jit."):
        return False
    if name == "aiter.ops.gemm_op_a4w4" and importlib.util.find_spec("pandas") is None:
        return False
    if setup.checkout.commit == LEADERBOARD_COMMIT:
        return True
    return name not in _DECLARING and name != "aiter.ops.shuffle"


def find_spec(name: str) -> ModuleSpec | None:
    """Return the spec of a module in this worker's copy of the checkout, or None if it has no such module."""
    packages = name.split(".")[:-1]
    spec = PathFinder.find_spec(name, [str(aiter_files.root().joinpath(*packages))])
    if spec is not None and spec.origin is not None:
        spec.loader = _AdaptingLoader(name, spec.origin)
    return spec


def module_that_exports(name: str) -> ModuleType | None:
    """Import and return the module from which the real `aiter/__init__.py` gets a name. The last that has it wins."""
    package = aiter_files.root() / "aiter"
    source = (package / "__init__.py").read_text(encoding="utf-8")
    imported_modules = re.findall(r"^\s*from \.([\w.]+) import", source, re.MULTILINE)
    defines_name = rf"^(def|class) {name}\b|^{name} =|^(from|import) .*\b{name}\b"
    for module in reversed(imported_modules):
        file = package.joinpath(*module.split(".")).with_suffix(".py")
        if file.is_file() and re.search(defines_name, file.read_text(encoding="utf-8"), re.MULTILINE):
            return importlib.import_module(f"aiter.{module}")
    return None


class _AdaptingLoader(SourceFileLoader):
    """Loads a module of the checkout, and then makes the changes that two of them need."""

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        if self.name.endswith(".arch_info"):  # it asks Triton, which on NVIDIA names the real chip
            vars(module)["get_arch"] = get_arch
        elif self.name.endswith(".fp4_utils"):
            _warn_of_ties_at_launch(module)


def _warn_of_ties_at_launch(fp4_utils: ModuleType) -> None:
    """If this build's quantiser rounds ties away from zero, make each launch of it say so."""
    kernel = vars(fp4_utils).get("_dynamic_mxfp4_quant_kernel_asm_layout")
    if kernel and "tie breaking up" in kernel.src:
        from harness.portable.aiter.standin.quantisers import warn_of_ties  # this imports Triton

        kernel.add_pre_run_hook(warn_of_ties)
