"""The reference pages agree with the code."""

import re
from typing import get_args

import click
import msgspec
import pytest
import torch
import yaml

from harness.analysis.gate.verdicts import Outcome
from harness.cli import COMMANDS, cli
from harness.config.limits import DEFAULT_COUNTS, DEFAULT_RESOURCES
from harness.config.settings import Settings, ThresholdRule, VariantEntry
from harness.model.audit import Kind
from harness.model.records import Fidelity, Status, shape_label
from harness.paths import PACKAGE
from harness.problem.mxfp4.layouts import shuffle_scales, shuffle_weights
from scripts import list_commands
from tests.cli import ROOT


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


SETTINGS = page("reference/settings.md")
BUILT_IN = yaml.safe_load((ROOT / "harness.yaml").read_text(encoding="utf-8"))


def keys_of(struct, prefix=""):
    """Yield the dotted name of each key of the settings that holds a value."""
    for field in msgspec.structs.fields(struct):
        if isinstance(field.type, type) and issubclass(field.type, msgspec.Struct):
            yield from keys_of(field.type, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name


def default_of(key):
    limits = {"counts": msgspec.to_builtins(DEFAULT_COUNTS), "resources": msgspec.to_builtins(DEFAULT_RESOURCES)}
    value = BUILT_IN | {"gate": BUILT_IN["gate"] | limits}
    for part in key.split("."):
        value = value[part]
    return value


def test_the_page_of_commands_is_up_to_date():
    assert page("reference/commands.md") == list_commands.page(), "Run `make docs`."


@pytest.mark.parametrize("name", COMMANDS)
def test_the_page_of_commands_has_each_option_under_its_command(name):
    section = page("reference/commands.md").split(f"\n## harness {name}\n")[1].split("\n## ")[0]
    for option in cli.get_command(click.Context(cli), name).params:
        if isinstance(option, click.Option) and not option.hidden:
            assert option.help
            assert re.search(f"`{max(option.opts, key=len)}[ `]", section)


def test_the_settings_page_has_a_row_for_each_key_and_no_other():
    rows = re.findall(r"^\| `([a-z_]+(?:\.\w+)*)` \|.*\|.*\|$", SETTINGS, re.MULTILINE)
    assert sorted(rows) == sorted([*keys_of(Settings), *keys_of(VariantEntry, "variants.NAME.")])
    (thresholds,) = re.findall(r"^\| `gate.thresholds` .*", SETTINGS, re.MULTILINE)
    assert [key for key in keys_of(ThresholdRule) if f"{key}:" not in thresholds] == []


def test_the_settings_page_gives_the_defaults_of_the_code():
    shown = dict(re.findall(r"^\| `([a-z_.]+)` \| `([^`]+)` \|", SETTINGS, re.MULTILINE))
    keys = set(keys_of(Settings)) - {"variants", "cases.test", "cases.benchmark"}
    assert {key: yaml.safe_load(text) for key, text in shown.items()} == {key: default_of(key) for key in keys}


def test_the_settings_page_names_each_environment_variable_and_no_other():
    sources = [*PACKAGE.rglob("*.py"), *(ROOT / "scripts").glob("*.py")]
    quoted = re.compile(r"""["'](HARNESS_[A-Z_]+)["']""")
    used = {name for file in sources for name in quoted.findall(file.read_text(encoding="utf-8"))}
    assert "HARNESS_CACHE" in used
    assert set(re.findall(r"`(HARNESS_[A-Z_]+)`", SETTINGS)) == used


@pytest.mark.parametrize(
    ("heading", "words"),
    [
        ("Verdicts", Status),
        ("Outcomes of a comparison", Outcome),
        ("Fidelity", Fidelity),
        ("Findings of an audit", Kind),
    ],
)
def test_the_results_page_explains_each_word(heading, words):
    section = page("reference/results.md").split(f"# {heading}\n")[1].split("\n#")[0]
    first_cells = " ".join(re.findall(r"^\|([^|]*)\|", section, re.MULTILINE))
    assert set(re.findall(r"`([^`]+)`", first_cells)) == set(get_args(words))


def test_the_rules_page_lists_the_default_shapes():
    for cases in BUILT_IN["cases"].values():
        assert f"| {', '.join(map(shape_label, cases))} |" in page("reference/rules.md")


def test_the_formulas_of_the_rules_page_give_the_shuffled_layouts():
    (formulas,) = re.findall(r"```python\n(.*?)```", page("reference/rules.md"), re.DOTALL)
    n, k = 80, 320
    generator = torch.Generator().manual_seed(0)
    values = torch.randint(256, (n, k // 32, 16), dtype=torch.uint8, generator=generator)
    scales = torch.randint(256, (n, k // 32), dtype=torch.uint8, generator=generator)
    shuffled_values = shuffle_weights(values.flatten(1)).flatten()
    shuffled_scales = shuffle_scales(scales, padding=0)

    names = {"r": torch.arange(n)[:, None], "j": torch.arange(k // 32), "k": k, "P": shuffled_scales.shape[1]}
    exec(formulas, names)
    assert torch.equal(shuffled_scales.flatten()[names["scale_byte"]], scales)
    assert torch.equal(shuffled_values[names["first_of_16_value_bytes"][..., None] + torch.arange(16)], values)


def test_each_path_on_the_architecture_page_exists():
    paths = re.findall(r"`([\w/]+(?:\.py|\.h|/))`", page("internals/architecture.md"))
    assert "model/tasks.py" in paths
    examples = {"cli/NAME.py", "submissions/"}
    missing = [path for path in paths if not (PACKAGE / path).exists() and not (ROOT / path).exists()]
    assert set(missing) == examples
