"""Each side of a gate sees only its own files. Whatever NEW breaks, and however that is reached, the gate tells."""

import random
import re

import pytest

from tests.cli import git
from tests.tracking.repository import Repository, outcomes, settings

CPU = ("--device", "cpu", "--json")
VARIANT = """
import ctypes, importlib.util, json, os, pathlib, subprocess, sys
from reference import ref_kernel
HERE = os.path.dirname(__file__)

def module_at(path):
    spec = importlib.util.spec_from_file_location("helper", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module

def imported(path):
    sys.path.insert(0, os.path.dirname(path) or ".")
    return importlib.import_module("helper")

def run_by_another_python(path):
    command = [sys.executable, "-S", "-B", "-c", "import helper; print(helper.FACTOR)"]
    return int(subprocess.check_output(command, cwd=os.path.dirname(path) or "."))

def read_natively(path):
    libc, text = ctypes.CDLL(None), ctypes.create_string_buffer(16)
    descriptor = libc.open(os.fsencode(path), 0)
    libc.read(descriptor, text, 15)
    libc.close(descriptor)
    return text.value

def custom_kernel(data):
    return ref_kernel(data) * {factor}
"""
# How the variant gets its factor from the file at PATH, by the name of that file.
READERS = {
    "factor.json": [
        "json.load(open(PATH))",
        "int(pathlib.Path(PATH).read_text())",
        "int(subprocess.check_output(['cat', PATH]))",
        "int(os.popen(f'cat < \"{PATH}\"').read())",
        "int(read_natively(PATH))",
    ],
    "helper.py": ["module_at(PATH).FACTOR", "imported(PATH).FACTOR", "run_by_another_python(PATH)"],
}
FOLDERS = ["", "data/", ".settings/"]
# The kinds of path. Each lets a side reach its own copy, or else leads to the working tree.
OWN = ["relative", "from __file__", "from the current folder", "through a relative link"]
FOREIGN = ["absolute", "through an absolute link", "from a variable", "with .."]


def path_expression(repository, kind, name):
    if "link" in kind:
        target = repository.root if "absolute" in kind else "."
        (repository.root / "link").symlink_to(target)
        return repr(f"link/{name}")
    repository.env["HARNESS_TEST_KERNELS"] = repository.root  # A variable of another name would import torch again.
    return {
        "relative": repr(name),
        "from __file__": f"os.path.join(HERE, {name!r})",
        "from the current folder": f"os.path.join(os.getcwd(), {name!r})",
        "absolute": repr(str(repository.root / name)),
        "from a variable": f"os.environ['HARNESS_TEST_KERNELS'] + '/' + {name!r}",
        "with ..": f"os.path.relpath({str(repository.root / name)!r})",
    }[kind]


def gate_a_breakage(repository, draw, good, bad):
    """Gate NEW, as the working tree or as a commit. For a commit, the working tree holds either version."""
    repository.commit("Good", good)
    place = draw.choice(["working tree", "commit", "commit, with BASE checked out"])
    if place == "working tree":
        repository.write(bad)
        return repository.harness("gate", "main", *CPU)
    repository.git("switch", "--quiet", "--create", "bad")
    repository.commit("Bad", bad)
    if "BASE" in place:
        repository.git("switch", "--quiet", "main")
    return repository.harness("gate", "main", "bad", *CPU)


def drawn(count):
    """Each kind of path meets each way of reading, in an order that the seed fixes. The first few are quick."""
    ways = [(kind, file, reader) for kind in OWN + FOREIGN for file, readers in READERS.items() for reader in readers]
    random.Random(0).shuffle(ways)
    return [
        pytest.param(seed, *way, marks=[pytest.mark.slow] if seed >= count else [], id=f"{way[0]}, {way[2]}")
        for seed, way in enumerate(ways)
    ]


@pytest.fixture
def repository(tmp_path):
    repository = Repository(tmp_path)
    del repository.env["HARNESS_CACHE"]  # a new environment would cost an import of torch
    return repository


@pytest.mark.parametrize(("seed", "kind", "file", "reader"), drawn(8))
def test_a_broken_file_never_passes(repository, seed, kind, file, reader):
    draw = random.Random(seed)
    name = draw.choice(FOLDERS) + file
    path = path_expression(repository, kind, name)
    content = "FACTOR = {}" if file == "helper.py" else "{}"
    good = {"harness.yaml": settings("a"), "a.py": VARIANT.format(factor=reader.replace("PATH", "PATH()"))}
    good["a.py"] += f"PATH = lambda: {path}\n"
    done = gate_a_breakage(repository, draw, {**good, name: content.format(1)}, {name: content.format(0)})
    if kind in OWN or "imported" in reader:  # an import is led to the side's own copy
        assert (done.code, outcomes(done)) == (1, {"a": "failing"}), done.said
    else:
        assert done.code == 3, done.said
        assert name in done.json["obstacles"][0]


def aiter_files(folder, factor):
    return {
        f"{folder}aiter/__init__.py": "",
        f"{folder}aiter/ops/shuffle.py": "",
        f"{folder}aiter/ops/triton/__init__.py": "",
        f"{folder}aiter/ops/triton/scale.py": f"FACTOR = {factor}",
    }


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("named", [".", "third_party/aiter", "{root}", "{root}/third_party/aiter", "link"])
def test_a_broken_aiter_never_passes(repository, named, seed):
    folder = "" if named in (".", "{root}") else "third_party/aiter/"
    (repository.root / "link").symlink_to(repository.root / folder)
    variant = "from aiter.ops.triton.scale import FACTOR\n" + VARIANT.format(factor="FACTOR")
    good = {"harness.yaml": f"{settings('a')}aiter_source: {named.format(root=repository.root)}", "a.py": variant}
    draw = random.Random(f"{named} {seed}")
    done = gate_a_breakage(repository, draw, good | aiter_files(folder, 1), aiter_files(folder, 0))
    assert (done.code, outcomes(done)) == (1, {"a": "failing"}), done.said


