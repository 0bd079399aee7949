"""Which back end to use, decided without starting a GPU runtime, since a process that has started one cannot fork."""

from pathlib import Path

from harness.errors import HarnessError
from harness.model.targets import GPU_MODELS
from harness.portable.observe import Backend

# These are PCI vendor ids.
AMD = "0x1002"
NVIDIA = "0x10de"
_GPU_CLASSES = ("0x03", "0x12")  # display controllers and processing accelerators

INFINITY_CACHE = {gpu.arch: gpu.infinity_cache for gpu in GPU_MODELS}
# Some drivers call every card "AMD Radeon Graphics". The MI350X is the MI355X's chip at a lower clock.
_AMD_NAMES = {(gpu.arch, gpu.units): f"AMD Instinct {gpu.series} series" for gpu in GPU_MODELS if gpu.series}

_CPU_INSTEAD = "or pass --device cpu to emulate"


def gpu_vendors(root: Path = Path("/")) -> set[str]:
    """Return the PCI vendors of this machine's GPUs."""
    vendors = set()
    if (root / "dev/kfd").exists():
        vendors.add(AMD)
    if (root / "dev/nvidiactl").exists():
        vendors.add(NVIDIA)
    for device in root.glob("sys/bus/pci/devices/*"):
        if (device / "class").read_text().startswith(_GPU_CLASSES):
            vendors.add((device / "vendor").read_text().strip())
    return vendors


def choose_backend(wanted: str, torch_for: Backend, nvidia_visible: bool, vendors: set[str]) -> Backend:
    """`wanted` is auto, cpu or cuda:N, and `torch_for` the back end that the installed torch was built for."""
    if wanted == "cpu":
        return "cpu"
    if torch_for == "cuda" and nvidia_visible:
        return "cuda"
    if torch_for == "rocm" and (AMD in vendors or wanted != "auto"):
        return "rocm"
    if AMD in vendors:
        raise HarnessError(
            "This machine has an AMD GPU, but the installed torch is not a ROCm build. Install torch for ROCm "
            f"(docs/install.md) or use AMD's rocm/pytorch container, {_CPU_INSTEAD}."
        )
    if wanted != "auto":
        cause = "the installed torch is a CPU build" if torch_for == "cpu" else "torch sees no GPU"
        raise HarnessError(f"--device {wanted}: {cause}. See `harness doctor`, {_CPU_INSTEAD}.")
    return "cpu"


def device_name(reported: str, arch: str, units: int) -> str:
    """Return an AMD GPU's name, from its architecture and size if the driver's name says nothing."""
    if "MI3" in reported:
        return reported
    return _AMD_NAMES.get((arch, units), reported or arch)
