"""What is known of a problem folder without importing torch or any of the folder's code."""

import re
from pathlib import Path

from harness.errors import suggest
from harness.model.records import ANY_TARGET, REPEAT, Case, shape_label, shape_of
from harness.model.targets import GFX950
from harness.problem.folder.board import find_board
from harness.problem.folder.cases import arguments, checked_case, parse_value
from harness.problem.folder.formula import evaluate
from harness.problem.folder.task import REFERENCE, TASK_FILE, Task

_MAX_SHAPE_LENGTH = 1000
_PAIR_SEPARATOR = re.compile(r"[,;](?![^\[(]*[\])])")  # a comma or semicolon that is not inside a list
_M_N_K = re.compile(r"([0-9]+)[xX×]([0-9]+)[xX×]([0-9]+)")


class FolderSpec:
    """The `Spec` of a problem folder. `Spec` says what each method returns."""

    def __init__(self, folder: Path) -> None:
        """Read the problem, given its folder or its task.yml."""
        folder = folder.resolve()
        if folder.name == TASK_FILE:
            folder = folder.parent
        self.folder: Path | None = folder
        self.task = Task(folder)
        self.sha256: str | None = self.task.sha256
        self.formulas: dict[str, str | None] = {}  # for "flops" and "bytes", from the settings
        self._cases = [*self.task.benchmarks, *self.task.tests]
        board = find_board(folder)
        self.board = board.name if board else None
        self.name = self.board or _name_by_folder(self.task)
        self.gpus = self.task.document.gpus or (board.gpus if board else [])
        self.target = _default_target(self.task, self.gpus)

    def parse_shape(self, text: str) -> Case:
        """Return the case for `key=value` pairs as tables show them, or for MxNxK if the problem has those arguments.

        Pairs that single out one of the task's cases stand for that whole case.
        """
        body, _, repeat = text.strip().partition(REPEAT)
        sizes = _M_N_K.fullmatch(body)
        if sizes and {"m", "n", "k"} <= self._cases[0].keys():
            body = f"m={sizes[1]},n={sizes[2]},k={sizes[3]}"
        pairs = [re.split("[=:]", pair, maxsplit=1) for pair in _PAIR_SEPARATOR.split(body)]
        well_formed = all(len(pair) == 2 for pair in pairs) and re.fullmatch("[0-9]{0,4}", repeat)
        if len(text) > _MAX_SHAPE_LENGTH or not well_formed:
            raise ValueError(f"write a shape of {self.name} as in {shape_label(self._cases[0])}")
        case = checked_case({key.strip(): parse_value(value) for key, value in pairs})
        if "seed" in case:
            raise ValueError("a shape cannot include a seed; to set one, write the case under `cases` in harness.yaml")
        if known := self._case_singled_out_by(case):
            case = {key: value for key, value in arguments(known).items() if key != "seed"}
        self.validate(case)
        if repeat and int(repeat) > 1:
            return {**case, REPEAT: int(repeat)}
        return case

    def validate(self, case: Case) -> None:
        """Raise ValueError if the case has a key that none of the task's cases has, or lacks one that all have."""
        known_keys = list(dict.fromkeys(key for known in self._cases for key in arguments(known)))
        for key in arguments(case):
            if key not in known_keys:
                raise ValueError(f"unknown key '{key}'. {suggest(key, known_keys)}")
        for key in known_keys:
            if key != "seed" and key not in case and self._every_case_has(key):
                raise ValueError(f"{key} is missing; a case of {self.name} has {', '.join(known_keys)}")

    def edges(self) -> list[Case]:
        return []

    def seeded(self, case: Case) -> Case:
        if not self._every_case_has("seed"):
            return case
        return {**case, "seed": case.get("seed", 0)}

    def flops(self, case: Case) -> int | None:
        return self._work("flops", case)

    def bytes(self, case: Case) -> int | None:
        return self._work("bytes", case)

    def published(self, case: Case) -> float | None:
        return None

    def _every_case_has(self, key: str) -> bool:
        return all(key in case for case in self._cases)

    def _case_singled_out_by(self, given: Case) -> Case | None:
        """Return the task's case that has exactly the given arguments, or else the only shape that includes them."""
        fitting = {shape_of(arguments(known)): known for known in self._cases if given.items() <= known.items()}
        if len(fitting) == 1:
            return next(iter(fitting.values()))
        return fitting.get(shape_of(given))

    def _work(self, kind: str, case: Case) -> int | None:
        formula = self.formulas.get(kind)
        if not formula:
            return None
        try:
            return evaluate(formula, case)
        except ValueError:  # The formula fits every case in the settings, but need not fit one from --shape.
            return None


def _name_by_folder(task: Task) -> str:
    """Return the folder's name, after that of its family if it has one, since families use the same folder names."""
    takes_files_from_family = any(file.source.startswith("..") for file in task.document.files)
    if takes_files_from_family:
        return f"{task.folder.parent.name}/{task.folder.name}"
    return task.folder.name


def _default_target(task: Task, gpus: list[str]) -> str:
    """Return gfx950 if the reference imports aiter or the board has only AMD GPUs, and otherwise any target."""
    imports_aiter = re.search(rb"(?m)^\s*(import|from) aiter\b", task.files[REFERENCE])
    only_amd_gpus = gpus and all(gpu.upper().startswith("MI") for gpu in gpus)
    return GFX950 if imports_aiter or only_amd_gpus else ANY_TARGET