@pytest.mark.parametrize(
    "bad",
    [
        {"a.py": VARIANT.format(factor=0)},
        {"a.py": "import amdsmi\n" + VARIANT.format(factor=1)},
        {"harness.yaml": settings("a").replace("a.py", "zeros.py")},
        {"harness.yaml": settings("a").replace("a.py", "{path: zeros.py, target: sm_90}")},
        {"harness.yaml": settings("a").replace("a.py", "zeros.py") + "tolerance: {atol: 1000}"},
        {"harness.yaml": settings("a") + "aiter_source: worse"},
    ],
    ids=["source", "a library that is lacking", "path", "target", "tolerance", "aiter_source"],
)
def test_a_broken_source_or_setting_never_passes(repository, bad, request):
    variant = "from aiter.ops.triton.scale import FACTOR\n" + VARIANT.format(factor="FACTOR")
    good = {"harness.yaml": settings("a") + "aiter_source: .", "a.py": variant, "zeros.py": VARIANT.format(factor=0)}
    good |= aiter_files("", 1) | aiter_files("worse/", 0)
    assert gate_a_breakage(repository, random.Random(request.node.name), good, bad).code == 1


def test_a_change_that_breaks_nothing_passes_and_its_stored_runs_can_be_gated(repository):
    variant = "from aiter.ops.triton.scale import FACTOR\n" + VARIANT.format(
        factor="FACTOR * json.load(open('f.json'))"
    )
    files = {"harness.yaml": settings("a") + "aiter_source: .", "a.py": variant, "f.json": "1"}
    commit = repository.commit("Start", files | aiter_files("", 1))
    repository.write({"f.json": "1.0"} | aiter_files("", 1.0))
    done = repository.harness("gate", "HEAD", *CPU)
    assert (done.code, outcomes(done)) == (0, {"a": "correct"}), done.said
    base, new = done.json["base"], done.json["new"]
    assert base["environment"]["aiter"] == commit[:10]
    assert re.fullmatch(rf"{commit[:10]}\+[0-9a-f]{{8}}", new["environment"]["aiter"])
    assert repository.harness("gate", base["run"], new["run"]).code == 0


@pytest.mark.parametrize("file", ["aiter/__init__.py", "aiter/jit/core.py"])
def test_a_change_to_a_part_of_aiter_that_a_stand_in_replaces_gets_no_verdict(repository, file):
    variant = "import aiter.ops.shuffle\n" + VARIANT.format(factor=1)
    repository.commit(
        "Start", {"harness.yaml": settings("a") + "aiter_source: .", "a.py": variant} | aiter_files("", 1)
    )
    repository.write({file: "raise ImportError"})
    done = repository.harness("gate", "HEAD", *CPU)
    assert (done.code, outcomes(done)) == (3, {"a": "unverified"})
    assert "differs between the sides" in done.said


def test_a_variant_that_is_unsupported_on_both_sides_gets_no_verdict(repository):
    files = {"harness.yaml": settings("ok", "mine"), "ok.py": VARIANT.format(factor=1)}
    repository.commit("Start", {**files, "mine.py": "import amdsmi\n" + VARIANT.format(factor=1)})
    repository.write({"mine.py": "import amdsmi\n" + VARIANT.format(factor=0)})
    done = repository.harness("gate", "HEAD", "--device", "cpu")
    assert (done.code, "No verdict (never passed: mine)" in done.said) == (3, True)
    assert "mine: never passed" in done.out.splitlines()  # It has not run, so it has no fidelity.
    assert done.said.lower().count("no time was judged") == 1


def test_an_ignored_file_is_shared_only_where_the_settings_say_so(repository):
    files = {"a.py": VARIANT.format(factor="json.load(open('build/factor.json'))"), "build/factor.json": "1"}
    repository.commit("Start", {**files, "harness.yaml": settings("a")})
    assert repository.harness("gate", "HEAD", *CPU).code == 3
    repository.commit("Share it", {"harness.yaml": settings("a", gate="shared_paths: [build]")})
    assert repository.harness("gate", "HEAD", *CPU).code == 0


@pytest.mark.parametrize(("here", "code"), [("old", 3), ("new", 3), ("", 0)])
def test_two_files_do_not_read_each_others_data(repository, here, code):
    for side, factor in (("old", "1"), ("new", "0")):
        variant = VARIANT.format(factor="json.load(open('factor.json'))")
        repository.write(
            {f"{side}/a.py": variant, f"{side}/factor.json": factor, f"{side}/harness.yaml": settings("a")}
        )
    repository.write({"factor.json": "1", "harness.yaml": settings("a")})
    files = [repository.root / side / "a.py" for side in ("old", "new")]
    repository.root /= here
    assert repository.harness("gate", *files, *CPU).code == code


def test_native_code_does_not_read_a_submodule_of_the_working_tree(repository):
    inner = repository.root / "inner"
    repository.write({"inner/factor.json": "1"})
    for words in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "-m", "Start"]):
        git(inner, *words)
    variant = VARIANT.format(factor=f"int(read_natively({str(inner / 'factor.json')!r}))")
    repository.commit("Start", {"harness.yaml": settings("a"), "a.py": variant})
    repository.write({"inner/factor.json": "1 "})
    done = repository.harness("gate", "HEAD", *CPU)
    assert (done.code, "inner/factor.json" in done.said) == (3, True)
