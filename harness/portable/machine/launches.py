"""Launch a kernel on tensors. Those on an NVIDIA GPU are copied to the host, and what changed is copied back."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager

import torch
from msgspec.structs import replace

from harness.gfx950 import Buffer, Footprint, Kernel, LaunchFinding, Triple
from harness.gfx950.dispatch import resident_workgroups
from harness.model.launches import NO_LINE, Launch
from harness.portable import emulation
from harness.portable.cuda_on_cpu import streams
from harness.portable.emulation.build import emulator
from harness.portable.emulation.counts import counts_by_line, launch_counts
from harness.portable.machine.tensors import Storage, memory
from harness.portable.observe import KernelFault, Unsupported, current, warn

Step = Callable[[], None]
Place = Callable[[str, int], str | None]

_recorders: list[Callable[[Step], object]] = []


@contextmanager
def recording(recorder: Callable[[Step], object]) -> Iterator[None]:
    """Inside, launches are handed to `recorder` and not run, as when a graph is captured."""
    _recorders.append(recorder)
    try:
        yield
    finally:
        _recorders.pop()


def enqueue(step: Step) -> None:
    if _recorders:
        _recorders[-1](step)
    else:
        step()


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
    """Run a kernel whose pointers are those of tensors. Warns, or raises KernelFault or Unsupported.

    `tensors` saves a search for those behind the pointers, and as a mapping gives them their names in messages. `place`
    turns a file and line into "mine.py:41", or into None if it is not the user's. `record` is listed among the call's
    launches each time that the kernel runs.
    """
    named = tensors.items() if isinstance(tensors, Mapping) else (("", tensor) for tensor in tensors)
    storages = [(name, tensor.untyped_storage()) for name, tensor in named]

    def line_of(address: int) -> str | None:
        return next(filter(None, (place(*each) for each in kernel.code.places(address))), None)

    def run() -> None:
        # Staging is our work and varies with the data, so it must not count among the variant's torch calls.
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            staging = _Staging(storages)
            report = emulator().launch(
                kernel, grid, block, arguments, find=staging.find, dynamic_lds=dynamic_lds, line_of=line_of
            )
            staging.copy_back()
        if record and emulation.counting():
            resident = resident_workgroups(kernel, math.prod(block), dynamic_lds)
            counted = replace(record, counts=launch_counts(report.counts, math.prod(grid), resident))
            if emulation.keeping_lines():
                counted.by_line = counts_by_line(report.counts, lambda address: line_of(address) or NO_LINE)
            emulation.report(counted)
        elif record:
            emulation.report(record)
        current().communicates |= kernel.communicates
        _show(report.output, label)
        for finding in report.findings:
            _tell(finding, label, line_of(finding.address))
        streams.note_work(label, staging.extents(report.footprints))

    if emulation.executing():
        enqueue(run)
    elif record:
        emulation.report(record)


class _Staging:
    def __init__(self, known: list[tuple[str, Storage]]) -> None:
        self._known = known
        self._buffers: dict[int, Buffer] = {}
        self._copies: list[tuple[torch.Tensor, torch.Tensor, torch.Tensor]] = []
        self._search_once = functools.cache(memory.search)

    def find(self, address: int) -> Buffer | None:
        if not (buffer := self._around(address)) and memory.may_hold(address):
            self._search_once()
            return self._around(address)
        return buffer

    def extents(self, footprints: list[Footprint]) -> Iterator[streams.Extent]:
        owners = {storage.data_ptr(): storage for _, storage in self._known}
        for buffer, touched in footprints:
            yield from streams.Extent.of_launch(buffer.address, touched, owners.get(buffer.address), buffer.name)

    def copy_back(self) -> None:
        for on_device, before, after in self._copies:
            if not torch.equal(before, after):
                on_device.copy_(after)

    def _around(self, address: int) -> Buffer | None:
        given = (each for each in self._known if 0 <= address - each[1].data_ptr() < each[1].nbytes())
        name, storage = next(given, None) or ("", memory.owner(address))
        if storage is None:
            return None
        if storage.data_ptr() not in self._buffers:
            self._known.append((name, storage))
            self._buffers[storage.data_ptr()] = Buffer(
                storage.data_ptr(), storage.nbytes(), self._on_host(storage), name
            )
        return self._buffers[storage.data_ptr()]

    def _on_host(self, storage: Storage) -> int:
        if storage.device.type == "cpu":
            return storage.data_ptr()
        on_device = torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
        before = on_device.cpu()
        self._copies.append((on_device, before, before.clone()))
        return self._copies[-1][2].data_ptr()


def _show(output: str, label: str) -> None:
    """Print what the kernel printed. Its first lines also go on the result, where they show without --verbose."""
    print(output, end="", flush=True)
    opening = f"{label} printed"
    if output and not any(text.startswith(opening) for text in current().warnings):
        start = " | ".join(output.splitlines()[:3])[:200]
        warn(f"{opening} (--verbose shows all): {start}", "kernel-output")


def _tell(finding: LaunchFinding, label: str, place: str | None) -> None:
    if finding.severity == "unsupported":
        raise Unsupported(f"{finding.text} in the gfx950 emulator ({label}{f', at {place}' if place else ''})")
    message = f"{f'{place}: ' if place else ''}{label} {finding.text}"
    if finding.severity == "failure":
        warn(message, "kernel-fault")
        raise KernelFault(f"{message} ({finding.detail})")
    warn(message, "load-outside" if finding.problem.endswith("load_outside") else "kernel-hazard")
