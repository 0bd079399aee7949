"""Make .venv ready: `python3 scripts/setup_venv.py [EXTRA ...]`. It uses the standard library alone.

If the Python that runs this has torch or Triton, .venv sees all of that Python's packages, also where it is itself a
venv, which `--system-site-packages` would miss. Only what is then still lacking is installed, so it works with no
network when all is present. The checkout is linked by a .pth file, which needs no build back end either.
"""

import compileall
import functools
import importlib.util
import json
import os
import shlex
import site
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"
# In this order, since some builds of torch bring a Triton. One that imports is kept, under whatever name it came.
DEFAULTS = {"torch": "torch==2.13.0", "triton": "triton==3.6.*"}
# clang 20, for the emulator and for HIP. Results say where it is lacking, so a machine with no network does without.
OPTIONAL = "ziglang"

# Python 3.10 has no TOML reader but pip's.
READ_PROJECT = """
import json, sys
toml = __import__("tomllib") if sys.version_info >= (3, 11) else __import__("pip._vendor.tomli", fromlist=["load"])
print(json.dumps(toml.load(open(sys.argv[1], "rb"))["project"]))
"""


def main(extras: list[str]) -> None:
    if sys.version_info < (3, 10):  # noqa: UP036 (this script is what an older Python meets first)
        sys.exit("error: mxfp4-harness needs Python 3.10 or newer. Name one: make PYTHON=python3.12")
    if sys.platform != "linux":
        sys.exit("error: kernels run on Linux only, as Triton does. Use the Dockerfile (docs/install.md).")
    if not PYTHON.exists():
        venv.create(VENV, symlinks=True, clear=True)
    link(Path(ask("import sysconfig; print(sysconfig.get_path('purelib'))")))
    for module, requirement in DEFAULTS.items():
        if ask(f"import importlib.util; print(bool(importlib.util.find_spec('{module}')))") != "True":
            require([requirement])
    wanted = [requirement for requirement in requirements(extras) if not requirement.startswith(tuple(DEFAULTS))]
    optional = [requirement for requirement in wanted if requirement.startswith(OPTIONAL)]
    if not satisfied(required := [requirement for requirement in wanted if requirement not in optional]):
        require(required)
    # Containers often forbid Python to write bytecode, and every start would then compile the harness again.
    compileall.compile_dir(ROOT / "harness", quiet=2)
    has_clang = satisfied(optional) or install(optional, "--retries=0", "--timeout=5")
    if not has_clang:
        print(f"To run gfx950 kernels without ROCm, `pip install '{optional[0]}'` into .venv.", file=sys.stderr)
    if ask("from harness.workflows.setup.all_parts import has_real_aiter; print(has_real_aiter())") != "True":
        take_aiter_binaries()
        if has_clang:
            ask("from harness.portable.emulation.build import build_ahead; build_ahead()")


def take_aiter_binaries() -> None:
    """Put the binaries into .venv, where the tests find them too. If that fails, `harness setup` later says why."""
    environment = {**os.environ, "HARNESS_AITER": str(VENV / "share" / "aiter")}
    command = [str(PYTHON), "-m", "harness", "setup", "binaries"]
    subprocess.run(command, env=environment, capture_output=True, check=False)


def link(packages: Path) -> None:
    (packages / "mxfp4_harness.pth").write_text(f"{ROOT}\n")
    if Path(sys.prefix).resolve() != VENV and any(map(importlib.util.find_spec, DEFAULTS)):
        if ask("import sys; print(sys.version_info[:2])") != str(sys.version_info[:2]):
            sys.exit(f"error: .venv was made by another version of Python than {sys.executable}. Delete it.")
        folders = [folder for folder in (site.getusersitepackages(), *site.getsitepackages()) if folder in sys.path]
        # addsitedir, and not a bare path, so that editable installs there (aiter's, often) work too.
        lines = [f"import site; site.addsitedir({folder!r})\n" for folder in folders]
        (packages / "outer_packages.pth").write_text("".join(lines))
    launcher = VENV / "bin" / "harness"
    # Both a shell and a Python script, because a #! line cannot hold a path with spaces.
    start = f"#!/bin/sh\n'''exec' {shlex.quote(str(PYTHON))} \"$0\" \"$@\"\n'''\n"
    launcher.write_text(f"{start}from harness.cli import main\n\nmain()\n")
    launcher.chmod(0o755)


def requirements(extras: list[str]) -> list[str]:
    project = json.loads(subprocess.check_output([pip()[0], "-c", READ_PROJECT, ROOT / "pyproject.toml"]))
    groups = project["optional-dependencies"]
    for unknown in set(extras) - set(groups):
        sys.exit(f"error: pyproject.toml has no list of packages named {unknown}.")
    return [*project["dependencies"], *(requirement for extra in extras for requirement in groups[extra])]


def satisfied(packages: list[str]) -> bool:
    """With nowhere to fetch from, pip succeeds only if they are all there."""
    return not packages or succeeds(*pip(), "install", "--isolated", "--no-index", "--no-deps", *packages)


def require(packages: list[str]) -> None:
    if not install(packages):
        sys.exit("error: pip could not install these. Without a network, set PIP_FIND_LINKS to a folder of wheels.")


def install(packages: list[str], *options: str) -> bool:
    print(f"Installing into .venv: {' '.join(packages)}", file=sys.stderr, flush=True)
    command = [*pip(), "install", "--quiet", "--disable-pip-version-check", *options, *packages]
    return subprocess.run(command, check=False).returncode == 0


@functools.cache
def pip() -> list[str]:
    if succeeds(PYTHON, "-m", "pip", "--version") or succeeds(PYTHON, "-m", "ensurepip"):
        return [str(PYTHON), "-m", "pip"]
    if succeeds(sys.executable, "-m", "pip", "--version"):
        return [sys.executable, "-m", "pip", "--python", str(PYTHON)]
    sys.exit("error: this Python has no pip. On Debian or Ubuntu: apt-get install python3-venv")


def succeeds(*command: str | Path) -> bool:
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


def ask(program: str) -> str:
    return subprocess.run([PYTHON, "-c", program], stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


if __name__ == "__main__":
    main(sys.argv[1:])
