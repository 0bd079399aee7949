"""Lists, files and models, on the command line and in harness.yaml."""

import json
import re

import pytest
from hypothesis import given, strategies as st

from harness.config.cases import select_cases
from harness.config.shapes.files import read_shapes
from harness.config.workspace import open_workspace
from harness.errors import HarnessError
from harness.model.records import case_label, shape_label, shape_of
from harness.workflows.keywords import as_shapes
from tests.cli import ROOT

WORKSPACE = open_workspace(ROOT / "harness.yaml")
TABLE = "M,N,K\n1,2112,7168\n16,7168,2048\n"
IN_TABLE = ["1x2112x7168", "16x7168x2048"]
UNTUNED = (
    "[aiter] shape is M:{}, N:{}, K:{}, not found tuned config in /tmp/{}_tuned_gemm.csv, will use default config!"
)
SMALL_LLAMA = {
    "model_type": "llama",
    "hidden_size": 128,
    "intermediate_size": 128,
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
}


def cases_for(*shapes, model=None, tp=None, tokens=None):
    return select_cases(WORKSPACE, "benchmark", as_shapes(WORKSPACE, shapes, model, tp, tokens))["benchmark"]


def labels(*shapes, **model):
    return [case_label(case) for case in cases_for(*shapes, **model)]


def layers(model, tp=1):
    (shape_set,) = as_shapes(WORKSPACE, (), model, tp, 1)
    return [(layer.n, layer.k, layer.count) for layer in shape_set.sweep.model.layers]


def saved(folder, content, name="shapes.csv"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def test_a_list_gives_every_combination_once():
    assert labels("1, 16x64,128x256", "16x64x256") == ["1x64x256", "16x64x256", "1x128x256", "16x128x256"]
    assert labels("4,64,128") == ["4x64x128"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("1,024x64x64", "'024' is not a size"),
        ("1,,2x64x64", "'' is not a size"),
        ("1,2x64x64,96", "k must be a multiple of 64, not 96"),
        ("x".join([",".join(map(str, range(64, 6400, 64)))] * 3), "at most 10,000 shapes"),
        ("missing.csv", "cannot read these shapes: No such file"),
    ],
    ids=["thousands", "empty", "invalid", "many", "missing"],
)
def test_a_bad_list_names_its_fault(text, words):
    with pytest.raises(HarnessError, match=words):
        labels(text)


@given(
    shapes=st.lists(st.tuples(*[st.integers(1, 10**6)] * 3), min_size=1, max_size=4, unique=True),
    order=st.permutations("mnk"),
    delimiter=st.sampled_from([",", ", ", " , ", ";", "; ", "\t", " ", "   "]),
    case=st.sampled_from([str.upper, str.lower]),
    title=st.sampled_from([[], ["Untuned shapes, by M"], ["", "sep=;", ""]]),
    line_end=st.sampled_from(["\n", "\r\n", "\r", "\n\n", " \n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_a_table_reads_the_same_however_it_is_saved(
    tmp_path_factory, shapes, order, delimiter, case, title, line_end, encoding
):
    rows = [[str(shape["mnk".index(name)]) for name in order] + ["gfx950"] for shape in shapes]
    lines = [*title, *(delimiter.join(row) for row in [[*map(case, order), "gfx"], *rows])]
    path = saved(tmp_path_factory.getbasetemp(), line_end.join(lines).encode(encoding))
    assert list(read_shapes(path).lines) == ["x".join(map(str, shape)) for shape in shapes]


def test_joined_tables_and_a_spreadsheets_numbers(tmp_path):
    assert labels(saved(tmp_path, TABLE + ",,\n# more\n\ufeffM,N,K\n16.0,7168,2048,\n")) == IN_TABLE


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (TABLE + "\n1,2,112,7168\n", ":5: this row has 4 cells"),
        (TABLE + "16.000,64,64\n", ":4: M must be a whole number in plain digits, not '16.000'"),
        (TABLE + "#N/A,64,64\n", ":4: M must be"),
        ("gfx,M,N,K\ngfx950,1,64,64\nTotal,1,64,64\n", ":3: this is a row of totals"),
        (TABLE + "1,64\n", ":4: K must be"),
        (TABLE + "1,64,96\n", ":4: 1x64x96: k must be a multiple of 64"),
        ("M,N,K,m\n", ":1: M appears twice"),
        ("title\nM,N,K\n", ":2: no shape follows"),
        ("1,2112,7168\n", ":1: expected a table whose header"),
        (b"PK\x03\x04\x00\xff", ":1: expected a table"),
        ("start\n" + UNTUNED.format(1, 64, 64, "a8w8"), ":2: none of this log's untuned shapes"),
    ],
)
def test_a_bad_file_names_its_line(tmp_path, content, words):
    with pytest.raises(HarnessError, match=re.escape(f"shapes.csv{words}")):
        labels(saved(tmp_path, content))


