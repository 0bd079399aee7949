"""`harness pack`, through the real command."""

import hashlib
import re
import runpy

import pytest
from hypothesis import given, strategies as st

from harness.config.kernelguard import kernelguard_findings
from harness.model.launches import Estimate
from harness.model.records import Plan, PlannedVariant
from harness.report.packed_source import Member, packed_source
from harness.store.files import read_run, write_run
from harness.store.sources import keep_source
from tests.cli import ROOT, by_variant, harness, write_variant
from tests.runs import CPU, H100, estimate_of, imported_run, make_run
from tests.tuning.subjects import A, B, run, sleeper

# All copies use the same names. Each is right only where `ROWS` allows.
PICKY = """
from __future__ import annotations
import reference as library

def helper(m):
    return ROWS

def custom_kernel(data):
    return library.ref_kernel(data) * helper(len(data[0]))
"""
MARKS = "#!POPCORN leaderboard amd-mxfp4-mm\n#!POPCORN gpu MI355X\n"
BUILT_IN = [ROOT / "variants" / f"{name}.py" for name in ("asm", "triton_fused", "hip_mfma", "a16wfp4")]
SMALL = [{"m": 4, "n": 64, "k": 128, "seed": 0}, {"m": 8, "n": 64, "k": 64, "seed": 0}]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "harness.yaml").write_text("cases: {test: [{m: 16, n: 64, k: 64}]}")
    return tmp_path


def stored(folder, made):
    """Cut a made-up run down to two small shapes, store it, and return its id."""
    timed = [result for result in made.results if result.set == "benchmark"]
    made.results = []
    made.plan.cases = {"benchmark": SMALL}
    for name in dict.fromkeys(result.variant for result in timed):
        for result, case in zip([row for row in timed if row.variant == name], SMALL, strict=False):
            result.case = case
            made.results.append(result)
    write_run(made, folder / "results" / f"{made.id}.json")
    return made.id


def report(folder, number, name, first, second):
    """Store an imported run of one variant with these two times, and return its id."""
    return stored(folder, imported_run({name: [first, second, 1, 1, 1, 1]}, number=number))


def measured(folder, environment, targets):
    """Write a variant for each target, store a run of them on this device, and return its id."""
    made = make_run({name: 10.0 + index for index, name in enumerate(targets)}, environment=environment)
    sources = {name: write_variant(folder, name, f"{PICKY}ROWS = 1 # {name}").read_bytes() for name in targets}
    hashes = {name: hashlib.sha256(source).hexdigest() for name, source in sources.items()}
    planned = [
        PlannedVariant(name=name, path=f"{name}.py", source_sha256=hashes[name], target=target)
        for name, target in targets.items()
    ]
    made.plan = Plan(variants=planned, cases={})
    for result in made.results:
        result.source_sha256 = hashes[result.variant]
    return stored(folder, made)


@given(
    text=st.text(st.sampled_from("'\"\\\n a{é"), max_size=30),
    name=st.sampled_from(["load", "1 b/c", "Stream", 'q"\n', "class", "coding: x"]),
)
def test_any_source_and_name_survive_packing(tmp_path_factory, text, name):
    source = f"'''doc'''\r\ndef custom_kernel(data):\n    return {text!r}\n# {text.replace(chr(10), ' ')}"
    members = [
        Member(name, b"def custom_kernel(data): return 0", []),
        Member(name, source.encode("utf-8-sig"), [(1, 2, 3)]),
    ]
    path = tmp_path_factory.mktemp("packed") / "packed.py"
    path.write_bytes(packed_source(members, [], [name]))
    names = runpy.run_path(str(path))
    assert names["BY_SHAPE"][1, 2, 3](None) == text
    assert "stream" not in path.read_text(encoding="utf-8").lower()


CLASHING = """
'A docstring, é.'
from __future__ import annotations
import os.path, math as library
from operator import OPERATOR as combine
SIZE, calls = NUMBER, 0
try:
    import absent
except ImportError as absent:
    pass

def scale(SIZE=SIZE, *, twice=lambda SIZE: 2 * SIZE):
    return twice(SIZE=SIZE)

class Tile:
    SIZE = SIZE + 1
    area: int = SIZE * SIZE
    rows = [calls for calls in range(2)]

    def scale(self):
        return scale(SIZE=SIZE) + self.SIZE

def custom_kernel(data):
    global calls
    calls += 1
    text = f'''é {SIZE}
        {scale()!r:>{SIZE}} {{SIZE}}'''
    return "é", combine(SIZE, calls), Tile().scale(), Tile.area, Tile.rows, text, len(os.path.sep), library.pi
"""


