"""Workers on ROCm get their own aiter configs. The package here is laid out like aiter, and finds files as it does."""

import os
import subprocess
import sys

import pytest

FILES = {
    "__init__.py": "from aiter.jit.core import AITER_CONFIGS\nfrom aiter.ops.triton import gemm",
    "configs/a4w4_blockscale_tuned_gemm.csv": "shipped\n",
    "ops/triton/configs/gemm/default.json": "{}",
    "ops/triton/gemm.py": "from aiter.ops.triton.utils.core import AITER_TRITON_CONFIGS_PATH",
    "ops/triton/utils/core.py": """
import os
AITER_TRITON_CONFIGS_PATH = os.path.abspath(os.path.dirname(__file__) + "/../configs")
""",
    "jit/core.py": """
import os, pathlib
ROOT = pathlib.Path(__file__).parents[2]
AITER_CONFIG_GEMM_A4W4 = os.getenv("AITER_CONFIG_GEMM_A4W4", f"{ROOT}/aiter/configs/a4w4_blockscale_tuned_gemm.csv")

class AITER_CONFIG:
    @property
    def AITER_CONFIG_GEMM_A4W4_FILE(self):
        return self.update_config_files(os.getenv("AITER_CONFIG_GEMM_A4W4") or AITER_CONFIG_GEMM_A4W4, "a4w4")

    def update_config_files(self, paths, name):
        if ":" not in paths:
            return paths
        sources = [pathlib.Path(path) for path in paths.split(":")]
        (ROOT / f"{name}.csv").write_text("".join(source.read_text() for source in sources))
        sources[-1].write_text("rewritten")
        return f"{ROOT}/{name}.csv"

AITER_CONFIGS = AITER_CONFIG()
""",
}


@pytest.fixture
def package(tmp_path):
    for name, text in FILES.items():
        path = tmp_path / "aiter" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return tmp_path / "aiter"


def worker(package, name, script, **environment):
    """Run a script in a process that is isolated as a worker of this name is, and return what it prints."""
    start = f"""
from pathlib import Path
from harness.portable import observe, real_aiter
real_aiter.isolate(Path({str(package.parent / name)!r}))
"""
    search = os.pathsep.join([str(package.parent), *sys.path])
    environment = {**os.environ, "PYTHONPATH": search, "HARNESS_CACHE": str(package.parent / "cache"), **environment}
    return subprocess.check_output([sys.executable, "-c", start + script], env=environment, text=True).strip()


def unchanged(package):
    return all((package / name).read_text() == text for name, text in FILES.items())


def test_what_one_worker_writes_reaches_neither_aiter_nor_another(package):
    script = """
import aiter
configs, table = Path(aiter.gemm.AITER_TRITON_CONFIGS_PATH, "gemm"), Path(aiter.jit.core.AITER_CONFIG_GEMM_A4W4)
print(*(path.name for path in configs.iterdir()), Path(aiter.AITER_CONFIGS.AITER_CONFIG_GEMM_A4W4_FILE).read_text())
(configs / "mine.json").write_text("{}")
table.write_text("mine")
assert Path(aiter.AITER_CONFIGS.AITER_CONFIG_GEMM_A4W4_FILE).read_text() == "mine"
"""
    assert [worker(package, name, script) for name in ("one", "two")] == ["default.json shipped"] * 2
    assert unchanged(package)


def test_a_merged_table_outlasts_the_next_workers_merge(package):
    merged = []
    for name in ("one", "two"):
        table = package.parent / f"{name}.csv"
        table.write_text(f"{name}\n")
        paths = f"{table}:{package}/configs/a4w4_blockscale_tuned_gemm.csv"
        script = "import aiter; print(aiter.AITER_CONFIGS.AITER_CONFIG_GEMM_A4W4_FILE)"
        merged.append(package / worker(package, name, script, AITER_CONFIG_GEMM_A4W4=paths))
    assert [path.read_text() for path in merged] == ["one\nshipped\n", "two\nshipped\n"]
    assert unchanged(package)


def test_a_module_that_is_reloaded_keeps_the_workers_own_folder(package):
    script = """
import importlib, aiter
print(importlib.reload(aiter.jit.core).AITER_CONFIG_GEMM_A4W4)
"""
    assert worker(package, "one", script).startswith(str(package.parent / "one"))


def test_nothing_is_copied_for_a_variant_that_does_not_import_aiter(package):
    worker(package, "one", "")
    assert not (package.parent / "one").exists()


def test_an_unknown_way_of_merging_is_reported(package):
    (package / "jit/core.py").write_text("AITER_CONFIGS = None")
    assert "unknown way" in worker(package, "one", "import aiter; print(observe.take().warnings)")


@pytest.mark.parametrize(("name", "is_known"), [("core", True), ("config_utils", True), ("paths", False)])
def test_triton_configs_are_isolated_under_either_name_and_any_other_is_reported(package, name, is_known):
    module = (package / "ops/triton/utils/core.py").rename(package / f"ops/triton/utils/{name}.py")
    module.write_text(module.read_text() + "GEMM = Path(AITER_TRITON_CONFIGS_PATH, 'gemm')")
    module.write_text("from pathlib import Path\n" + module.read_text())
    (package / "ops/triton/gemm.py").write_text(f"from aiter.ops.triton.utils.{name} import GEMM")
    printed = worker(package, "one", "import aiter; print(aiter.gemm.GEMM, observe.take().warnings)")
    if is_known:
        assert printed == f"{package.parent}/one/triton/gemm []"
    else:
        assert "finds its Triton configs in an unknown way" in printed


def test_tuning_tables_that_cannot_be_isolated_are_reported(package):
    (package / "jit/core.py").rename(package / "jit/tables.py")
    (package / "__init__.py").write_text("import aiter.jit.tables")
    assert "finds its tuning tables in an" in worker(package, "one", "import aiter; print(observe.take().warnings)")
