"""The GPU models that the harness knows, and the back ends that it runs on."""

import re
from dataclasses import dataclass
from typing import Literal

BackendName = Literal["rocm", "cuda", "cpu"]
Fidelity = Literal["native", "ported", "emulated"]

GFX950 = "gfx950"
ANY_TARGET = "any"  # the target of a variant that is written for no chip in particular


@dataclass(frozen=True)
class Backend:
    """What differs between ROCm, CUDA and a CPU."""

    fidelity: Fidelity  # at which a gfx950 variant runs there
    runtime: str
    units: str
    is_gpu: bool = True
    shares_gpu: bool = False  # several workers may have one GPU open

    @property
    def uses_stand_ins(self) -> bool:
        return self.fidelity != "native"


BACKENDS: dict[BackendName, Backend] = {
    # aiter's builds are shared, so a second worker would only wait on their locks.
    "rocm": Backend("native", "ROCm", "CUs"),
    "cuda": Backend("ported", "CUDA", "SMs", shares_gpu=True),
    "cpu": Backend("emulated", "CPU", "cores", is_gpu=False),
}


@dataclass(frozen=True)
class GpuModel:
    """A GPU as its data sheet has it. Peaks are dense, in the format that an MXFP4 GEMM multiplies in there."""

    name: str
    pattern: str  # finds it in the name that the driver reports
    arch: str
    units: int
    terabytes_per_second: float
    tflops: float
    format: str
    infinity_cache: int | None = None  # torch reports only the L2 in front of it
    series: str | None = None  # for drivers that call every card "AMD Radeon Graphics"

    @property
    def model(self) -> str:
        return model_key(self.name, self.arch if self.arch.startswith("gfx") else None, self.units)


MI355X = GpuModel("AMD Instinct MI355X", "MI355X", GFX950, 256, 8.0, 10_100, "MXFP4", 2**28, "MI350")
COMPUTE_UNITS = MI355X.units
SIMDS = 4  # in each of its compute units
LINE_BYTES = 128  # of its caches
GPU_MODELS = (
    MI355X,
    GpuModel("AMD Instinct MI300X", "MI300X", "gfx942", 304, 5.3, 1307, "bf16", 2**28, "MI300"),
    GpuModel("NVIDIA B200", "B200", "sm_100", 148, 7.7, 9000, "FP4"),
    GpuModel("NVIDIA H200", "NVIDIA H200", "sm_90", 132, 4.8, 989, "bf16"),
    GpuModel("NVIDIA H100 80GB HBM3", "H100 80GB HBM3", "sm_90", 132, 3.35, 989, "bf16"),
    GpuModel("NVIDIA A100-SXM4-80GB", "A100-SXM4-80GB", "sm_80", 108, 2.039, 312, "bf16"),
    GpuModel("NVIDIA L4", "L4", "sm_89", 58, 0.3, 121, "bf16"),
)


def gpu_model(device: str) -> GpuModel | None:
    """Return the model that a driver's name stands for. MIG slices and NVL boards have lower peaks, and give None."""
    if re.search(r"\b(MIG|NVL)\b", device, re.IGNORECASE):
        return None
    for gpu in GPU_MODELS:
        if re.search(rf"\b{gpu.pattern}\b", device, re.IGNORECASE):
            return gpu
    return None


def model_key(device: str, amd_arch: str | None, units: int | None) -> str:
    """Return a key that is equal for two devices whose times may be compared.

    An AMD GPU's name varies with the driver, so its architecture is used instead.
    """
    return f"{amd_arch or device}/{units}" if units else device


def runs_on(target: str, arch: str) -> bool:
    """Whether a variant for `target` runs on `arch`. One for gfx950 runs anywhere, on stand-ins if need be."""
    return target in (GFX950, ANY_TARGET, arch) or (arch.startswith("sm_") and target == f"{arch}a")
