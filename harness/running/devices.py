"""What `--device` means, and how a process is kept to one device."""

import os
import re
import subprocess
import sys
from collections.abc import Mapping

from harness.errors import HarnessError

# Counting starts the GPU runtime, so it needs a process of its own. `-I` would hide a torch on PYTHONPATH.
_COUNT = "import sys; sys.path = [entry for entry in sys.path if entry]; import torch; print(torch.cuda.device_count())"


def parse_device(text: str) -> str:
    """Return the device as auto, cpu, cpu:N or cuda:N. torch calls AMD's GPUs cuda too."""
    word = text.strip().lower()
    if word in ("auto", "cpu"):
        return word
    if match := re.fullmatch(r"(?:cuda|rocm|hip|gpu)(?::([0-9]{1,2}))?|([0-9]{1,2})", word):
        return f"cuda:{int(match[1] or match[2] or 0)}"
    if match := re.fullmatch(r"cpu:([0-9]{1,4})", word):
        cores = len(os.sched_getaffinity(0))
        if int(match[1]) >= cores:
            raise HarnessError(f"--device {word}: this process may use {cores} core(s), numbered from 0.")
        return f"cpu:{int(match[1])}"
    raise HarnessError(f"--device {text}: not a device. Use auto, cpu, cuda, or a GPU's number such as 0 or cuda:0.")


def parse_devices(text: str) -> list[str]:
    """Return the devices of a list with commas. The word `all` stays as it is."""
    if text.strip().lower() == "all":
        return ["all"]
    names = list(dict.fromkeys(parse_device(word) for word in text.strip(", ").split(",")))
    only_gpus = all(name.startswith("cuda:") for name in names)
    only_cores = all(name.startswith("cpu:") for name in names)
    if len(names) > 1 and not only_gpus and not only_cores:
        raise HarnessError(f"--device {text}: list either GPUs, as in 0,1,2, or CPU cores, as in cpu:0,cpu:1.")
    return names


def count_gpus() -> int:
    """Return how many GPUs torch sees under the *_VISIBLE_DEVICES variables."""
    asked = subprocess.run([sys.executable, "-c", _COUNT], capture_output=True, text=True, check=False)
    if asked.returncode:
        raise HarnessError(f"torch could not count the GPUs: {last_line(asked.stderr)}. See `harness doctor`.")
    return int(asked.stdout.split()[-1])


def last_line(output: str) -> str:
    """Return the last line that a failed process printed, which usually names the cause."""
    lines = output.strip().splitlines()
    return lines[-1] if lines else "it exited without an error message"


def only_gpu(index: int, environment: Mapping[str, str]) -> dict[str, str]:
    """Return variables under which a process sees only one GPU: the one that `environment` shows at `index`.

    So a variant that says "cuda" or "cuda:0" cannot stray onto another worker's GPU. ROCR_VISIBLE_DEVICES stays as it
    is: it acts first, and the other two count within what it leaves. HIP reads CUDA's variable where its own is unset.
    """

    def entry(mask: str | None) -> str:
        if mask is None:
            return str(index)
        entries = mask.split(",")
        return entries[index].strip() if index < len(entries) else "-1"

    cuda = environment.get("CUDA_VISIBLE_DEVICES")
    hip = environment.get("HIP_VISIBLE_DEVICES", cuda)
    return {"CUDA_VISIBLE_DEVICES": entry(cuda), "HIP_VISIBLE_DEVICES": entry(hip)}
