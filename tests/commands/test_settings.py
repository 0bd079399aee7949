"""harness.yaml is read however people write and save it, and bad input is exit 2 before anything runs."""

import pytest
from hypothesis import given, strategies as st

from harness.config.cases import select_cases
from harness.config.variants import select_variants
from harness.config.workspace import open_workspace
from harness.errors import HarnessError
from harness.model.records import shape_label
from harness.paths import builtin_root
from harness.problem.spec import BUILT_IN
from tests.cli import harness

WRITTEN = """\
variants:
  mine: kernels/mine.py

tolerance: {rtol: 2e-2}
protocol:
  mode: benchmark
  benchmark: {max_samples: 7}
cases:
  benchmark:
    - {m: 1, n: 64, k: 128, seed: 3}
"""


def settings_from(folder, content):
    (folder / "harness.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return open_workspace(folder / "harness.yaml")


@pytest.mark.parametrize(
    "saved",
    [
        WRITTEN,
        WRITTEN.encode("utf-8-sig"),
        WRITTEN.encode("utf-16"),
        WRITTEN.replace("\n", "\r\n\r\n"),
        WRITTEN.replace("mode: benchmark", "Mode: BENCHMARK").replace("max_samples", "Max-Samples").replace("m:", "M:"),
        WRITTEN.replace("{max_samples: 7}", "{<<: [&few {max_samples: 7}, {max_samples: 9}]}").replace(
            "{m: 1, n: 64,", "{n: 64, <<: {m: 1, n: 32},"
        ),
        WRITTEN.replace("kernels/", "kernels\\").replace("64", '"64"'),
    ],
    ids=["plain", "bom", "utf-16", "crlf", "case", "merged", "windows"],
)
def test_what_is_written_counts_and_the_rest_is_built_in(tmp_path, saved):
    workspace = settings_from(tmp_path, saved)
    protocol = workspace.settings.protocol
    assert {name: entry.path for name, entry in workspace.variants.items()} == {"mine": f"{tmp_path}/kernels/mine.py"}
    assert workspace.settings.tolerance.rtol == 0.02
    assert workspace.settings.tolerance.atol == 0.01
    assert protocol.mode == "benchmark"
    assert protocol.benchmark.max_samples == 7
    assert protocol.benchmark.time_cap == 50
    assert workspace.settings.cases.benchmark == [{"m": 1, "n": 64, "k": 128, "seed": 3}]
    assert len(workspace.settings.cases.test) == 4


def test_the_built_in_settings_are_the_leaderboards(tmp_path):
    workspace = settings_from(tmp_path, "# nothing here\n")
    cases = select_cases(workspace, "leaderboard")
    assert [(shape_label(case), case["seed"]) for case in cases["test"]] == [
        ("8x2112x7168", 124),
        ("16x3072x1536", 6635),
        ("64x3072x1536", 45),
        ("256x2880x512", 78),
    ]
    assert [(shape_label(case), case["seed"]) for case in cases["benchmark"]] == [
        ("4x2880x512", 4565),
        ("16x2112x7168", 15),
        ("32x4096x512", 457),
        ("32x2880x512", 54),
        ("64x7168x2048", 687),
        ("256x3072x1536", 7856),
    ]
    assert list(select_cases(workspace, "benchmark")) == ["benchmark"]
    assert select_cases(workspace, "benchmark", ["16X2112X7168"], 7)["benchmark"][0]["seed"] == 268
    assert workspace.variants["asm"].path == str(builtin_root() / "variants/asm.py")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("protocol:\n  mode: benchmark\n  flsh: fast", ":3: protocol.flsh: unknown key. Did you mean 'flush'?"),
        ("protocol: {mode: bench}", "Did you mean 'benchmark'?"),
        ("tolerance:\n  rtol: -1", ":2: tolerance.rtol: '-1' does not fit"),
        ("tolerance: {atol: .nan}", "tolerance.atol"),
        ("timeouts: {test: soon}", "timeouts.test: 'soon' does not fit"),
        ("timeouts: {test: 1}\ntimeouts: {}", ":2: timeouts: this key appears twice"),
        ("timeouts:\n  <<:\n    test: 1\n    Test: 2", ":4: timeouts.test: this key appears twice"),
        ("timeouts:\n  <<:\n    tset: 1", ":3: timeouts.tset: unknown key"),
        ("variants:\n\tasm: a.py", ":2: not valid YAML"),
        ("variants: [a.py]", "variants: expected lines of the form"),
        ("variants: {a: {description: x}}", "variants.a: 'path' is missing"),
        ("variants: {a: }", "variants.a"),
        ("variants: {'a:b': a.py}", "without a colon"),
        ("cases:\n  test:\n    - {m: 4, n: 64, k: 100}", ":3: cases.test[0]: k must be a multiple of 64, not 100"),
        ("cases: {test: [{m: 4, n: 64}]}", "k is missing"),
        ("cases: {test: [{m: 4, n: 64, k: 64, sed: 1}]}", "Did you mean 'seed'?"),
        ("cases: {test: [{m: 4, n: 64, k: 64, seed: -1}]}", "seed must be a whole number"),
        ("cases: {test: [{m: 4, n: 64, k: 64}, {m: 4, n: 64, k: 64, seed: 1}]}", "4x64x64 appears twice"),
        ("protocol: {wall_cap: !!python/name:os.system ''}", "protocol.wall_cap"),
        (b"\xff\x00\x01", "not YAML text"),
        pytest.param("[" * 5000, "harness.yaml", id="deep"),
        pytest.param("#" * 300_000, "at most 256 KiB", id="large"),
    ],
)
def test_a_broken_file_is_refused_with_its_place(tmp_path, content, words):
    with pytest.raises(HarnessError) as refusal:
        settings_from(tmp_path, content)
    assert words in str(refusal.value)
    assert len(str(refusal.value).splitlines()) == 1


