"""What `import aiter` gives: the stand-in, a refusal by name, or the Triton code of a checkout."""

import importlib
import inspect
import sys
from pathlib import Path

import pytest
import torch
import triton
import triton.language as tl

from harness.config.aiter import how_to_get_checkout
from harness.errors import HarnessError
from harness.portable import emulation, observe
from harness.portable.aiter.exports import MODULES
from harness.portable.aiter.missing import Lacking
from harness.portable.install import install as install_for_variant
from tests.portable.aiter_worker import install
from tests.portable.made_up_aiter import made_up_checkout, write
from tests.portable.triton_worker import in_worker


@in_worker("cpu")
def test_every_name_resolves_though_another_aiter_was_imported(tmp_path):
    write(tmp_path, {"aiter/__init__.py": "", "aiter/ops.py": ""})
    sys.path.insert(0, str(tmp_path))
    importlib.import_module("aiter.ops")
    aiter = install()
    for module, names in MODULES.items():
        for name in names:
            assert not isinstance(getattr(importlib.import_module(module), name), Lacking)
    assert {"gemm_a4w4", "dtypes", "QuantType"} <= set(aiter.__all__)
    with pytest.raises(ModuleNotFoundError):  # in aiter too, it is only an attribute
        importlib.import_module("aiter.dtypes")
    assert observe.take() == observe.Observed()


@in_worker("cpu")
def test_what_we_lack_is_unsupported_when_used_even_if_caught():
    aiter = install()
    try:
        from aiter.jit.core import bd_dir
        from aiter.ops.triton._triton_kernels.gemm.basic.gemm_a16wfp4 import _gemm_a16wfp4_kernel
        from aiter.ops.triton.gluon.gemm_afp4wfp4 import gemm_afp4wfp4
    except ImportError:
        pytest.fail("a submission would fall back here, and not on an MI355X")
    assert observe.take() == observe.Observed()
    for name, use in {
        "aiter.jit.core.bd_dir": lambda: f"{bd_dir}/ck",
        f"_gemm_a16wfp4_kernel ({how_to_get_checkout()})": lambda: _gemm_a16wfp4_kernel[(1,)](),
        f"gemm_a16wfp4.gemm_a16wfp4 ({how_to_get_checkout()})": aiter.ops.triton.gemm.basic.gemm_a16wfp4.gemm_a16wfp4,
        f"fp4_utils.mxfp4_to_f32 ({how_to_get_checkout()})": aiter.fp4_utils.mxfp4_to_f32,
        "fp4_utils.dynamic_mxfp4_quant": lambda: aiter.get_triton_quant(aiter.QuantType.per_1x32)(None),
        "gluon.gemm_afp4wfp4.gemm_afp4wfp4": gemm_afp4wfp4,
        "aiter.gemm_a8w8": lambda: aiter.gemm_a8w8(),
    }.items():
        with pytest.raises(observe.Unsupported):
            use()
        assert name in observe.take().unsupported[0]


@pytest.mark.triton
@in_worker("cpu", "sm_90")
def test_a_device_function_that_we_lack_makes_a_kernel_unsupported():
    install()
    from aiter.ops.triton.utils._triton.pid_preprocessing import remap_xcd

    @triton.jit
    def without(out_ptr):
        tl.store(out_ptr, 1)

    @triton.jit
    def renumber(out_ptr):
        tl.store(out_ptr, remap_xcd(tl.program_id(0), 8))

    out = torch.zeros(1, dtype=torch.int32, device="cuda")
    without[(1,)](out)
    assert not observe.current().unsupported
    with pytest.raises(observe.Unsupported):
        renumber[(1,)](out)
    assert observe.current().unsupported == [f"{remap_xcd.__name__} ({how_to_get_checkout()})"]
    assert not emulation.take().errors


@in_worker("cpu")
def test_questions_get_an_answer_and_spoil_no_verdict():
    aiter = install()
    assert inspect.unwrap(aiter) is aiter
    assert inspect.getmembers(aiter.ops)
    assert inspect.getmodule(compile("", "elsewhere.py", "exec")) is None  # it looks at every module's file
    assert hasattr(aiter, "__file__")
    assert hasattr(aiter, "get_torch_quant"), "a submission would fall back here, and not on an MI355X"
    assert observe.take() == observe.Observed()