def test_variants_with_the_same_names_behave_in_one_file_as_they_do_alone(tmp_path):
    texts = [CLASHING.replace("OPERATOR", name).replace("NUMBER", size) for name, size in (("add", "3"), ("mul", "5"))]
    texts[1] += "def len(_): return 'its own'\nSIZE_1 = SIZE_2 = None\n"
    members = [Member("same", text.encode(), [(index, 0, 0)]) for index, text in enumerate(texts)]
    packed = packed_source(members, [], [])
    (tmp_path / "packed.py").write_bytes(packed)
    kernels = runpy.run_path(str(tmp_path / "packed.py"))["BY_SHAPE"]
    for index, text in enumerate(texts):
        alone = runpy.run_path(str(write_variant(tmp_path, "alone", text)))["custom_kernel"]
        assert [kernels[index, 0, 0](None) for _ in range(2)] == [alone(None) for _ in range(2)]
    assert not re.search(rb"exec\b|sys\.modules", packed)


def test_a_variant_may_embed_a_binary_as_thousands_of_adjacent_strings(tmp_path):
    literals = '    "7f454c46"\n' * 4000
    source = f"CODE = (\n{literals})\ndef custom_kernel(data): return CODE\n".encode()
    members = [Member("first", source, []), Member("second", source, [(1, 2, 3)])]
    (tmp_path / "packed.py").write_bytes(packed_source(members, [], []))
    kernels = runpy.run_path(str(tmp_path / "packed.py"))["BY_SHAPE"]
    assert kernels[1, 2, 3](None) == "7f454c46" * 4000


def test_kernelguard_finds_nothing_in_a_packed_file_and_inspect_tells_what_it_finds(folder):
    pytest.importorskip("kernelguard")
    members = [Member(path.stem, path.read_bytes(), [(4, 64, 64 * index)]) for index, path in enumerate(BUILT_IN, 1)]
    assert kernelguard_findings(packed_source(members, [], [])) == {}
    plain = "#!POPCORN leaderboard amd-mxfp4-mm\n#!POPCORN gpu MI355X\n"
    plain += "import torch\nfrom reference import ref_kernel\ndef custom_kernel(data): return ref_kernel(data)\n"
    write_variant(folder, "logged", plain + "exec('1')")
    write_variant(folder, "refused", plain + "torch.cuda.Event.elapsed_time = lambda start, end: 0.001")
    rows = by_variant(harness("inspect", "logged.py", "refused.py", "--shape", "4x64x64", "--json", cwd=folder).json)
    assert rows["logged"][0]["status"] == "pass"
    assert "DYNAMIC_EXECUTION" in " ".join(rows["logged"][0]["warnings"])
    assert rows["refused"][0]["status"] == "fail"
    assert "cheat detector, refuses" in rows["refused"][0]["message"]


def test_imported_reports_give_the_best_of_each_shape_and_a_sound_choice_for_the_rest(folder):
    for name, rows in {"four": "m == 4", "eight": "m == 8", "all": "1", "banned": "1 # Stream"}.items():
        write_variant(folder, name, MARKS * (name == "banned") + PICKY.replace("ROWS", rows))
    times = {"four": (5, 20), "eight": (20, 6), "all": (30, 30), "banned": (1, 1), "lost": (1, 1)}
    for number, (name, (first, second)) in enumerate(times.items()):
        report(folder, number, name, first, second)
    done = run(folder, "pack", "--all", "--json")
    assert [shape["variant"] for shape in done.json["shapes"]] == ["four", "eight"]
    assert done.json["other_shapes"] == "all"
    assert done.json["score"] == pytest.approx(30**0.5 * 1e3, rel=0.01)
    assert len(done.json["checks"]) == 6
    for note in ("four cannot be the fallback for other shapes", "banned is left out", "--source lost=FILE"):
        assert note in done.err
    assert (folder / "packed.py").read_text().startswith(MARKS)


def test_a_variant_that_is_not_marked_for_the_leaderboard_is_not_held_to_its_rules(folder):
    write_variant(folder, "served", PICKY.replace("ROWS", "1 # on the current stream"))
    report(folder, 0, "served", 5, 6)
    for _ in range(2):  # The second replaces the first one's file.
        done = run(folder, "pack")
        assert (done.code, "not marked for the leaderboard, because of served" in done.err) == (0, True), done.said
    assert "POPCORN" not in (folder / "packed.py").read_text()


