"""Run one probe in the emulator: check its answer, note what its kernels did, and estimate the real shapes."""

import math
from contextlib import ExitStack, suppress

import psutil
from torch import Tensor

from harness.analysis.estimate import costs_under, estimate
from harness.gfx950.interface import CHIPLETS
from harness.gfx950.memory import LARGEST_BUFFER
from harness.gfx950.timing.scaling import scaled
from harness.gfx950.timing.traces import TracedLaunch
from harness.model.audit import DOUBTS, AuditFinding, Size
from harness.model.diagnostics import signature
from harness.model.launches import Estimate, Launch
from harness.model.probes import Probe, Probed
from harness.model.rules import SERVING, SERVING_LAYERS
from harness.portable import emulation, observe
from harness.portable.emulation import excerpts, timing
from harness.portable.poison import poisoning
from harness.worker.audit import calls
from harness.worker.audit.calls import CALLS, Operands
from harness.worker.audit.operands import PERIOD_OF_A, mismatch
from harness.worker.audit.outcomes import finding_of_error, observed_findings, spill_findings

_CORNER_COLUMNS = 16  # No tile is narrower.
_BYTES_PER_OUTPUT_BYTE = 8  # with the emulator's records of it
_BYTES_PER_INPUT_BYTE = 4
_BYTES_PER_VALUE_OF_A_PERIOD = 16  # while it is drawn
_CONTROL_TILES = 32  # Kernels order their tiles in groups of at most so many.
_CONTROL_K = 1024


def run_probe(number: int, probe: Probe) -> Probed:
    if reason := _too_large(probe):
        return Probed(number, [AuditFinding(kind="unchecked", cause=reason)])
    probed = _call_and_judge(number, probe)
    is_only_wrong = {finding.kind for finding in probed.findings} - {"spill"} == {"wrong-answer"}
    if probe.corner_only and is_only_wrong and not _corner_comes_last(probe):
        cause = (
            "32-bit overflows were not checked. That check runs only the last workgroups, and in this kernel they do "
            "not compute the last corner of the output"
        )
        probed.findings = [AuditFinding(kind="unchecked", cause=cause)]
    return probed


