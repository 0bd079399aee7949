"""What the tests of aiter's stand-in share. They run under `in_worker`, where "cuda" is whichever device is in use."""

import tempfile
from pathlib import Path

import torch
import triton
import triton.language as tl

from harness.portable import aiter, observe
from harness.portable.aiter_files import setup
from harness.problem.mxfp4.formats import quantise
from harness.problem.mxfp4.inputs import pack
from harness.problem.mxfp4.layouts import shuffle_scales
from harness.problem.mxfp4.reference import reference
from tests import golden

_folders = []


@triton.jit
def decode_without_ptx(words, scales, PLANE: tl.constexpr):
    nibbles = (words.to(tl.int32) >> (4 * PLANE)) & 15
    tiny = ((nibbles & 8) << 28 | (nibbles & 7) << 22).to(tl.float32, bitcast=True)
    return (tiny * 2.0**126 * scales).to(tl.bfloat16)


def install(source=None, binaries=False):
    """Install and return `aiter`. It is all stand-in, unless it is given a checkout or the binaries.

    With no GPU, the stand-in's NVIDIA kernel runs with its PTX written in Triton.
    """
    driver = triton.runtime.driver.active
    _folders.append(tempfile.TemporaryDirectory())
    backend = "cuda" if driver.get_current_target().backend == "cuda" else "cpu"
    aiter.install(backend, Path(_folders[-1].name), source)
    observe.take()  # this function asked which GPU there is
    if not binaries:
        setup.binaries = None
    if type(driver).__name__ == "AbsentHopper":
        from harness.portable.aiter.standin.kernels import gemm

        gemm._decode = decode_without_ptx
    return __import__("aiter")


def warned(text):
    """Return whether a warning so far holds this text."""
    return any(text in warning for warning in observe.current().warnings)


class Problem:
    """One GEMM in every layout, made by the reference's code. Its sums are exact in float32, in any order."""

    def __init__(self, m, n, k):
        self.m, self.n, self.k = m, n, k
        self.data = pack(*(matrix.to("cuda") for matrix in golden.matrices({"m": m, "n": n, "k": k})))
        self.a, b, _, self.b_shuffled, self.b_scales_shuffled = self.data
        self.a_codes, self.a_scales = quantise(self.a)
        self.b_codes, self.b_scales = quantise(b)
        self.a_scales_shuffled = shuffle_scales(self.a_scales, 0xFF)
        self.expected = reference(self.data)

    @property
    def a4w4(self):
        """The first four arguments of the ASM and CK GEMMs."""
        a = self.a_codes.view(torch.float4_e2m1fn_x2)
        a_scales = self.a_scales_shuffled.view(torch.float8_e8m0fnu)
        return a, self.b_shuffled, a_scales, self.b_scales_shuffled

    @property
    def preshuffled(self):
        """w and w_scales of the Triton GEMMs."""
        scales = self.b_scales_shuffled.view(torch.uint8)
        return self.b_shuffled.view(torch.uint8).view(self.n // 16, -1), scales.view(len(scales) // 32, -1)

    def output(self, dtype=torch.bfloat16):
        """Return an output that is full of sevens, with its rows padded to a multiple of 32."""
        return torch.full((triton.cdiv(self.m, 32) * 32, self.n), 7.0, dtype=dtype, device="cuda")

    def is_answer(self, out):
        return torch.equal(out[: self.m], self.expected)