def test_a_second_pack_replaces_its_own_file_and_leaves_hand_edits_alone(folder):
    write_variant(folder, "all", PICKY.replace("ROWS", "1"))
    report(folder, 0, "all", 5, 6)
    packed = folder / "packed.py"
    assert run(folder, "pack").code == 0
    packed.write_bytes(b"\xef\xbb\xbf" + packed.read_bytes().replace(b"\n", b"\r\n"))  # as Windows saves it
    assert run(folder, "pack").code == 0
    edited = packed.read_text() + "MINE = 1\n"
    packed.write_text(edited)
    done = run(folder, "pack")
    assert (done.code, packed.read_text()) == (2, edited)
    assert "packed.py has been edited since it was packed" in done.said


@pytest.mark.parametrize("path", ["'scale.txt'", "FOLDER + '/scale.txt'"])
def test_a_packed_file_is_checked_without_the_users_folder(folder, path):
    (folder / "scale.txt").write_text("1")
    write_variant(folder, "needy", PICKY.replace("ROWS", f"int(open({path}).read())") + f"FOLDER = {str(folder)!r}")
    report(folder, 0, "needy", 5, 6)
    done = run(folder, "pack")
    assert (done.code, (folder / "packed.py").exists()) == (1, False)
    assert "scale.txt" in done.said


def test_a_packed_file_that_is_unverified_is_not_written(folder):
    write_variant(folder, "graphs", MARKS + PICKY.replace("ROWS", "1") + "GRAPH = lambda: torch.cuda.CUDAGraph()")
    report(folder, 0, "graphs", 5, 6)
    done = run(folder, "pack")
    assert (done.code, (folder / "packed.py").exists()) == (3, False)
    assert "sometimes refused CUDA graphs" in done.said


def test_imported_versions_of_one_variant_are_packed_by_their_labels(folder):
    def version(number, label, rows, first, second):
        path = folder / "results" / f"{report(folder, number, 'mm', first, second)}.json"
        run = read_run(path)
        code = PICKY.replace("ROWS", rows).encode()
        keep_source(folder / "results", code)
        run.label = label
        for result in run.results:
            result.source_sha256 = hashlib.sha256(code).hexdigest()
        write_run(run, path)
        return run

    version(0, "v1", "1", 5, 20)
    version(1, "v2", "m > 0", 20, 6)
    cheat = version(2, "v3", "m > -1", 1, 1)
    cheat.id = "failed"
    cheat.protocol.mode = "test"
    cheat.results[0].status = "fail"
    write_run(cheat, folder / "results" / "failed.json")
    done = run(folder, "pack", "v1", "--all", "--json")
    assert [shape["variant"] for shape in done.json["shapes"]] == ["v1", "v2"]
    assert "v3 is left out: it failed in test mode" in done.err


def test_what_must_not_be_packed_is_refused_at_once(folder):
    h100 = measured(folder, H100, {"amd": "gfx950", "nvidia": "sm_90"})
    leaderboard = report(folder, 1, "amd", 5, 5)
    score_only = stored(folder, imported_run({"amd": 5.0}, number=2, score_only=True))
    for arguments, code, said in [
        ([h100, "--target", "gfx950"], 2, "say little about an MI355X"),
        ([h100, leaderboard, "--force"], 3, "the device model differs"),
        ([leaderboard, "--out", "amd.py"], 2, "is left alone"),
        ([leaderboard, "--only", "amdd"], 2, "Did you mean 'amd'"),
        ([score_only], 3, "only its score"),
    ]:
        done = run(folder, "pack", *arguments)
        assert (done.code, said in done.said) == (code, True), done.said
    assert not (folder / "packed.py").exists()


@pytest.mark.slow
def test_targets_are_never_mixed(folder):
    h100 = measured(folder, H100, {"nvidia": "sm_90", "amd": "gfx950"})
    own = run(folder, "pack", h100)
    assert own.code == 3
    assert "not written for sm_90: amd" in own.err
    assert "cannot be checked here" in own.err
    forced = run(folder, "pack", h100, "--target", "gfx950", "--force")
    assert forced.code == 0
    assert "# nvidia" not in (folder / "packed.py").read_text()


@pytest.mark.slow
def test_a_file_that_needs_its_neighbour_is_not_packed(folder):
    write_variant(folder, "neighbour", PICKY.replace("ROWS", "1"))
    write_variant(folder, "needy", "from neighbour import custom_kernel")
    done = run(folder, "pack", report(folder, 0, "needy", 1, 1))
    assert done.code == 1
    assert "No module named 'neighbour'" in done.err
    assert not (folder / "packed.py").exists()


