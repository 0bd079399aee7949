"""What is installed on the pretended ROCm machine. None of it is AMD's code."""

from tests.portable.made_up_aiter import write
from tests.portable.test_real_aiter import FILES

# As in aiter, importing the package puts the checkout on the import path, and imports Python from its csrc.
_DEVELOP_INSTALL = {
    **{f"aiter/{name}": text for name, text in FILES.items()},
    "aiter/__init__.py": """\
import pathlib, sys
sys.path.insert(0, str(pathlib.Path(__file__).parents[1]))
import csrc.cpp_itfs.utils
from aiter.jit.core import AITER_CONFIGS
from aiter.ops.triton import gemm
from aiter.ops.triton.scale import scale
""",
    "aiter/ops/triton/scale.py": """\
import triton, triton.language as tl

@triton.jit
def scale_kernel(x):
    places = x + tl.arange(0, 256)
    tl.store(places, tl.load(places) * 1)

def scale(x):
    scale_kernel[(1,)](x)
    return x
""",
    "csrc/cpp_itfs/utils.py": "",
    "amd_aiter.egg-info/PKG-INFO": "Metadata-Version: 2.1\nName: amd-aiter\nVersion: 0.1.0\n",
}

# What the real aiter needs of ROCm before it can be imported: two programs, and its compiled enumerations.
_ROCM = {
    "bin/hipconfig": "#!/bin/sh\necho 7.1.0\n",
    "bin/rocminfo": "#!/bin/sh\nprintf 'Agent 1\\nName: gfx950\\nDevice Type: GPU\\nCompute Unit: 256\\n'\n",
    "built/module_aiter_enum.py": """\
import enum

ActivationType = enum.IntEnum("ActivationType", "No Silu Gelu Swiglu", start=-1)
QuantType = enum.IntEnum("QuantType", "No per_Tensor per_Token per_1x32 per_1x128 per_128x128", start=0)
ActivationType.__doc__ = QuantType.__doc__ = "Members:"
""",
}


def develop_install(folder):
    """Write a small aiter as `setup.py develop` leaves it, and return its folder."""
    write(folder, _DEVELOP_INSTALL)
    return folder


def rocm_for_real_aiter(folder):
    """Write the least of ROCm under which the leaderboard's aiter imports, and return the variables that name it."""
    write(folder, _ROCM)
    for program in (folder / "bin").iterdir():
        program.chmod(0o755)
    return {"ROCM_PATH": folder, "AITER_JIT_DIR": folder / "built", "PYTHONDONTWRITEBYTECODE": 1}
