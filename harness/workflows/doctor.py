"""Find out what this machine can run, and how to get the rest."""

import importlib.util
import os
import shutil
from dataclasses import dataclass
from typing import Literal

from harness.config.aiter import (
    BINARIES_IN_CHECKOUT,
    BORROWED_CK_LIBRARY,
    CK_GEMM_IN_CHECKOUT,
    RUN_SETUP,
    Checkout,
    borrows_ck_library,
    find_checkout,
    find_ck,
    find_ck_compiler,
    how_to_get_checkout,
    record_versions,
)
from harness.config.workspace import Workspace
from harness.errors import HarnessError
from harness.model import tasks
from harness.model.messages import Compared, Refused
from harness.model.records import Environment
from harness.portable import toolchain
from harness.portable.observe import Unsupported
from harness.running.fork_server import ForkServer
from harness.running.protocols import settle_protocol
from harness.running.runner import open_runner
from harness.store import calibrations
from harness.store.privacy import scrub
from harness.workflows.session import Session

State = Literal["ok", "note", "missing"]

_NEEDED_BY_AITER = ("einops", "packaging", "pandas")
_RUNS_AS = {
    "rocm": "native: variants run untouched on the real aiter",
    "cuda": "ported: Triton is compiled for this GPU and aiter is our stand-in; HIP is emulated",
    "cpu": "emulated: kernels are checked on the CPU. Measuring a time needs a GPU, and a torch that is built for it",
}


@dataclass(frozen=True)
class SetupCheck:
    """One paragraph of `harness doctor`: a part of the set-up, and whether it is there."""

    topic: str
    state: State
    text: str


@dataclass(frozen=True)
class SelfTest:
    """How the calls of the real aiter and of our stand-in compare with our reference."""

    environment: Environment
    real: list[Compared] | None  # None without ROCm
    stand_in: list[Compared]


def examine(workspace: Workspace, device: str) -> list[SetupCheck]:
    """Check the settings, the device, the libraries and the compilers. The list ends early if there is no device."""
    checks = [SetupCheck("settings", "ok", str(workspace.file or "built in; `harness init` writes a copy"))]
    server = ForkServer(device)
    try:
        found = server.device()
    except HarnessError as error:
        checks.append(SetupCheck("device", "missing", str(error)))
        return checks
    finally:
        server.close()

    environment = found.environment
    record_versions(environment, workspace.settings.aiter_source)
    checks.append(SetupCheck("device", "ok", f"{environment.device}, {environment.arch}, {environment.units} units"))
    checks += [SetupCheck("device", "note", warning) for warning in found.warnings]
    checks.append(_check_variants(environment))
    checks.append(SetupCheck("torch", "ok", f"{environment.torch} on Python {environment.python}"))
    checks.append(_check_triton(environment))
    checks += _check_aiter(workspace, environment)
    checks.append(_check_compiler(environment))
    checks += _check_flush(workspace, environment)
    return checks


def self_test(workspace: Workspace, device: str) -> SelfTest:
    """Compare our stand-in with our reference, and on ROCm the real aiter too."""
    environment, on_device = _compare_aiter(workspace, device)
    if environment.platform.uses_stand_ins:
        return SelfTest(environment, real=None, stand_in=on_device)
    _, on_cpu = _compare_aiter(workspace, "cpu")
    return SelfTest(environment, real=on_device, stand_in=on_cpu)


def _compare_aiter(workspace: Workspace, device: str) -> tuple[Environment, list[Compared]]:
    """Run the self-test's calls with the aiter that this device gets, and return how each one compares."""
    comparisons = []
    with open_runner(device) as runner:
        session = Session(config=workspace, runner=runner).using("test")
        job = session.job(tasks.SelfTest(), None, "test", [])
        for _, outcome in runner.run([job]):
            if isinstance(outcome, Compared):
                comparisons.append(Compared(outcome.name, problem=scrub(outcome.problem), digest=outcome.digest))
            elif isinstance(outcome, Refused):
                comparisons.append(Compared("the remaining calls", problem=scrub(outcome.message), digest=""))
        return session.environment, comparisons


def _check_variants(environment: Environment) -> SetupCheck:
    state: State = "note" if environment.platform.uses_stand_ins else "ok"
    return SetupCheck("variants", state, _RUNS_AS[environment.backend or "cpu"])


