"""Turn one `--shape`, or a `--model` with its options, into the cases that it stands for."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.config.shapes.architectures import (
    BUILT_IN_MODELS,
    CONFIG_NAME,
    Architecture,
    built_in_name,
    read_architecture,
)
from harness.config.shapes.files import read_shapes
from harness.config.shapes.layers import dense_layers, parts_left_out
from harness.config.shapes.lists import MAX_SHAPES, TOO_MANY, expand, parse_sizes
from harness.errors import HarnessError
from harness.model.records import LAYER, Case, Shape, shape_of
from harness.model.sweeps import Layer, Model, Sweep
from harness.problem.spec import Spec
from harness.store.privacy import portable_path

DEFAULT_TOKENS = "1,16,64"
_USUAL_TP = (1, 2, 4, 8, 16, 32)
_FILE_SUFFIXES = (".csv", ".tsv", ".txt", ".log", ".out", ".err")


@dataclass(frozen=True)
class ShapeSet:
    """Cases without seeds, and where they came from."""

    cases: list[Case]
    arguments: list[str]  # the options that give these cases again, without a path of this machine
    sweep: Sweep | None = None  # None for a single shape
    notes: list[str] = field(default_factory=list)  # what to tell the user about how they were read


def shapes_of_text(spec: Spec, text: str, folder: Path, root: Path) -> ShapeSet:
    """Return the cases of a shape, a list or a file. A path starts in `folder`, and `root` is the workspace's.

    A fault in the text raises ValueError, and a fault in a file raises HarnessError.
    """
    try:
        shapes = expand(text)
        cases = [spec.parse_shape(shape) for shape in shapes]
    except ValueError:
        path = folder / os.path.expanduser(text)  # noqa: PTH111 (pathlib's raises for an unknown user)
        looks_like_path = "/" in text or path.suffix.lower() in _FILE_SUFFIXES
        if looks_like_path or (text and os.path.lexists(path)):
            return _shapes_of_file(spec, path, root)
        raise
    return ShapeSet(cases, ["--shape", text], Sweep() if len(cases) > 1 else None)


def shapes_of_model(spec: Spec, text: str, tp: int, tokens: str, folder: Path, root: Path) -> ShapeSet:
    """Return a case for each dense layer of a model at each number of tokens. The rest is as for `shapes_of_text`."""
    path = folder / os.path.expanduser(text)  # noqa: PTH111 (pathlib's raises for an unknown user)
    name = built_in_name(text) if "/" not in text else None
    if name:
        architecture = BUILT_IN_MODELS[name]
        argument = name
    elif text and (os.path.lexists(path) or path.suffix.lower() == ".json"):
        architecture = read_architecture(path)
        argument = portable_path(path.resolve(), root)
        name = _name_of_model(path.absolute(), root, architecture)
    else:
        raise ValueError(f"give the path of a {CONFIG_NAME}, or one of {', '.join(BUILT_IN_MODELS)}")

    try:
        sizes = sorted(parse_sizes(tokens))
    except ValueError as error:
        raise ValueError(f"tokens: {error}") from None
    try:
        layers = dense_layers(architecture, tp)
        cases = _cases_of_layers(spec, layers, sizes)
    except ValueError as error:
        working = [str(other) for other in _USUAL_TP if _can_run(spec, architecture, other, sizes[-1])]
        raise ValueError(f"{error}. It runs at TP {', '.join(working)}" if working else str(error)) from None
    model = Model(name=name, tp=tp, tokens=sizes, layers=layers, left_out=parts_left_out(architecture))
    arguments = ["--model", argument, "--tp", str(tp), "--tokens", ",".join(map(str, sizes))]
    return ShapeSet(cases, arguments, Sweep(model=model))


def distinct(cases: Sequence[Case]) -> list[Case]:
    """Return one case for each shape. A shape that several layers have gets all their names."""
    by_shape: dict[Shape, Case] = {}
    for case in cases:
        kept = by_shape.setdefault(shape_of(case), dict(case))
        names = [name for each in (kept, case) if LAYER in each for name in str(each[LAYER]).split("+")]
        if names:
            kept[LAYER] = "+".join(dict.fromkeys(names))
    return list(by_shape.values())


def joined_sweep(sweeps: Sequence[Sweep | None]) -> Sweep | None:
    """Return the sweep that several sets of shapes make together. Raise ValueError if they have two models."""
    present = [sweep for sweep in sweeps if sweep]
    with_model = [sweep for sweep in present if sweep.model]
    if len(with_model) > 1:
        raise ValueError("a run can have only one model; keep one")
    return next(iter(with_model or present), None)


def _shapes_of_file(spec: Spec, path: Path, root: Path) -> ShapeSet:
    found = read_shapes(path)
    cases = []
    for shape, line in found.lines.items():
        try:
            cases.append(spec.parse_shape(shape))
        except ValueError as error:
            raise HarnessError(f"{path}:{line}: {shape}: {error}.") from None
    notes = []
    if found.other_gemms:
        notes.append(f"{path}: left out {found.other_gemms} line(s) that are not about aiter's FP4 GEMM.")
    return ShapeSet(cases, ["--shape", portable_path(path.resolve(), root)], Sweep(), notes)


def _cases_of_layers(spec: Spec, layers: list[Layer], tokens: list[int]) -> list[Case]:
    if len(layers) * len(tokens) > MAX_SHAPES:
        raise ValueError(TOO_MANY)
    cases = []
    for layer in layers:
        for m in tokens:
            shape = f"{m}x{layer.n}x{layer.k}"
            try:
                cases.append({LAYER: layer.name, **spec.parse_shape(shape)})
            except ValueError as error:
                raise ValueError(f"{layer.name} would be {shape}, but {error}") from None
    return distinct(cases)


def _can_run(spec: Spec, architecture: Architecture, tp: int, tokens: int) -> bool:
    try:
        _cases_of_layers(spec, dense_layers(architecture, tp), [tokens])
    except ValueError:
        return False
    return True


def _name_of_model(path: Path, root: Path, architecture: Architecture) -> str:
    """Return what to call a model from a file. A config.json holds no name, so its folder gives one."""
    if path.is_file() and path.name != CONFIG_NAME:
        return path.stem
    folder = Path(os.path.normpath(path.parent if path.is_file() else path))
    if folder.parent.name == "snapshots":  # Hugging Face's cache has models--OWNER--NAME/snapshots/COMMIT.
        return folder.parent.parent.name.rpartition("--")[2]
    if folder in (root, *root.parents, Path.home()):  # Such a folder may be named after the user.
        return architecture.model_type
    return folder.name