def _too_large(probe: Probe) -> str | None:
    """Return why the probe cannot run on this machine, if it cannot."""
    call = CALLS[probe.call]
    m, n, k = probe.shape
    inputs = [m * k * 2 if call.quantises_a else m * k // 2, n * k // 2]
    output = m * n * (4 * probe.splits if call.is_triton and probe.splits > 1 else 2)
    needed = PERIOD_OF_A * k * _BYTES_PER_VALUE_OF_A_PERIOD
    if not probe.corner_only:
        needed += _BYTES_PER_INPUT_BYTE * sum(inputs) + _BYTES_PER_OUTPUT_BYTE * output
    elif probe.splits > 1 and not call.is_triton:  # The host code fills the whole output with zeros.
        needed += output
    what = "32-bit overflows were not checked" if probe.corner_only else "the configuration did not run"
    if max(*inputs, output) > LARGEST_BUFFER:
        return f"{what}, because a tensor is larger than the emulator's limit of {LARGEST_BUFFER >> 30} GiB"
    if needed > psutil.virtual_memory().available // 2:
        return f"{what}, because this machine has too little memory for the shape"
    return None


def _call_and_judge(number: int, probe: Probe) -> Probed:
    call = CALLS[probe.call]
    observe.take()
    emulation.take()
    findings = []
    fault = None
    estimates = []
    try:
        with ExitStack() as stack:
            if probe.corner_only:
                operands = calls.lay_out(call, probe.shape, corner_only=True)
                stack.enter_context(calls.sparse_outputs())
                # A kernel may deal its tiles out to the chiplets, and Triton's have their splits side by side.
                stack.enter_context(excerpts.last_workgroups(CHIPLETS * (probe.splits if call.is_triton else 1)))
            else:
                stack.enter_context(poisoning())
                operands = calls.lay_out(call, probe.shape)
            traces = stack.enter_context(excerpts.tracing()) if probe.estimate_for else []
            output = calls.multiply(call, probe.settings, operands)
        if wrong := _wrong_answer(probe, output):
            findings.append(wrong)
        elif traces:
            estimates = [(shape, _estimate(probe, operands, traces, shape)) for shape in probe.estimate_for]
    except observe.KernelFault as raised:
        fault = raised
    except (emulation.Rejected, observe.Unsupported):
        pass  # Both have been recorded.
    except Exception as error:
        findings.append(finding_of_error(error))
    with suppress(observe.KernelFault, Exception):
        observe.raise_pending()  # It has been recorded, and must not reach the next probe.

    seen = observe.take()
    observed = list(observed_findings(seen, fault))
    if seen.stand_in_gemm:
        return Probed(number, [finding for finding in observed if finding.kind in DOUBTS])
    notes = [text for text, code in seen.coded_warnings.items() if code == "stand-in"]
    spills = list(spill_findings(emulation.take().launches))
    if spills and call.family == "ck":  # aiter builds CK with another compiler, so this spill may be ours alone.
        tile_m, tile_n = probe.tile
        notes.append(f"CK's tile {tile_m}x{tile_n} spills with the harness's compiler, but may not with ROCm's")
        spills = []
    return Probed(number, [*findings, *observed, *spills], estimates, notes)


def _wrong_answer(probe: Probe, output: Tensor) -> AuditFinding | None:
    call = CALLS[probe.call]
    m, n, k = probe.shape
    if not isinstance(output, Tensor) or output.shape != (m, n):
        detail: str | None = f"it returns {list(output.shape) if isinstance(output, Tensor) else output!r}"
    else:
        rows = range(m - 1, m) if probe.corner_only else range(m)
        columns = range((n - 1) // _CORNER_COLUMNS * _CORNER_COLUMNS, n) if probe.corner_only else range(n)
        detail = mismatch(output, k, rows, columns, rounded_splits=1 if call.is_triton else probe.splits)
    if detail is None:
        return None
    who = call.function
    parts = [call.function]
    if not call.is_triton:
        who += f" with {'CK' if call.family == 'ck' else 'the ASM kernel'} {probe.tile[0]}x{probe.tile[1]}"
        parts += [call.family, f"{probe.tile[0]}x{probe.tile[1]}"]
    parts.append("split" if probe.splits > 1 else "unsplit")
    cause = f"{who} gives a wrong answer" + (" with split-K" if probe.splits > 1 else "")
    return AuditFinding(kind="wrong-answer", cause=cause, signature=signature(*parts), detail=detail)


def _corner_comes_last(probe: Probe) -> bool:
    """Return whether the last workgroups get the corner right on a like shape that is too small to overflow."""

    def fewer_tiles(size: int, tile: int) -> int:
        group = _CONTROL_TILES * tile
        return min(size, group + size % group)

    m, n, k = probe.shape
    shape = Size(fewer_tiles(m, probe.tile[0]), fewer_tiles(n, probe.tile[1]), min(k, _CONTROL_K * probe.splits))
    control = Probe(
        call=probe.call, settings=probe.settings, tile=probe.tile, splits=probe.splits, shape=shape, corner_only=True
    )
    return all(finding.kind != "wrong-answer" for finding in _call_and_judge(0, control).findings)


def _estimate(probe: Probe, operands: Operands, traces: list[TracedLaunch], real: Size) -> Estimate:
    """Return the estimate of a real shape, from the traces of the probe that it was cut down to."""
    cut = probe.shape
    taller = real.m / cut.m
    wider = real.n / cut.n
    growth = {}
    by_operand = ((operands.a, taller), (operands.a_scales, taller), (operands.b, wider), (operands.b_scales, wider))
    for tensor, factor in by_operand:
        if tensor is not None:
            growth[tensor.untyped_storage().data_ptr()] = factor

    def tiles(shape: Size) -> int:
        return math.ceil(shape.m / probe.tile[0]) * math.ceil(shape.n / probe.tile[1])

    launches = []
    for position, traced in enumerate(traces):
        # The first launch has the configuration's tiles. A later one sums the splits, in tiles of its own.
        more = taller * wider if position else tiles(real) / tiles(cut)
        whole = scaled(traced, round(traced.workgroups * more), lambda address: growth.get(address, taller * wider))
        launches.append(Launch(kind="triton", name="", timing=timing.total_of(whole, SERVING_LAYERS.count)))
    return estimate(launches, costs_under(SERVING))