@in_worker("cpu")
def test_a_patch_that_the_stand_in_would_ignore_is_unsupported():
    aiter = install()
    x = torch.ones((1, 32), device="cuda")
    aiter.ops.triton.quant.dynamic_mxfp4_quant(x)
    aiter.ops.triton._triton_kernels.quant.quant._mxfp4_quant_op = None
    observe.take()
    with pytest.raises(observe.Unsupported, match=r"replacing .*_mxfp4_quant_op .*harness setup"):
        aiter.ops.triton.quant.dynamic_mxfp4_quant(x)
    lacking = importlib.import_module("aiter.ops.triton.utils.gemm_config_utils")
    with pytest.raises(observe.Unsupported, match=r"replacing .*get_gemm_config .*harness setup"):
        lacking.get_gemm_config = dict


@in_worker("cpu")
def test_the_leaderboards_path_leads_to_the_tuning_table_and_never_to_our_files():
    aiter = install()
    table = Path(aiter.__file__).parent / "configs" / "a4w4_blockscale_tuned_gemm.csv"
    assert table.samefile("/home/runner/aiter/aiter/configs/a4w4_blockscale_tuned_gemm.csv")
    assert table.read_text().startswith("cu_num,")
    for lacking in (aiter.utility.fp4_utils.__file__, "/home/runner/aiter/hsa/gfx950/bf16gemm/any.co"):
        with pytest.raises(observe.Unsupported, match="harness setup"):
            Path(lacking).read_bytes()
    with pytest.raises(observe.Unsupported, match="harness setup"):
        Path("/home/runner/aiter/aiter/ops/triton/configs/gemm/gfx950-GEMM-AFP4WFP4.json").write_text("{}")


CHECKOUT = {
    "../hsa/gfx950/other.co": "machine code",
    "ops/triton/__init__.py": "",
    "ops/triton/configs/gemm/shipped.json": "{}",
    "ops/triton/utils/_triton/arch_info.py": "def get_arch(): return 90\ndef is_fp4_avail(): return get_arch() != 90",
    "ops/triton/utils/core.py": "import os\nAITER_TRITON_CONFIGS_PATH = os.path.dirname(__file__) + '/../configs'",
    "ops/triton/private.py": inspect.cleandoc("""
        import triton, triton.language as tl
        from aiter.jit.utils.torch_guard import torch_compile_guard

        @triton.jit
        def _kernel(out_ptr):
            tl.store(out_ptr, 5)

        @torch_compile_guard(gen_fake=None)
        def fill(out):
            _kernel[(1,)](out)
    """),
}


@in_worker("cpu", "gpu")
def test_a_checkout_supplies_the_triton_code_and_is_left_untouched(tmp_path):
    write(made_up_checkout(tmp_path) / "aiter", CHECKOUT)
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(HarnessError, match="holds no aiter/ops/triton"):
        install(tmp_path / "elsewhere")
    aiter = install(tmp_path)
    from aiter.ops.triton.private import fill
    from aiter.ops.triton.utils._triton.arch_info import is_fp4_avail
    from aiter.ops.triton.utils.core import AITER_TRITON_CONFIGS_PATH

    out = torch.zeros(1, dtype=torch.int32, device="cuda")
    fill(out)
    assert out.item() == 5
    assert is_fp4_avail()
    torch.ops.aiter.fill(out.zero_())
    assert out.item() == 5
    assert Path("/home/runner/aiter/hsa/gfx950/other.co").read_text() == "machine code"
    assert not hasattr(aiter, "layer_nrom")
    assert not observe.current().unsupported
    for use in (lambda: aiter.layer_norm(out), lambda: Path(aiter.core.get_asm_dir(), "other.co").write_text("")):
        with pytest.raises(observe.Unsupported, match="build"):
            use()
    Path(AITER_TRITON_CONFIGS_PATH, "gemm", "shipped.json").unlink()
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("aiter.ops.triton.gemm_a16wfp4")
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("target", ["sm_90", "any"])
@in_worker("sm_90")
def test_a_problems_reference_finds_aiter_beside_a_variant_for_nvidia(tmp_path, target):
    install_for_variant("cuda", tmp_path, target)
    from aiter.ops.shuffle import shuffle_weight

    assert shuffle_weight(torch.zeros(16, 32, dtype=torch.uint8), layout=(16, 16)).shape == (16, 32)
