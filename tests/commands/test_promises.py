"""Whatever release 0.1 offered is still offered. tests/data/interface-0.1.json was written by that release."""

import importlib
import json
import shutil
from collections import Counter

import click
import msgspec
import pytest

from harness import Judgement, Run
from harness.cli import cli
from harness.config.settings import Settings
from harness.config.workspace import open_workspace
from tests.cli import ROOT

DATA = ROOT / "tests" / "data"
PROMISED = json.loads((DATA / "interface-0.1.json").read_text())
RENAMED_TYPES = {"Ruling": "VariantVerdict"}  # a type's name is no part of the JSON


def spellings(parameter):
    many = "..." if parameter.multiple or parameter.nargs == -1 else ""
    if isinstance(parameter, click.Argument):
        # One that takes any number still takes one.
        return {f"ARGUMENT{count}{'' if parameter.required else '?'}" for count in (many, "")}
    choices = parameter.type.choices if isinstance(parameter.type, click.Choice) else [""]
    values = [""] if parameter.is_flag else [f"={choice}" for choice in choices]
    return [f"{flag}{value}{many}" for flag in parameter.opts for value in values]


@pytest.mark.parametrize("name", PROMISED["commands"])
def test_a_command_keeps_its_arguments_flags_and_choices(name):
    command = cli.get_command(click.Context(cli), name)
    offered = Counter(word for parameter in command.params for word in spellings(parameter))
    assert Counter(PROMISED["commands"][name].split()) - offered == Counter()


@pytest.mark.parametrize(("kind", "record"), [("settings", Settings), ("run", Run), ("judgement", Judgement)])
def test_a_record_keeps_its_fields(kind, record):
    types = msgspec.json.schema(record)["$defs"]
    for name, fields in PROMISED[kind].items():
        assert set(fields.split()) <= set(types[RENAMED_TYPES.get(name, name)]["properties"]), name


def test_the_settings_that_init_wrote_still_open(tmp_path):
    workspace = open_workspace(shutil.copyfile(DATA / "settings-0.1.yaml", tmp_path / "harness.yaml"))
    assert "baseline" in workspace.variants and len(workspace.settings.cases.benchmark) == 6


@pytest.mark.parametrize(
    "path",
    [
        "running.executors.choose_executor",
        "store.schema.run_schema",
        "pytest_plugin.suite.test_variant",
    ],
)
def test_a_documented_name_still_imports(path):
    module, _, name = path.rpartition(".")
    assert callable(getattr(importlib.import_module(f"harness.{module}"), name))