@pytest.mark.slow
@given(st.integers(0, len(WRITTEN)), st.integers(0, 12), st.text(":-[]{}&*!|>'\"#, \n0a~", max_size=4))
def test_a_file_with_any_typo_is_read_or_refused(tmp_path_factory, at, cut, typed):
    folder = tmp_path_factory.mktemp("slip")
    try:
        assert settings_from(folder, WRITTEN[:at] + typed + WRITTEN[at + cut :]).root == folder
    except HarnessError as refusal:
        assert str(refusal).startswith(str(folder / "harness.yaml"))


@given(st.integers(1, 2048), st.integers(1, 256), st.integers(1, 256), st.sampled_from(["x", "X", "×", " x ", ","]))
def test_shapes_read_back(m, groups, steps, between):
    case = {"m": m, "n": 16 * groups, "k": 64 * steps}
    assert BUILT_IN.parse_shape(shape_label(case).replace("x", between)) == case


def test_files_of_one_name_stay_apart(tmp_path):
    paths = [tmp_path / name for name in ("a/submission.py", "b/submission.py", "a/asm.py")]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        path.touch()
    variants = select_variants(settings_from(tmp_path, ""), ["ASM", *map(str, paths), "asm"])
    assert [variant.name for variant in variants] == ["asm", "a/submission", "b/submission", "a/asm"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("bench triton-fuse", "Did you mean 'triton_fused'?"),
        ("bench nowhere.py", "nowhere.py: cannot read this variant: No such file"),
        ("bench caf\udce9.py", "caf?.py: this path has bytes that are not text"),
        ("bench --shape 4x64", "MxNxK"),
        ("test --shape 0x64x64", "m must be a whole number from 1 up"),
        ("test --shape 4x64x96", "k must be a multiple of 64"),
        ("test --shape 999999x999936x64", "at most 8,589,934,592 elements"),
        ("test --timeout nan", "--timeout"),
        ("test --device tpu", "not a device"),
        pytest.param("test --device cuda:63", "--device cuda:63", marks=pytest.mark.slow),
        ("bench --mode quick", "--mode"),
        ("bench --out notes.txt", "is not a run, so it is left alone"),
        ("bench --out notes.txt/run.json", "not a folder"),
        ("--config none.yaml list", "none.yaml: cannot read the settings"),
        ("bench --config notes.txt", "notes.txt:1"),
        ("bnch", "Did you mean 'bench'?"),
        ("show latest", "holds none"),
        ("show notes.txt", "not JSON"),
    ],
)
def test_bad_usage(tmp_path, arguments, words):
    (tmp_path / "notes.txt").write_text("precious")
    done = harness(*arguments.split(), cwd=tmp_path)
    assert (done.code, done.out, len(done.err.splitlines())) == (2, "", 1), done.err
    assert words in done.err
    assert (tmp_path / "notes.txt").read_text() == "precious"
    assert not list(tmp_path.glob("results/*.json"))


def doubling_merges(levels):
    """Return settings in which each mapping merges the one before it twice."""
    mappings = ["&a0 {atol: 1}"]
    for level in range(levels):
        mappings.append(f"&a{level + 1} {{<<: [*a{level}, *a{level}]}}")
    return f"tolerance: {{<<: [{', '.join(mappings)}]}}"


@pytest.mark.parametrize("content", ["tolerance: &a {<<: *a}", doubling_merges(18)], ids=["loop", "doubling"])
def test_merges_without_end_are_refused(tmp_path, content):
    with pytest.raises(HarnessError, match="`<<` may nest"):
        settings_from(tmp_path, content)
