"""Launch a kernel on tensors. Tensors on an NVIDIA GPU are copied to the host, and what changed is copied back."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import torch
from msgspec.structs import replace

from harness import torch_private
from harness.gfx950 import Buffer, Footprint, Kernel, LaunchFinding, Report, Triple
from harness.gfx950.dispatch import resident_workgroups
from harness.gfx950.repeats import Call, Repeats
from harness.model.diagnostics import signature
from harness.model.launches import NO_LINE, Launch
from harness.portable import observe
from harness.portable.cuda_on_cpu import graphs, streams
from harness.portable.emulation import excerpts, findings, timing
from harness.portable.emulation.build import emulator
from harness.portable.emulation.counts import counts_by_line, launch_counts
from harness.portable.emulation.device_memory import Storage, holds, memory
from harness.portable.observe import KernelFault, Unsupported, warn

Place = Callable[[str, int], str | None]

_repeats = ContextVar[Repeats | None]("repeats", default=None)


@contextmanager
def repeats_remembered() -> Iterator[None]:
    """In this block, do not emulate a launch again on the same bytes. The tensors must be on the CPU."""
    token = _repeats.set(Repeats())
    try:
        yield
    finally:
        _repeats.reset(token)


def forget_repeats() -> None:
    """Emulate the next launches, even if earlier ones ran on the same bytes."""
    if _repeats.get() is not None:
        _repeats.set(Repeats())


def launch(
    kernel: Kernel,
    grid: Triple,
    block: Triple,
    arguments: bytes,
    *,
    label: str,
    record: Launch | None = None,
    dynamic_lds: int = 0,
    tensors: Iterable[torch.Tensor] | Mapping[str, torch.Tensor] = (),
    place: Place = lambda file, line: None,
) -> None:
    """Run a kernel whose pointers point into tensors. Warn of a hazard, and raise KernelFault or Unsupported.

    `tensors` saves a search for the tensors behind the pointers, and as a mapping gives them their names in messages.
    `place` turns a file and line into "mine.py:41", or into None if the file is not the user's. `record` is listed
    among the call's launches each time that the kernel runs.
    """
    if findings.on_trial():  # it stays a trial if a graph replays it later
        record = None
    if isinstance(tensors, Mapping):
        storages = [(name, tensor.untyped_storage()) for name, tensor in tensors.items()]
    else:
        storages = [("", tensor.untyped_storage()) for tensor in tensors]
    bound = _BoundLaunch(kernel, grid, block, arguments, dynamic_lds, storages, label, record, place)
    if findings.executing():
        graphs.run_or_capture(bound.run)
    elif record:
        findings.report(record)


def refuse_gpu_capture(what: str) -> None:
    """Raise Unsupported while a real GPU captures a graph, as a replay would leave out the emulator's work."""
    if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
        raise Unsupported(f"capturing an emulated {what} in a graph of an NVIDIA GPU")


class _HostCopy(NamedTuple):
    on_device: torch.Tensor
    before: torch.Tensor
    after: torch.Tensor  # the one that the emulator works on


class _Staging:
    """Gives the emulator a buffer in host memory for each storage that one launch touches."""

    def __init__(self, named_storages: list[tuple[str, Storage]]) -> None:
        self._named_storages = named_storages
        self._buffers: dict[int, Buffer] = {}
        self._copies: list[_HostCopy] = []
        self._has_searched = False

    def find(self, address: int) -> Buffer | None:
        """Return the buffer that holds an address, or None if the address is in no tensor."""
        buffer = self._known_buffer(address)
        if buffer is None and not self._has_searched and memory.may_hold(address):
            memory.search()
            self._has_searched = True
            buffer = self._known_buffer(address)
        return buffer

    def extents(self, footprints: list[Footprint]) -> Iterator[streams.Extent]:
        """Yield the bytes that the launch touched, for the check of races between streams."""
        owners = {storage.data_ptr(): storage for _, storage in self._named_storages}
        for buffer, touched, _ in footprints:
            yield from streams.Extent.of_launch(buffer.address, touched, owners.get(buffer.address), buffer.name)

    def copy_back(self) -> None:
        """Copy each storage that the launch changed back to the GPU."""
        for copy in self._copies:
            if not torch.equal(copy.before, copy.after):
                copy.on_device.copy_(copy.after)

    def _known_buffer(self, address: int) -> Buffer | None:
        name, storage = self._owner(address)
        if storage is None:
            return None
        start = storage.data_ptr()
        if start not in self._buffers:
            self._named_storages.append((name, storage))
            self._buffers[start] = Buffer(start, storage.nbytes(), self._host_address(storage), name)
        return self._buffers[start]

    def _owner(self, address: int) -> tuple[str, Storage | None]:
        for name, storage in self._named_storages:
            if holds(storage, address):
                return name, storage
        return "", memory.owner(address)

    def _host_address(self, storage: Storage) -> int:
        """Return where a storage's bytes are on the host. One on a GPU is copied there."""
        if storage.device.type == "cpu":
            return storage.data_ptr()
        on_device = torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
        before = on_device.cpu()
        after = before.clone()
        self._copies.append(_HostCopy(on_device, before, after))
        return after.data_ptr()


