"""Let code that says "cuda" run on a machine with no GPU. Its tensors live on the CPU.

Questions (is there a GPU, where is this tensor) get an MI355X's answer from a variant, and the truth from torch, Triton
and the harness, which would otherwise go looking for the GPU. Functions are replaced one by one: a torch function mode
would tax every call, and look like one that a variant left behind.
"""

from harness.portable.cuda_on_cpu import compiler, operators, runtime, tensors
from harness.portable.cuda_on_cpu.host import PinnedTensor, is_host, refuse_host_pointers

__all__ = ["PinnedTensor", "install", "is_host", "refuse_host_pointers"]


def install() -> None:
    tensors.install()
    runtime.install()
    compiler.install()
    operators.install()
