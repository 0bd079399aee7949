"""Reading TUNE, and writing a choice into a source."""

import ast

import pytest
from hypothesis import given, strategies as st

from harness.config.tunable import require_tunable
from harness.errors import HarnessError
from harness.model.variant import Variant
from harness.paths import builtin_root
from harness.workflows.tune.tuning import TuneRequest

CASE = {"k": 512, "seed": 1, "n": 2880, "m": 4}
SOURCE = 'TUNE = {"a": range(2, 7, 2), "b": ("x", "y", "x")}\nnote = "µ"; TUNED: dict = {\n}  # é\nlast = 1\n'
values = st.booleans() | st.integers(-(2**40), 2**40) | st.floats(-1e9, 1e9) | st.text()


def tunable(source):
    return require_tunable(Variant(name="mine", path="/mine.py", source=source))


@given(
    params=st.dictionaries(st.text(), values, min_size=1),
    saved=st.sampled_from(
        [
            SOURCE.encode(),
            SOURCE.replace("\n", "\r\n").encode("utf-8-sig"),
            f"# coding: latin-1\n{SOURCE}".encode("latin-1"),
        ]
    ),
)
def test_a_choice_is_written_in_and_nothing_else_moves(params, saved):
    before = tunable(saved)
    written = before.source([(CASE, params)])
    after, names = tunable(written), {}
    exec(written, names)
    assert after.table == names["TUNED"] == {(4, 2880, 512): params}
    assert after.space == {"a": [2, 4, 6], "b": ["x", "y"]} and names["note"] == "µ"
    assert ast.parse(written).body[-1].lineno == ast.parse(saved).body[-1].lineno
    assert after.with_table({}) == before.with_table({})


def test_another_problems_cases_are_looked_up_by_their_arguments():
    case = {"size": 8, "seed": 1, "dims": (2, 3), "kind": "normal"}
    assert tunable(SOURCE.encode()).key(case) == ((2, 3), "normal", 8)
    by_size = tunable(f'{SOURCE}TUNE_BY = ["size"]'.encode())
    assert by_size.key(case) == (8,)
    with pytest.raises(HarnessError, match="TUNE_BY does not tell"):
        TuneRequest(by_size, [case, {**case, "kind": "cauchy"}], budget=1)
    with pytest.raises(HarnessError, match="TUNE_BY names 'size'; a case has k, m, n"):
        by_size.key(CASE)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("x = 1", "declares nothing to tune"),
        ("def f(:", "not valid Python"),
        ("\nTUNE = {'a': [1]}", "mine.py:2: TUNE needs `TUNED"),
        ("TUNE = {}\nTUNED = {}", "1 to 32 parameters"),
        ("TUNE = {'a': [2**i for i in range(3)]}\nTUNED = {}", "write its values as literals"),
        ("TUNE = {'a': range(1, 5, 0)}\nTUNED = {}", "write its values as literals"),
        ("TUNE = {'a': range(1000000000000000000000000)}\nTUNED = {}", "1 to 1024 values"),
        ("TUNE = {'a': []}\nTUNED = {}", "1 to 1024 values"),
        ("TUNE = {'a': [b'x']}\nTUNED = {}", "finite numbers"),
        ("TUNE = {'a': [1e999]}\nTUNED = {}", "finite numbers"),
        ("TUNE = {'a': [1], 'a': [2]}\nTUNED = {}", "may appear only once"),
        ("TUNE = {'a': [1]}\nTUNED = {'a': 1}", "hold entries such as"),
        ("TUNE = {'a': [1]}\nTUNED = {}\nTUNED = {}", "mine.py:3: TUNED is set twice"),
        ("TUNE = {'a': [1]}\nTUNED = {}\nTUNE_BY = 'm'", "TUNE_BY must list"),
    ],
)
def test_a_bad_declaration_is_named(source, cause):
    with pytest.raises(HarnessError, match=cause):
        tunable(source.encode())


def test_the_example_in_the_docs_is_tunable():
    example = (builtin_root() / "docs/guides/tune.md").read_text().split("```python\n")[1].split("```")[0]
    assert tunable(example.encode()).size == 12