@dataclasses.dataclass(frozen=True)
class _BoundLaunch:
    """The arguments of one call of `launch`. A graph may run them many times."""

    kernel: Kernel
    grid: Triple
    block: Triple
    arguments: bytes
    dynamic_lds: int
    storages: list[tuple[str, Storage]]
    label: str
    record: Launch | None
    place: Place

    def run(self) -> None:
        """Repeat an earlier launch's effects or else emulate the launch, and announce what was found."""
        is_counted = self.record is not None and findings.counting()
        traces = excerpts.traces() if self.record else None
        is_traced = is_counted or traces is not None
        # Staging is our work and varies with the data, so it must not count among the variant's torch calls.
        with torch_private.no_torch_function(), torch_private.no_torch_dispatch():
            staging = _Staging(self.storages)
            repeats = _repeats.get()
            if repeats is None:
                report = self._emulate(staging, is_traced)
            else:
                call = Call.of(self.kernel, self.grid, self.block, self.arguments, self.dynamic_lds, staging.find)
                # Only an emulation gives traces, and the footprints that the check of streams needs.
                if not is_traced and not streams.is_checking() and (found := repeats.apply(call)) is not None:
                    self._announce(found, self.record)
                    return
                report = self._emulate(staging, is_traced)
                repeats.keep(call, report)
            staging.copy_back()
        if traces is not None:
            traces.append(report.traced(report.counts))
        launched = self._with_counts(self.record, report) if self.record and is_counted else self.record
        self._announce(report.findings, launched, report.output)
        streams.note_work(self.label, staging.extents(report.footprints))

    def _emulate(self, staging: _Staging, is_traced: bool) -> Report:
        return emulator().launch(
            self.kernel,
            self.grid,
            self.block,
            self.arguments,
            find=staging.find,
            dynamic_lds=self.dynamic_lds,
            line_of=self._line_of,
            trace=is_traced,
            chosen=excerpts.chosen_workgroups(self.grid),
        )

    def _with_counts(self, record: Launch, report: Report) -> Launch:
        resident = resident_workgroups(self.kernel, math.prod(self.block), self.dynamic_lds)
        counted = replace(record, counts=launch_counts(report.counts, math.prod(self.grid), resident))
        if findings.keeping_lines():
            counted.by_line = counts_by_line(report.counts, lambda address: self._line_of(address) or NO_LINE)
        traced = dataclasses.replace(report.traced(report.counts), warm_buffers=findings.used_buffers())
        counted.timing = timing.timing_of(traced, report.counts.tallies, self._line_of, findings.repeated_layers())
        findings.note_used(footprint.buffer.address for footprint in report.footprints)
        return counted

    def _announce(self, found: list[LaunchFinding], launched: Launch | None, output: str = "") -> None:
        if launched:
            findings.report(launched)
        observe.current().communicates |= self.kernel.communicates
        _show_output(output, self.label)
        name = self.record.name if self.record else self.kernel.name
        for finding in found:
            _warn_or_raise(finding, self.label, name, self._line_of(finding.address))

    def _line_of(self, address: int) -> str | None:
        """Return the innermost of the user's lines that the instruction at this address comes from."""
        for file, line in self.kernel.code.places(address):
            if found := self.place(file, line):
                return found
        return None


def _show_output(output: str, label: str) -> None:
    """Print what the kernel printed. Its first lines also go on the result, where they show without --verbose."""
    print(output, end="", flush=True)
    opening = f"{label} printed"
    if output and not any(text.startswith(opening) for text in observe.current().warnings):
        start = " | ".join(output.splitlines()[:3])[:200]
        warn(f"{opening} (--verbose shows all): {start}", "kernel-output")


def _warn_or_raise(finding: LaunchFinding, label: str, kernel_name: str, place: str | None) -> None:
    """Turn one of the emulator's findings into Unsupported, a KernelFault or a warning, by its severity."""
    if finding.severity == "unsupported":
        where = f"{label}, at {place}" if place else label
        raise Unsupported(f"{finding.text} in the gfx950 emulator ({where})")
    message = f"{label} {finding.text}"
    if place:
        message = f"{place}: {message}"
    its_signature = signature(finding.problem, kernel_name, *finding.subjects)
    if finding.severity == "failure":
        raise KernelFault(message, finding.detail, signature=its_signature, is_race=finding.is_race)
    if finding.problem.endswith("load_outside"):
        warn(message, "load-outside", its_signature)
    else:
        warn(message, "kernel-hazard", its_signature)