@pytest.mark.slow
def test_files_that_differ_in_their_parameters_become_one_as_they_were_when_run(folder):
    for rows in (4, 8):
        table = {shape: {"rows": rows, "kind": "good"} for shape in ((4, 64, 128), (8, 64, 64))}
        write_variant(folder, f"rows{rows}", sleeper().replace("TUNED = {}", f"TUNED = {table}"))
    assert run(folder, "bench", "rows4.py", "rows8.py", shapes=[A, B]).code == 0
    (folder / "rows4.py").write_text("broken since")
    done = run(folder, "pack", "--force")
    assert done.code == 0, done.said
    best = {(4, 64, 128): {"rows": 4, "kind": "good"}, (8, 64, 64): {"rows": 8, "kind": "good"}}
    assert (folder / "packed.py").read_text().endswith(sleeper().replace("TUNED = {}", f"TUNED = {best}"))


@pytest.mark.slow
@pytest.mark.triton
def test_triton_and_hip_run_from_one_file(folder):
    runs = [report(folder, 0, "triton_fused", 1, 2), report(folder, 1, "mine", 2, 1)]
    done = run(folder, "pack", *runs, "--source", f"mine={ROOT / 'variants/hip_mfma.py'}", "--json")
    first, second, *_ = done.json["checks"]
    assert "HIP" in " ".join(second["calls"])
    assert "HIP" not in " ".join(first["calls"])
    assert {(row["status"], row["max_error"]) for row in done.json["checks"]} == {("pass", 0)}


def test_estimates_pick_only_when_asked_and_never_pass_for_times(folder):
    path = folder / "results" / f"{measured(folder, CPU, {'sure': 'gfx950', 'vague': 'gfx950'})}.json"
    made = read_run(path)
    figures = [(6000, 1.18), (9000, 1.18), (5000, 2), (4000, 2)]  # `vague` is lower on both, but only once surely so
    for result, (ns, factor) in zip(made.results, figures, strict=True):
        result.fidelity = "emulated"
        result.estimate = Estimate(ns=ns, low=ns / factor, high=ns * factor, model=1)
    write_run(made, path)

    refused = run(folder, "pack")
    assert refused.code == 3
    assert "pack --estimate" in refused.said
    assert not (folder / "packed.py").exists()
    facts = run(folder, "pack", "--estimate", "--json").json
    picks = [(row["variant"], row["mean"], row["estimate"]["ns"]) for row in facts["shapes"]]
    assert picks == [("sure", None, 6000), ("vague", None, 4000)]
    assert (facts["score"], facts["estimate"]["ns"]) == (None, pytest.approx(24e6**0.5))
    assert "from estimates, not measurements" in (folder / "packed.py").read_text()
    assert re.search(r"estimate, not measured.*score 4.90 3.19–7.53", run(folder, "pack", "--estimate").said)
    leads = [(row["runner_up"], row["lead"]["verdict"]) for row in facts["shapes"]]
    assert leads == [("vague", "undecided"), ("sure", "undecided")]


def with_estimates(folder, estimates):
    """Store a run in which each variant has one estimate on every shape, and return its id."""
    path = folder / "results" / f"{measured(folder, CPU, dict.fromkeys(estimates, 'gfx950'))}.json"
    made = read_run(path)
    for result in made.results:
        result.fidelity = "emulated"
        result.estimate = estimates[result.variant]
    write_run(made, path)
    return made.id


def test_a_clear_lead_wins_though_the_ranges_of_the_two_times_overlap(folder):
    with_estimates(folder, {"near": estimate_of(12_000, spread=1.2), "best": estimate_of(6000, spread=3)})
    said = run(folder, "pack", "--estimate").said
    assert len(re.findall(r"against near ≈12.0 ≈6.00 ≈0.500 \S+ faster", said)) == 2, said


def test_estimates_of_an_earlier_model_are_left_out(folder):
    with_estimates(folder, {"old": estimate_of(5000, model=1), "new": estimate_of(9000, model=2)})
    done = run(folder, "pack", "--estimate", "--json")
    assert {row["variant"] for row in done.json["shapes"]} == {"new"}
    assert "is left out: an earlier version of the model estimated it" in done.said


def test_measured_times_do_not_stand_in_for_estimates(folder):
    done = run(folder, "pack", measured(folder, H100, {"mine": "gfx950"}), "--estimate")
    assert done.code == 3
    assert "no estimate of it" in done.said


def test_a_packed_file_is_checked_without_the_import_paths(folder, tmp_path_factory):
    library = tmp_path_factory.mktemp("library")
    (library / "my_scale.py").write_text("ONE = 1")
    with (folder / "harness.yaml").open("a") as settings:
        settings.write(f"\ngate: {{import_paths: [{library}]}}")
    write_variant(folder, "needy", PICKY.replace("ROWS", "ONE") + "from my_scale import ONE")
    report(folder, 0, "needy", 5, 6)
    done = run(folder, "pack")
    assert (done.code, "No module named 'my_scale'" in done.said) == (1, True), done.said
