"""What the processes of `in_worker` import once, before they fork, and install afterwards."""

import torch
import torch.testing
import triton
from triton.backends.compiler import GPUTarget

from harness import gfx950
from harness.portable import cuda_on_cpu, emulation, observe, triton_adapt
from harness.portable.triton_adapt import autotuning, launcher
from harness.portable.triton_adapt.driver import TARGET, Driver
from harness.portable.triton_adapt.launcher import TritonKernel

triton_adapt.preload("cpu")


class AbsentHopper(Driver):
    """A driver for an H100 that is not there."""

    def __init__(self):
        super().__init__(0)
        self.utils.get_device_properties = lambda device: {"max_shared_mem": 227 * 1024}

    def get_current_target(self):
        return GPUTarget("cuda", 90, 32)

    def get_benchmarker(self):
        def time_as_one_millisecond(call, quantiles):
            call()
            return [1.0, 1.0, 1.0]

        return time_as_one_millisecond

    def launcher_cls(self, source, metadata):
        """The IR as it was adapted for NVIDIA is compiled again, for gfx950, so that it can run here."""

        def launch(*arguments):
            kernel = TritonKernel(source, metadata)
            compiled = triton.compile(str(kernel._stages["ttir"]), target=TARGET)
            kernel.machine_code = gfx950.CodeObject(compiled.asm["hsaco"]).kernels[metadata.name]
            kernel.metadata = compiled.metadata
            kernel.threads = 64 * compiled.metadata.num_warps
            kernel.describe = lambda grid: None  # as on NVIDIA, it is not among gfx950's launches
            with observe.aside():
                launcher.launch(kernel, arguments[:3], arguments[9:])

        return launch


def install(backend):
    torch.set_num_threads(1)
    if backend != "gpu":
        cuda_on_cpu.install()
    if backend == "sm_90":
        triton.runtime.driver.set_active(AbsentHopper())
    if backend != "gpu":
        triton_adapt.install("cpu" if backend == "cpu" else "cuda")
    elif not torch.version.hip:
        emulation.install("cuda")
        triton_adapt.install("cuda")
    autotuning.install()
