"""`harness run`: a script with all that a variant gets. The arguments are a `Script` as JSON, DEVICE, and its own."""

import atexit
import gc
import importlib.util
import os
import runpy
import sys
import traceback
from collections.abc import Sequence
from contextlib import nullcontext
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

import msgspec

from harness.errors import Exit, HarnessError
from harness.model.diagnostics import SEVERITIES
from harness.model.jobs import Script
from harness.portable import emulation, install, missing_software, observe
from harness.portable.observe import Backend
from harness.portable.poison import poisoning
from harness.problem.interface import ProblemFault
from harness.terminal import plain
from harness.worker.launch_table import LEGEND, launch_table
from harness.worker.server import choose_device

_PROBLEMS_MODULES = ("task", "reference", "utils")


def run(script: Script, wanted: str, arguments: list[str]) -> Exit:
    backend, device = choose_device(wanted)
    install.preload(backend)
    from harness.worker.device.context import DeviceContext  # the preload has to be the first to import Triton
    from harness.worker.preparation import prepare

    gc.enable()  # `launch_line` has turned it off for the imports
    assert script.job.variant
    here = Path.cwd()
    prepare(script.job, script.job.variant, DeviceContext(backend, device))
    observe.take()  # what the preparation did is not the script's doing
    atexit.register(_fail_on_late_fault)  # the script's own handlers are registered later, so they run earlier
    os.chdir(here)  # a problem's folder has moved us to where its files are laid out
    try:
        with poisoning(), emulation.counted(each_cold=True) if script.profile else nullcontext():
            _execute(script, arguments, backend)
    except observe.Unsupported:
        pass  # it has been recorded, and is reported below
    except Exception as error:
        missing_software.excuse(error, backend)
        if not observe.current().unsupported:
            raise
        traceback.print_exc()
    finally:
        seen = observe.take()
        _print_findings(seen, script.profile)
    return _exit_code(seen)


def _execute(script: Script, arguments: list[str], backend: Backend) -> None:
    """Run the script to its end, and raise a fault that it has not yet met."""
    try:
        if script.module:
            _run_module(script.module, arguments, backend, script.profile)
        else:
            assert script.job.variant
            path = script.job.variant.path
            sys.argv = [path, *arguments]
            sys.path.append(str(Path(path).parent))
            runpy.run_path(path, run_name="__main__")
    except SystemExit as ending:
        if ending.code:
            raise
    observe.raise_pending()


def _run_module(module: str, arguments: list[str], backend: Backend, profile: bool) -> None:
    """Do what `python -m` does. pytest also gets our plugin."""
    sys.path.insert(0, str(Path.cwd()))
    sys.argv = [module, *arguments]
    _let_own_modules_come_first()
    try:
        is_found = importlib.util.find_spec(module) is not None
    except (ModuleNotFoundError, ValueError):
        is_found = False
    if not is_found:
        raise HarnessError(f"There is no module named {module} in the Python that runs the harness.")
    if module == "pytest":
        from harness.worker.suite import run_suite  # this imports pytest

        sys.exit(run_suite(arguments, backend, profile))
    runpy.run_module(module, run_name="__main__", alter_sys=True)


def _let_own_modules_come_first() -> None:
    """A test suite may have a `utils` of its own. Offer the problem's modules only where no other has the name."""
    offered = {name: sys.modules.pop(name) for name in _PROBLEMS_MODULES if name in sys.modules}
    sys.meta_path.append(_Offering(offered))


class _Offering(MetaPathFinder, Loader):
    """Answers the import of modules that already exist."""

    def __init__(self, modules: dict[str, ModuleType]) -> None:
        self._modules = modules

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in self._modules else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return self._modules[spec.name]

    def exec_module(self, module: ModuleType) -> None:
        pass


def _print_findings(seen: observe.Observed, profile: bool) -> None:
    launches = emulation.take().launches
    if profile and (table := launch_table(launches)):
        print(table, LEGEND, sep="\n", file=sys.stderr)
    for warning in seen.warnings:
        print(f"warning: {plain(warning)}", file=sys.stderr)
    for feature in seen.unsupported:
        print(f"cannot run here: {plain(feature)}", file=sys.stderr)


def _fail_on_late_fault() -> None:
    """End the process as failed if a kernel faulted after the script's end, in a thread or in a handler of `atexit`."""
    faults = [text for text, code in observe.take().coded_warnings.items() if code == "kernel-fault"]
    if faults:
        print(f"error: {plain(faults[0])}", file=sys.stderr, flush=True)
        os._exit(Exit.FAILED)


def _exit_code(seen: observe.Observed) -> Exit:
    """Return the exit code of a script that did not fail by itself. It may have caught an error that costs a pass."""
    severities = {SEVERITIES.get(code) for code in seen.coded_warnings.values()}
    if "failure" in severities:
        return Exit.FAILED
    if "unverified" in severities or seen.unsupported:
        return Exit.NO_VERDICT
    return Exit.OK


if __name__ == "__main__":
    script_as_json, wanted_device, *script_arguments = sys.argv[1:]
    try:
        sys.exit(run(msgspec.json.decode(script_as_json, type=Script), wanted_device, script_arguments))
    except (HarnessError, ProblemFault) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(Exit.BAD_INPUT)