def test_a_log_gives_the_fp4_shapes_once(tmp_path):
    lines = [
        "INFO 08-12 Loading weights, M, N",
        "\x1b[36m(Worker_TP0 pid=7)\x1b[0m " + UNTUNED.format(1, 2112, 7168, "a4w4_blockscale"),
        "(Worker_TP1 pid=8) " + UNTUNED.format(1, 2112, 7168, "a4w4_blockscale"),
        UNTUNED.format(1, 512, 7168, "a8w8_blockscale"),
        "[aiter] shape is M:1, N:256, K:7168 dtype='torch.bfloat16', not found tuned config in bf16_tuned_gemm.csv",
        "[2026-08-12 10:00:00 TP0] " + UNTUNED.format(16, 7168, 2048, "a8w8/a4w4_blockscale"),
    ]
    found = read_shapes(saved(tmp_path, "\n".join(lines), "server.log"))
    assert (list(found.lines), found.other_gemms) == (IN_TABLE, 2)


# The sizes are those of model_shapes.json in aiter at e4048607a5.
@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("llama3-8b", [(6144, 4096, 32), (4096, 4096, 32), (28672, 4096, 32), (4096, 14336, 32)]),
        ("Llama-3-70B", [(10240, 8192, 80), (8192, 8192, 80), (57344, 8192, 80), (8192, 28672, 80)]),
        ("llama3-405b", [(18432, 16384, 126), (16384, 16384, 126), (106496, 16384, 126), (16384, 53248, 126)]),
        ("gpt-oss-120b", [(5120, 2880, 36), (2880, 4096, 36)]),
        ("qwen3-235b", [(9216, 4096, 94), (4096, 8192, 94)]),
        (
            "kimi-k2",
            [
                *[(2112, 7168, 61), (12288, 1536, 61), (16384, 512, 61), (7168, 8192, 61)],
                *[(36864, 7168, 1), (7168, 18432, 1), (4096, 7168, 60), (7168, 2048, 60)],
            ],
        ),
    ],
)
def test_the_built_in_models_have_aiters_layers(model, expected):
    assert layers(model) == expected


def test_tp_divides_all_but_the_latent_projection_and_copies_a_lone_kv_head():
    assert layers("deepseek-r1", tp=8) == [
        *[(2112, 7168, 61), (3072, 1536, 61), (4096, 512, 61), (7168, 2048, 61)],
        *[(4608, 7168, 3), (7168, 2304, 3), (512, 7168, 58), (7168, 256, 58)],
    ]
    assert layers("qwen3-235b", tp=8)[0] == ((8 + 2) * 128, 4096, 94)


def test_two_layers_of_one_shape_run_once(tmp_path):
    saved(tmp_path, json.dumps({"model_type": "llava", "text_config": SMALL_LLAMA}), "config.json")
    assert labels("2x256x128", model=tmp_path, tokens=[2]) == [
        "qkv_proj+gate_up_proj 2x256x128",
        "o_proj+down_proj 2x128x128",
    ]


def test_a_named_case_is_the_same_case():
    named = cases_for(model="deepseek-r1", tp=8, tokens=16)[0]
    (plain,) = cases_for("16x2112x7168")
    assert case_label(named) == "qkv_a_proj 16x2112x7168"
    assert (shape_of(named), shape_label(named), named["seed"]) == (shape_of(plain), shape_label(plain), 15)


@pytest.mark.parametrize(
    ("config", "tp", "words"),
    [
        (SMALL_LLAMA, 3, "TP 3 does not divide the 2 attention heads. It runs at TP 1, 2."),
        (SMALL_LLAMA | {"intermediate_size": 192}, 2, "down_proj would be 1x128x96, but k must be a multiple of 64"),
        (SMALL_LLAMA | {"model_type": "gpt2"}, 1, "does not know the layers of a 'gpt2' model"),
        (SMALL_LLAMA | {"model_type": "deepseek_v3"}, 1, "needs `kv_lora_rank`"),
        (SMALL_LLAMA | {"hidden_size": -1}, 1, "hidden_size"),
        ([], 1, "no `model_type`"),
    ],
)
def test_a_model_that_cannot_run_says_why(tmp_path, config, tp, words):
    with pytest.raises(HarnessError, match=re.escape(words)):
        layers(saved(tmp_path, json.dumps(config), "config.json"), tp)


def test_the_settings_take_all_of_them(tmp_path):
    saved(tmp_path, TABLE)
    entries = [
        "1,2x64x64",
        "shapes.csv",
        "{m: [1, 4], n: 2112, k: 7168, seed: 9}",
        "{model: gpt-oss-20b, tp: 8, tokens: [3]}",
    ]
    settings = "cases:\n  benchmark:\n" + "".join(f"    - {entry}\n" for entry in entries)
    workspace = open_workspace(saved(tmp_path, settings, "harness.yaml"))
    assert [(case_label(case), case["seed"]) for case in workspace.settings.cases.benchmark] == [
        *[("1x64x64", 0), ("2x64x64", 0), ("1x2112x7168", 9), ("16x7168x2048", 0), ("4x2112x7168", 9)],
        *[("qkv_proj 3x640x2880", 0), ("o_proj 3x2880x512", 0)],
    ]
    assert workspace.sweep.model.name == "gpt-oss-20b"

    with pytest.raises(HarnessError, match=r"harness.yaml:7: cases.benchmark\[4\]: a run can have only one model"):
        open_workspace(saved(tmp_path, settings + "    - {model: kimi-k2}\n", "harness.yaml"))
