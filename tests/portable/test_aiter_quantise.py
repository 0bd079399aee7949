"""The stand-in's quantisers, layouts and device functions, against the golden vectors and the reference."""

import pytest
import torch
import triton
import triton.language as tl

from harness.portable import observe
from harness.problem.mxfp4.formats import dequantise, quantise
from harness.problem.mxfp4.layouts import unshuffle_scales
from tests import golden
from tests.portable.aiter_worker import install, warned
from tests.portable.triton_worker import in_worker


def golden_blocks():
    """Return the golden blocks' values as a tensor, and their packed codes and scale bytes as lists."""
    values = torch.tensor([block["values"] for block in golden.BLOCKS], dtype=torch.bfloat16, device="cuda")
    codes = [list(bytes.fromhex(block["packed_hex"])) for block in golden.BLOCKS]
    scale_bytes = [[block["scale"]] for block in golden.BLOCKS]
    return values, codes, scale_bytes


def as_bytes(tensor):
    return tensor.view(torch.uint8)


@pytest.mark.triton
@in_worker("cpu", "sm_90", "gpu")
def test_the_references_quantiser_gives_the_golden_blocks_with_column_major_scales():
    quantiser = install().ops.triton.quant.dynamic_mxfp4_quant
    values, codes, scale_bytes = golden_blocks()
    packed, scales = quantiser(values)
    assert (packed.tolist(), scales.tolist()) == (codes, scale_bytes)

    strided = golden.matrix(100, 5, 1).to("cuda").T
    packed, scales = quantiser(strided)
    expected_packed, expected_scales = quantise(torch.nn.functional.pad(strided, (0, 28)))
    assert torch.equal(packed, expected_packed[:, :50])
    assert torch.equal(scales, expected_scales)
    assert (packed.stride(), scales.stride(), scales.dtype) == ((50, 1), (1, 5), torch.uint8)


@in_worker("cpu", "gpu")
def test_layouts_match_the_golden_case():
    aiter = install()
    case = min(golden.CASES, key=lambda case: case["n"] * case["k"])
    packed, scales = aiter.ops.triton.quant.dynamic_mxfp4_quant(golden.matrices(case)[1].to("cuda"))
    shuffled = aiter.ops.shuffle.shuffle_weight(packed.view(aiter.dtypes.fp4x2))
    assert golden.digest(shuffled) == case["sha256"]["B_shuffle"]
    assert shuffled.is_shuffled
    assert shuffled.dtype == aiter.dtypes.fp4x2

    shuffle = aiter.utility.fp4_utils.e8m0_shuffle
    shuffled_scales = shuffle(scales.view(aiter.dtypes.fp8_e8m0))
    assert shuffled_scales.dtype == aiter.dtypes.fp8_e8m0
    assert len(shuffled_scales) % 256 == 0
    assert torch.equal(unshuffle_scales(as_bytes(shuffled_scales), *scales.shape), scales)
    assert shuffle(None) is None
    for refused in (lambda: shuffle(scales[0]), lambda: aiter.ops.shuffle.shuffle_weight(packed[:, :16])):
        with pytest.raises(AssertionError):
            refused()


@pytest.mark.triton
@in_worker("cpu", "gpu")
def test_rounding_is_the_references_at_every_scale():
    generator = torch.Generator().manual_seed(0)
    largest = torch.arange(0, 0x7F60, dtype=torch.int32)[:, None]
    below = torch.randint(0, 1024, (len(largest), 32), generator=generator, dtype=torch.int32)
    below[:, 0] = 0
    signs = torch.randint(0, 2, below.shape, generator=generator, dtype=torch.int32) << 15
    bits = (largest - below).clamp(min=0) | signs
    x = bits.to(torch.int16).view(torch.bfloat16).view(-1, 256).to("cuda")
    assert all(map(torch.equal, install().ops.triton.quant.dynamic_mxfp4_quant(x), quantise(x)))


