"""What is known of a problem folder without torch."""

import re
from contextlib import suppress
from pathlib import Path

from harness.errors import suggest
from harness.model.records import ANY_TARGET, REPEAT, Case, shape_label, shape_of
from harness.model.targets import GFX950
from harness.problem.folder.board import find_board
from harness.problem.folder.cases import arguments, checked_case, parse_value
from harness.problem.folder.formula import evaluate
from harness.problem.folder.task import REFERENCE, TASK_FILE, Task

_PAIRS = re.compile(r"[,;](?![^\[(]*[\])])")  # not the commas of a list


class FolderSpec:
    def __init__(self, folder: Path) -> None:
        folder = folder.resolve()
        self.folder: Path | None = folder.parent if folder.name == TASK_FILE else folder
        self.task = Task(self.folder)
        self.sha256: str | None = self.task.sha256
        self.formulas: dict[str, str | None] = {}  # for flops and bytes, from the settings
        self._cases = [*self.task.benchmarks, *self.task.tests]
        board = find_board(self.folder)
        self.board = board.name if board else None
        # Families use the same folder names, and a folder that belongs to one takes files from it.
        in_family = any(file.source.startswith("..") for file in self.task.document.files)
        self.name = self.board or (f"{self.folder.parent.name}/" if in_family else "") + self.folder.name
        gpus = self.gpus = self.task.document.gpus or (board.gpus if board else [])
        uses_aiter = re.search(rb"(?m)^\s*(import|from) aiter\b", self.task.files[REFERENCE])
        for_amd = uses_aiter or (gpus and all(gpu.upper().startswith("MI") for gpu in gpus))
        self.target = GFX950 if for_amd else ANY_TARGET

    def parse_shape(self, text: str) -> Case:
        """`key=value` pairs, as tables show them. Those that pick out one of the task's cases stand for it."""
        body, _, repeat = text.strip().partition(REPEAT)
        if re.fullmatch(r"[0-9]+[xX×][0-9]+[xX×][0-9]+", body) and {*"mnk"} <= self._cases[0].keys():
            body = "m={},n={},k={}".format(*re.split("[xX×]", body))
        pairs = [re.split("[=:]", pair, maxsplit=1) for pair in _PAIRS.split(body)]
        if len(text) > 1000 or any(len(pair) != 2 for pair in pairs) or not re.fullmatch("[0-9]{0,4}", repeat):
            raise ValueError(f"write a shape of {self.name} as in {shape_label(self._cases[0])}")
        case = checked_case({key.strip(): parse_value(value) for key, value in pairs})
        if "seed" in case:
            raise ValueError("a shape has no seed; write whole cases under `cases` in harness.yaml")
        fitting = {shape_of(arguments(known)): known for known in self._cases if case.items() <= known.items()}
        if shape_of(case) in fitting or len(fitting) == 1:
            known = fitting.get(shape_of(case)) or next(iter(fitting.values()))
            case = {key: value for key, value in arguments(known).items() if key != "seed"}
        self.validate(case)
        return {**case, REPEAT: int(repeat)} if int(repeat or 1) > 1 else case

    def validate(self, case: Case) -> None:
        """The task's own cases show which arguments there are, and which are never left out."""
        known = list(dict.fromkeys(key for each in self._cases for key in arguments(each)))
        for key in arguments(case):
            if key not in known:
                raise ValueError(f"unknown key '{key}'. {suggest(key, known)}")
        for key in known:
            if key != "seed" and key not in case and all(key in each for each in self._cases):
                raise ValueError(f"{key} is missing; a case of {self.name} has {', '.join(known)}")

    def edges(self) -> list[Case]:
        return []

    def seeded(self, case: Case) -> Case:
        return {**case, "seed": case.get("seed", 0)} if all("seed" in each for each in self._cases) else case

    def flops(self, case: Case) -> int | None:
        return self._work("flops", case)

    def bytes(self, case: Case) -> int | None:
        return self._work("bytes", case)

    def published(self, case: Case) -> float | None:
        return None

    def _work(self, kind: str, case: Case) -> int | None:
        if formula := self.formulas.get(kind):
            with suppress(ValueError):  # it fits every case in the settings, but need not fit one from --shape
                return evaluate(formula, case)
        return None
