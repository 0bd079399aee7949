"""Hand a Triton launch to the emulator, with its arguments laid out as Triton's launcher for ROCm does."""

import struct
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import triton
from triton.runtime.cache import get_cache_manager

from harness import gfx950
from harness.gfx950 import WAVE, Triple
from harness.model.launches import Launch, Resources
from harness.portable import emulation
from harness.portable.observe import note
from harness.portable.triton_adapt.errors import is_ours, is_users, source_file

_FLOAT_FORMATS = {"fp16": "<e", "fp32": "<f", "f32": "<f", "fp64": "<d"}


class TritonKernel:
    """A kernel that Triton has compiled for gfx950, with its assembly and its machine code."""

    def __init__(self, source: Any, metadata: Any) -> None:
        self.source = source
        self.metadata = metadata
        self.threads = metadata.num_warps * WAVE
        files = get_cache_manager(metadata.hash).get_group(f"{source.name[:150]}.json")
        self._stages = {Path(name).suffix[1:]: Path(path) for name, path in files.items()}

    @cached_property
    def machine_code(self) -> gfx950.Kernel:
        return gfx950.CodeObject(self._stages["hsaco"].read_bytes()).kernels[self.metadata.name]

    @cached_property
    def isa(self) -> str:
        return self._stages["amdgcn"].read_text()

    @cached_property
    def resources(self) -> Resources:
        return emulation.resources_of(self.machine_code, threads=self.threads, dynamic_lds=self.metadata.shared)

    def describe(self, grid: Triple) -> Launch:
        """Return the record of a launch. A kernel of the harness's own has no figures, unless it is a stand-in."""
        if is_ours(source_file(self.source.fn)) and not self.source.name.startswith("stand_in_"):
            return Launch(kind="library", name=self.source.name)
        return Launch(
            kind="triton",
            name=self.source.name,
            grid=grid,
            threads=self.threads,
            resources=self.resources,
            compiler=f"Triton {triton.__version__}",
            isa=self.isa,
        )

    def place(self, file: str, line: int) -> str | None:
        """Return a line of the machine code's line table as "mine.py:41", or None if the file is not the user's."""
        # Triton's cache does not tell equal kernels in two files apart, so the table may name the other file.
        last_address, _ = self.machine_code.instructions[-1]
        inlining_chain = self.machine_code.code.places(last_address)
        if inlining_chain and file == inlining_chain[-1][0]:
            file = source_file(self.source.fn)
        if not is_users(file):
            return None
        return f"{Path(file).name}:{line}"


def launch(kernel: TritonKernel, grid: Triple, arguments: Sequence[Any]) -> None:
    """Run a kernel in the emulator. `arguments` has a Python value for each of its parameters."""
    note("Triton", "emulated")
    emulation.refuse_gpu_capture("Triton kernel")
    code = kernel.machine_code
    packed = _Arguments()
    for (name, triton_type), argument in zip(kernel.source.signature.items(), arguments, strict=True):
        packed.add(name, triton_type, argument)
    # The machine code also takes pointers to scratch memory for tensor descriptors and the profiler. Neither is used.
    null_pointers = [bytes(8) for _ in code.arguments[len(packed.values) :]]
    emulation.launch(
        code,
        grid,
        (kernel.threads, 1, 1),
        code.pack([*packed.values, *null_pointers]),
        record=kernel.describe(grid),
        label=f"Triton kernel {kernel.source.name}",
        dynamic_lds=kernel.metadata.shared,
        tensors=packed.tensors,
        place=kernel.place,
    )


class _Arguments:
    """Collects the bytes of each of the machine code's arguments, and the tensors that the pointers among them name."""

    def __init__(self) -> None:
        self.values: list[bytes] = []
        self.tensors: dict[str, torch.Tensor] = {}

    def add(self, name: str, triton_type: Any, argument: Any) -> None:
        """Add what one Python argument becomes. That is nothing for a constexpr, and several values for a tuple."""
        if isinstance(triton_type, tuple):
            for index, (item_type, item) in enumerate(zip(triton_type, argument, strict=True)):
                self.add(f"{name}[{index}]", item_type, item)
        elif triton_type.startswith("tensordesc"):
            self._add_descriptor(name, argument)
        elif triton_type.startswith("*"):
            self._add_pointer(name, argument)
        elif triton_type == "bf16":
            self.values.append(struct.pack("<f", argument)[2:])
        elif triton_type in _FLOAT_FORMATS:
            self.values.append(struct.pack(_FLOAT_FORMATS[triton_type], argument))
        elif triton_type != "constexpr":
            self._add_integer(argument)

    def _add_descriptor(self, name: str, descriptor: Any) -> None:
        """gfx950 has no tensor descriptors, so Triton passes their fields one by one."""
        flags = [descriptor.padding == "nan"]
        if hasattr(descriptor, "round_f32_to_tf32"):  # in newer versions of Triton
            flags.append(descriptor.round_f32_to_tf32)
        self._add_pointer(name, descriptor.base)
        for number in (*descriptor.shape, *descriptor.strides, *flags, *descriptor.shape, *descriptor.strides):
            self._add_integer(number)

    def _add_pointer(self, name: str, argument: Any) -> None:
        tensor = getattr(argument, "base", argument)  # `triton.reinterpret` wraps a tensor
        if isinstance(tensor, torch.Tensor):
            _refuse_host_tensor_beside_gpu(name, tensor)
            self.tensors[name] = tensor
        if hasattr(argument, "data_ptr"):
            self._add_integer(argument.data_ptr())
        else:
            self._add_integer(argument or 0)

    def _add_integer(self, value: int) -> None:
        self.values.append((int(value) % 2**64).to_bytes(8, "little"))


def _refuse_host_tensor_beside_gpu(name: str, tensor: torch.Tensor) -> None:
    """Raise what Triton's launcher raises for a tensor that the emulator could reach, and a GPU could not."""
    if emulation.memory.device.type == "cuda" and tensor.is_cpu and tensor.data_ptr() and not tensor.is_pinned():
        raise ValueError(f"Pointer argument ({name}) cannot be accessed from Triton (cpu tensor?)")