@in_worker("cpu", "sm_90", "gpu")
def test_the_hip_quantiser_raises_its_scale_from_one_and_a_half():
    aiter = install()
    x = torch.tensor([5.96875, 6.0, 6.96875, 7.0], dtype=torch.bfloat16, device="cuda")[:, None].repeat(1, 32)
    quantiser = aiter.get_hip_quant(aiter.QuantType.per_1x32)
    assert as_bytes(quantiser(x)[1]).tolist() == [[127], [128], [128], [128]]
    assert quantise(x)[1].tolist() == [[127], [127], [127], [128]]
    assert warned("mantissa of 1.5")
    wide = x.repeat(1, 8)
    packed, scales = (torch.zeros(size, dtype=torch.uint8, device="cuda") for size in ((4, 128), (32, 8)))
    aiter.ops.quant.dynamic_per_group_scaled_quant_fp4(packed, wide, scales, 32)
    assert torch.equal(unshuffle_scales(scales, 4, 8), as_bytes(quantiser(wide)[1]))
    assert scales.count_nonzero() == 32
    assert torch.equal(packed, as_bytes(quantiser(wide)[0]))
    with pytest.raises(RuntimeError, match="outside its output"):
        aiter.dynamic_per_group_scaled_quant_fp4(packed, wide, scales[:4].clone())
    with pytest.raises(ValueError, match="scale"):
        quantiser(x, scale=x)
    with pytest.raises(NotImplementedError):
        aiter.get_hip_quant(aiter.QuantType.per_128x128)(x)
    with pytest.raises(observe.Unsupported, match="per_Token"):
        aiter.get_hip_quant(aiter.QuantType.per_Token)(x)


@pytest.mark.triton
@in_worker("cpu", "sm_90", "gpu")
def test_kernels_and_device_functions_give_the_golden_blocks():
    aiter = install()
    quant = aiter.ops.triton.quant

    @triton.jit
    def through_device_function(x_ptr, packed_ptr, scales_ptr):
        row = tl.program_id(0)
        packed, scales = quant._mxfp4_quant_op(tl.load(x_ptr + row * 32 + tl.arange(0, 32)[None, :]), 32, 1, 32)
        tl.store(packed_ptr + row * 16 + tl.arange(0, 16)[None, :], packed)
        tl.store(scales_ptr + row + tl.arange(0, 1)[None, :], scales)

    values, codes, scale_bytes = golden_blocks()
    m = len(values)
    packed, scales = (torch.zeros((m, width), dtype=torch.uint8, device="cuda") for width in (16, 1))
    through_device_function[(m,)](values, packed, scales)
    assert (packed.tolist(), scales.tolist()) == (codes, scale_bytes)
    assert not observe.current().warnings

    packed = packed.zero_()
    scales = torch.zeros((256, 8), dtype=torch.uint8, device="cuda")
    aiter.fp4_utils._dynamic_mxfp4_quant_kernel_asm_layout[1, 8](
        values, packed, scales, 32, 1, 16, 1, 8, 1, m, 32, 1, 32, 8, 32, 32, 0, SHUFFLE=True
    )
    assert unshuffle_scales(scales, m, 1).tolist() == scale_bytes
    assert warned("ties away from zero")

    ties = [0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5, 6, -0.25, -2.5, 0.2490234375, 4.96875]
    values[0] = torch.tensor(ties + [0] * 20, device="cuda")
    aiter.fp4_utils._dynamic_mxfp4_quant_kernel_asm_layout[1, 8](
        values, packed, scales, 32, 1, 16, 1, 8, 1, m, 32, 1, 32, 8, 32, 32, 0, SHUFFLE=True
    )
    rounded = dequantise(packed[:1], unshuffle_scales(scales, 1, 1))
    assert rounded[0, :12].tolist() == [0.5, 1, 1.5, 2, 3, 4, 6, 6, -0.5, -3, 0, 4]
