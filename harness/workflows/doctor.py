"""Find out what this machine can run, and how to get the rest."""

import os
import shutil
from dataclasses import dataclass
from typing import Literal

from harness.config.aiter import GET_BINARIES, GET_CHECKOUT, record_versions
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

_RUNS_AS = {
    "rocm": "native: variants run untouched on the real aiter",
    "cuda": "ported: Triton is compiled for this GPU and aiter is our stand-in; HIP is emulated",
    "cpu": "emulated: verdicts count, and times say nothing about a GPU. Times need a GPU and a torch built for it",
}


@dataclass(frozen=True)
class SetupCheck:
    topic: str
    state: State
    text: str


@dataclass(frozen=True)
class SelfTest:
    environment: Environment
    real: list[Compared] | None  # None without ROCm
    stand_in: list[Compared]


def examine(workspace: Workspace, device: str) -> list[SetupCheck]:
    findings = [SetupCheck("settings", "ok", str(workspace.file or "built in; `harness init` writes a copy"))]
    server = ForkServer(device)
    try:
        found = server.device()
    except HarnessError as error:
        return [*findings, SetupCheck("device", "missing", str(error))]
    finally:
        server.close()
    environment = found.environment
    record_versions(environment, workspace.settings.aiter_source)
    return [
        *findings,
        SetupCheck("device", "ok", f"{environment.device}, {environment.arch}, {environment.units} units"),
        *(SetupCheck("device", "note", warning) for warning in found.warnings),
        SetupCheck(
            "variants", "note" if environment.platform.uses_stand_ins else "ok", _RUNS_AS[environment.backend or "cpu"]
        ),
        SetupCheck("torch", "ok", f"{environment.torch} on Python {environment.python}"),
        _triton(environment.triton),
        *_aiter(environment),
        *_compilers(environment),
        *_flush(workspace, environment),
    ]


def self_test(workspace: Workspace, device: str) -> SelfTest:
    environment, first = _compare_aiter(workspace, device)
    if environment.platform.uses_stand_ins:
        return SelfTest(environment, None, first)
    return SelfTest(environment, first, _compare_aiter(workspace, "cpu")[1])


def _compare_aiter(workspace: Workspace, device: str) -> tuple[Environment, list[Compared]]:
    lines = []
    with open_runner(device) as runner:
        job = Session(config=workspace, runner=runner).using("test").job(tasks.SelfTest(), None, "test", [])
        for _, outcome in runner.run([job]):
            if isinstance(outcome, Compared):
                lines.append(Compared(outcome.name, scrub(outcome.problem), outcome.digest))
            elif isinstance(outcome, Refused):
                lines.append(Compared("the remaining calls", scrub(outcome.message), ""))
        return runner.environment, lines


def _aiter(environment: Environment) -> list[SetupCheck]:
    if environment.backend == "rocm":
        return [SetupCheck("aiter", "ok", str(environment.aiter))]
    parts = [
        ("aiter", environment.aiter, "Triton kernels and configs", GET_CHECKOUT),
        ("aiter's binaries", environment.aiter_binaries, "assembly GEMM", GET_BINARIES),
    ]
    return [
        SetupCheck(topic, "ok", f"AMD's {what}, of commit {commit}")
        if commit
        else SetupCheck(topic, "note", f"our stand-in runs. For AMD's {what}, {remedy}")
        for topic, commit, what, remedy in parts
    ]


def _triton(version: str | None) -> SetupCheck:
    if version is None:
        return SetupCheck("Triton", "missing", "install it with `pip install 'triton==3.6.*'`")
    if version.startswith(("3.6.", "3.7.", "3.8.", "3.9.")):
        return SetupCheck("Triton", "ok", version)
    return SetupCheck("Triton", "note", f"{version}; the harness supports 3.6 (the leaderboard's) to 3.9")


def _compilers(environment: Environment) -> list[SetupCheck]:
    if not environment.platform.uses_stand_ins:
        hipcc = shutil.which("hipcc") or shutil.which(f"{os.environ.get('ROCM_PATH', '/opt/rocm')}/bin/hipcc")
        remedy = "HIP variants and aiter's builds need hipcc, which comes with ROCm's HIP SDK"
        return [SetupCheck("compiler", "ok", hipcc) if hipcc else SetupCheck("compiler", "missing", remedy)]
    try:
        return [SetupCheck("compiler", "ok", f"HIP is compiled for gfx950 by {toolchain.clang().version}")]
    except Unsupported as error:
        return [SetupCheck("compiler", "missing", f"cannot run {error}")]


def _flush(workspace: Workspace, environment: Environment) -> list[SetupCheck]:
    if not environment.platform.is_gpu:
        return []
    protocol, warnings = settle_protocol(workspace.settings, environment, "leaderboard", "auto")
    notes = [SetupCheck("flush", "note", warning) for warning in warnings]
    if (known := calibrations.look_up(environment.model)) is None:
        return [SetupCheck("flush", "note", "official; `harness calibrate` tries the fast one on this model"), *notes]
    verdict = f"the calibration of {known.created} {'held' if known.holds else 'did not hold'}"
    return [SetupCheck("flush", "ok", f"{protocol.flush}: {verdict}"), *notes]