def _check_triton(environment: Environment) -> SetupCheck:
    version = environment.triton
    if version is None and environment.backend == "rocm":
        return SetupCheck("Triton", "missing", "install AMD's build of it, from where this torch came, and not PyPI's")
    if version is None:
        return SetupCheck("Triton", "missing", "install it with `pip install 'triton==3.6.*'`")
    if version.startswith(("3.6.", "3.7.", "3.8.", "3.9.")):
        return SetupCheck("Triton", "ok", version)
    return SetupCheck("Triton", "note", f"{version}; the harness supports 3.6 to 3.9")


def _check_aiter(workspace: Workspace, environment: Environment) -> list[SetupCheck]:
    if environment.backend == "rocm":
        return [SetupCheck("aiter", "ok", str(environment.aiter))]
    checkout = find_checkout(workspace.settings.aiter_source)
    return [_check_checkout(environment.aiter), _check_binaries(checkout, environment), _check_ck(checkout)]


def _check_checkout(version: str | None) -> SetupCheck:
    if version is None:
        remedy = how_to_get_checkout()
        return SetupCheck("aiter", "note", f"our stand-in runs in place of AMD's Triton kernels and configs ({remedy})")
    if lacking := [name for name in _NEEDED_BY_AITER if importlib.util.find_spec(name) is None]:
        remedy = f"run `pip install {' '.join(lacking)}`"
        return SetupCheck("aiter", "missing", f"the Python of {version} needs packages that are not here: {remedy}")
    return SetupCheck("aiter", "ok", f"AMD's Python, Triton kernels and configs, of {version}")


def _check_binaries(checkout: Checkout | None, environment: Environment) -> SetupCheck:
    topic = "aiter's binaries"
    if environment.aiter_binaries:
        return SetupCheck(topic, "ok", f"AMD's assembly GEMM, of {environment.aiter_binaries}")
    if checkout:
        return SetupCheck(
            topic, "note", f"the assembly GEMM is unsupported: the checkout has no {BINARIES_IN_CHECKOUT}"
        )
    return SetupCheck(topic, "note", f"our stand-in runs in place of AMD's assembly GEMM ({RUN_SETUP})")


def _check_ck(checkout: Checkout | None) -> SetupCheck:
    if checkout and not (checkout.sources / CK_GEMM_IN_CHECKOUT).is_dir():
        return SetupCheck("CK", "note", f"the CK GEMM is unsupported: the checkout has no {CK_GEMM_IN_CHECKOUT}")
    ck = find_ck(checkout)
    if not ck:
        return SetupCheck("CK", "note", f"our stand-in runs in place of AMD's Composable Kernel GEMM ({RUN_SETUP})")
    if not find_ck_compiler():
        return SetupCheck(
            "CK",
            "note",
            f"AMD's GEMM runs with extra waits, because its own compiler is missing. To get it, {RUN_SETUP}",
        )
    if borrows_ck_library(checkout, ck):
        return SetupCheck("CK", "note", BORROWED_CK_LIBRARY)
    return SetupCheck("CK", "ok", "AMD's Composable Kernel GEMM, compiled on first use")


def _check_compiler(environment: Environment) -> SetupCheck:
    if environment.platform.uses_stand_ins:
        try:
            return SetupCheck("compiler", "ok", f"HIP is compiled for gfx950 by {toolchain.clang().version}")
        except Unsupported as error:
            return SetupCheck("compiler", "missing", f"cannot run {error}")
    rocm = os.environ.get("ROCM_PATH", "/opt/rocm")
    hipcc = shutil.which("hipcc") or shutil.which(f"{rocm}/bin/hipcc")
    if hipcc:
        return SetupCheck("compiler", "ok", hipcc)
    remedy = "HIP variants and aiter's builds need hipcc, which comes with ROCm's HIP SDK"
    return SetupCheck("compiler", "missing", remedy)


def _check_flush(workspace: Workspace, environment: Environment) -> list[SetupCheck]:
    """Say which cache flush `--flush auto` would choose, and why. A CPU has none."""
    if not environment.platform.is_gpu:
        return []
    protocol, warnings = settle_protocol(workspace.settings, environment, "leaderboard", "auto")
    calibration = calibrations.look_up(environment.model)
    if calibration is None:
        checks = [
            SetupCheck(
                "flush",
                "note",
                "official; run `harness calibrate` to see whether the fast flush is accurate on this GPU",
            )
        ]
    else:
        verdict = "held" if calibration.holds else "did not hold"
        checks = [SetupCheck("flush", "ok", f"{protocol.flush}: the calibration of {calibration.created} {verdict}")]
    checks += [SetupCheck("flush", "note", warning) for warning in warnings]
    return checks
