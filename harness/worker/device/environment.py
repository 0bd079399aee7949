"""Describe the device. This starts the GPU runtime, so it runs in a process of its own."""

import importlib.metadata
import importlib.util
import os
import platform
import re
from pathlib import Path
from typing import Any

import torch

from harness.config.aiter import Checkout
from harness.errors import HarnessError
from harness.model.messages import DeviceFound
from harness.model.records import Environment
from harness.model.targets import GFX950
from harness.portable.observe import Backend
from harness.worker.device import hardware, monitor

_TRITON_DISTRIBUTIONS = ("amd-triton", "triton", "triton-rocm", "pytorch-triton-rocm", "pytorch-triton")


def describe(backend: Backend, device: torch.device, wanted: str) -> DeviceFound:
    environment = Environment(
        device="",
        backend=backend,
        python=platform.python_version(),
        torch=str(torch.__version__),
        triton=_triton_version(),
    )
    if backend == "cpu":
        return _describe_cpu(environment, wanted)
    return _describe_gpu(environment, device)


def architecture(properties: Any) -> str:
    """Return a name such as gfx950 or sm_90, from torch's properties of a device."""
    if torch.version.hip:
        return str(properties.gcnArchName.split(":")[0])
    return f"sm_{properties.major}{properties.minor}"


def _describe_cpu(environment: Environment, wanted: str) -> DeviceFound:
    model = re.search(r"^model name\s*:\s*(.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    environment.arch = platform.machine()
    environment.device = f"CPU ({model[1] if model else environment.arch})"
    environment.units = len(os.sched_getaffinity(0))
    warnings: dict[str, str] = {}
    if wanted == "auto" and hardware.NVIDIA in hardware.gpu_vendors():
        unused = "this machine has an NVIDIA GPU that torch cannot use, so this ran on the CPU; see `harness doctor`"
        warnings[unused] = "other-device"
    return DeviceFound(environment, "cpu", "cpu", warnings)


def _describe_gpu(environment: Environment, device: torch.device) -> DeviceFound:
    rocm = environment.backend == "rocm"
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if count == 0:
        remedy = "access to /dev/kfd and /dev/dri (groups render and video)" if rocm else "the driver's version"
        raise HarnessError(f"torch cannot open a GPU. Check {remedy}, or pass --device cpu to emulate.")
    if device.index >= count:
        raise HarnessError(f"--device {device}: torch sees {count} GPU(s), numbered from 0.")
    properties = torch.cuda.get_device_properties(device)
    environment.units = properties.multi_processor_count
    environment.arch = architecture(properties)
    environment.memory = properties.total_memory
    warnings: dict[str, str] = {}
    if rocm:
        environment.device = hardware.device_name(properties.name, environment.arch, environment.units)
        environment.last_level_cache = hardware.INFINITY_CACHE.get(environment.arch)
        environment.runtime = torch.version.hip
        environment.aiter = _real_aiter()
        if environment.arch != GFX950:
            older = f"this GPU is {environment.arch}; MXFP4 instructions and aiter's FP4 GEMMs need gfx950"
            warnings[older] = "other-device"
    else:
        environment.device = properties.name
        environment.last_level_cache = properties.L2_cache_size
        environment.runtime = torch.version.cuda
    try:
        environment.driver = monitor.attach(device).driver()
    except monitor.Unavailable as error:
        warnings |= error.warning
    return DeviceFound(environment, str(device), monitor.bus_address(device), warnings)


def _real_aiter() -> str:
    """Return aiter's version. The package is not imported, since its first import builds for minutes."""
    spec = importlib.util.find_spec("aiter")
    folders = spec.submodule_search_locations if spec else None
    packages = [Path(folder) for folder in folders or [] if (Path(folder) / "ops").is_dir()]
    if not packages:
        if spec:
            cause = "The installed `aiter` is not AMD's (PyPI's package of that name is unrelated)"
        else:
            cause = "aiter is not installed"
        raise HarnessError(
            f"{cause}, and an AMD GPU needs it. Install it from github.com/ROCm/aiter (docs/install.md), "
            "or pass --device cpu to emulate."
        )
    checkout = Checkout(packages[0].resolve())
    if (checkout.root / "csrc").is_dir():  # a develop install, whose metadata knows nothing of later commits and edits
        return checkout.version
    return _version("amd-aiter", "aiter") or checkout.version


def _triton_version() -> str | None:
    """Return the version of Triton's distribution, which names the build. Failing that, ask the package."""
    if importlib.util.find_spec("triton") is None:
        return None
    return _version(*_TRITON_DISTRIBUTIONS) or str(importlib.import_module("triton").__version__)


def _version(*distributions: str) -> str | None:
    """Return the version of the first of these that is installed."""
    for distribution in distributions:
        try:
            return importlib.metadata.version(distribution)
        except importlib.metadata.PackageNotFoundError:
            continue
    return None
