"""Hand a Triton launch to the emulator, with its arguments laid out as Triton's launcher for ROCm does."""

import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch

from harness.portable import machine
from harness.portable.emulation.driver import Grid, TritonKernel
from harness.portable.emulation.triton_errors import is_users, source_file
from harness.portable.observe import note

_FLOATS = {"fp16": "<e", "fp32": "<f", "f32": "<f", "fp64": "<d"}


def launch(kernel: TritonKernel, grid: Grid, arguments: Sequence[Any]) -> None:
    note("Triton", "emulated")
    code, tensors = kernel.machine_code, dict[str, torch.Tensor]()
    given = zip(kernel.source.signature.items(), arguments, strict=True)
    values = [value for (name, type_), argument in given for value in _lower(name, type_, argument, tensors)]
    scratch = [bytes(8)] * (len(code.arguments) - len(values))  # for tensor descriptors and the profiler, both unused

    def place(file: str, line: int) -> str | None:
        """Triton's cache does not tell equal kernels in two files apart, so the code may name the other file."""
        outermost = code.code.places(code.instructions[-1][0])[-1:]
        file = source_file(kernel.source.fn) if any(file == first for first, _ in outermost) else file
        return f"{Path(file).name}:{line}" if is_users(file) else None

    machine.launch(
        code,
        grid,
        (kernel.threads, 1, 1),
        code.pack([*values, *scratch]),
        record=kernel.describe(grid),
        label=f"Triton kernel {kernel.source.name}",
        dynamic_lds=kernel.metadata.shared,
        tensors=tensors,
        place=place,
    )


def _lower(name: str, type_: Any, argument: Any, tensors: dict[str, torch.Tensor]) -> Iterator[bytes]:
    """The machine code's arguments for one of Python's. Adds the tensors among them to `tensors`."""
    if isinstance(type_, tuple):
        for index, (inner, item) in enumerate(zip(type_, argument, strict=True)):
            yield from _lower(f"{name}[{index}]", inner, item, tensors)
    elif type_.startswith("tensordesc"):  # gfx950 has none, so Triton spells one out; newer versions add a flag
        flags = [
            argument.padding == "nan",
            *([argument.round_f32_to_tf32] if hasattr(argument, "round_f32_to_tf32") else []),
        ]
        yield from _lower(name, "*", argument.base, tensors)
        yield from map(_integer, [*argument.shape, *argument.strides, *flags, *argument.shape, *argument.strides])
    elif type_.startswith("*"):
        if isinstance(tensor := getattr(argument, "base", argument), torch.Tensor):  # `triton.reinterpret` wraps one
            tensors[name] = tensor
        yield _integer(argument.data_ptr() if hasattr(argument, "data_ptr") else argument or 0)
    elif type_ == "bf16":
        yield struct.pack("<f", argument)[2:]
    elif type_ in _FLOATS:
        yield struct.pack(_FLOATS[type_], argument)
    elif type_ != "constexpr":
        yield _integer(argument)


def _integer(value: int) -> bytes:
    return (int(value) % 2**64).to_bytes(8, "little")
