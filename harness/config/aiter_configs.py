"""Tell which files of a checkout of aiter hold configurations of its dense MXFP4 GEMMs for gfx950.

These rules are wider than aiter's loaders, so that an audit also sees a file that is misnamed or misplaced.
"""

import re
from pathlib import Path, PurePosixPath

from harness.config.aiter import BINARIES_IN_CHECKOUT
from harness.model.audit import Family

BINARY_TABLE = (BINARIES_IN_CHECKOUT / "f4gemm_bf16_per1x32Fp4.csv").as_posix()
TRITON_CONFIGS = "aiter/ops/triton/configs"
TABLES = "aiter/configs"

_TRITON_FAMILIES: dict[str, Family] = {
    "gemm_afp4wfp4": "afp4wfp4",
    "gemm_afp4wfp4_preshuffled": "afp4wfp4_preshuffle",
    "gemm_a16wfp4": "a16wfp4",
    "gemm_a16wfp4_preshuffled": "a16wfp4_preshuffle",
}
_OPERATOR_IN_NAME = re.compile(r"(?:gfx950-)?(gemm-a(?:fp4|16)wfp4(?:_preshuffled)?)(?:-n.*)?", re.IGNORECASE)


def triton_family(name: str) -> Family | None:
    """Return the family whose Triton config file has this path in the checkout, or None if it is no such file."""
    path = PurePosixPath(name)
    if not path.is_relative_to(TRITON_CONFIGS) or path.suffix != ".json":
        return None
    if "gfx950" not in name or "gluon" in path.parts:
        return None
    if path.parent.name in _TRITON_FAMILIES:
        return _TRITON_FAMILIES[path.parent.name]
    operator = _OPERATOR_IN_NAME.fullmatch(path.stem)
    return _TRITON_FAMILIES[operator[1].lower().replace("-", "_")] if operator else None


def family_of_folder(name: str) -> Family | None:
    """Return the family for which a gfx950 file's folder is named, under any backend."""
    path = PurePosixPath(name)
    return _TRITON_FAMILIES.get(path.parent.name) if path.is_relative_to(f"{TRITON_CONFIGS}/gfx950") else None


def shape_in_name(name: str) -> tuple[int, int] | None:
    """Return the N and K for which a Triton config file is named."""
    match = re.search(r"-N=([1-9]\d*)-K=([1-9]\d*)\.json$", name)
    return (int(match[1]), int(match[2])) if match else None


def is_default(name: str) -> bool:
    """Return whether a Triton config file is named as the one for all shapes that have no file of their own."""
    return bool(re.search(r"(/DEFAULT|WFP4|_PRESHUFFLED)\.json$", name))


def is_tuning_table(name: str) -> bool:
    """Return whether this path in the checkout is a table of gemm_a4w4's tuned kernels."""
    path = PurePosixPath(name)
    return path.is_relative_to(TABLES) and path.match("*a4w4_blockscale_tuned*.csv")


def config_files(root: Path, family: Family) -> list[Path]:
    """Return the Triton config files of a family."""
    files = sorted((root / TRITON_CONFIGS).rglob("*.json"))
    return [file for file in files if triton_family(file.relative_to(root).as_posix()) == family]


def tuning_tables(root: Path) -> list[Path]:
    files = sorted((root / TABLES).rglob("*.csv"))
    return [file for file in files if is_tuning_table(file.relative_to(root).as_posix())]
