"""Read and check a problem folder's task.yml. None of the folder's code is run."""

import ast
import hashlib
import symtable
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

import msgspec
import yaml
from msgspec import Meta, Struct

from harness.errors import HarnessError
from harness.model.records import Case, Ranking
from harness.problem.folder.cases import checked_case, number_repeats

TASK_FILE = "task.yml"
SUBMISSION = "@SUBMISSION@"
REFERENCE = "reference.py"
MAX_BYTES = 256 * 1024
SERVER_TIMEOUT = 180.0  # seconds
_ENTRY_POINTS = ("generate_input", "check_implementation")

Seconds = Annotated[float, Meta(gt=0, le=1e6)]


class File(Struct):
    name: str
    source: str


class Config(Struct):
    main: str = "eval.py"


class Document(Struct):
    """The keys of task.yml that matter here, with the server's defaults.

    Other keys are ignored, since new boards bring new keys.
    """

    files: list[File]
    tests: list[dict[str, Any]] = []
    benchmarks: list[dict[str, Any]] = []
    lang: str = "py"
    config: Config = msgspec.field(default_factory=Config)
    templates: dict[str, str] = {}
    test_timeout: Seconds = SERVER_TIMEOUT
    benchmark_timeout: Seconds = SERVER_TIMEOUT
    ranked_timeout: Seconds = SERVER_TIMEOUT
    ranking_by: Ranking = "last"
    gpus: list[str] = []


class Task:
    """A problem's task.yml with the files that it lists. The constructor raises HarnessError if either is unusable."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.file = folder / TASK_FILE
        self.document = self._read_document()
        self.tests = self._cases("tests", self.document.tests)
        self.benchmarks = self._cases("benchmarks", self.document.benchmarks)
        self.files = self._read_files()  # by the name that they have beside a submission
        self._check_reference()

    @property
    def paths(self) -> list[Path]:
        """The paths of task.yml and of the files that it lists."""
        return [self.file, *(self.folder / file.source for file in self.document.files if file.source != SUBMISSION)]

    @property
    def submission_name(self) -> str:
        return next((file.name for file in self.document.files if file.source == SUBMISSION), "submission.py")

    @property
    def has_evaluator(self) -> bool:
        return self.document.config.main in self.files

    @property
    def template(self) -> Path | None:
        """The file that the problem offers as a starting point, preferably its Python one."""
        by_language = {language.lower(): source for language, source in self.document.templates.items()}
        if by_language:
            first = next(iter(by_language.values()))
            return self.folder / by_language.get("python", first)
        submission = self.folder / "submission.py"
        return submission if submission.is_file() else None

    @property
    def sha256(self) -> str:
        return hashlib.sha256(msgspec.msgpack.encode(self.files, order="sorted")).hexdigest()

    def source_of(self, name: str) -> Path:
        """Return the path of the listed file that has this name beside a submission."""
        return self.folder / next(file.source for file in self.document.files if file.name == name)

    def stage(self, folder: Path, submission: bytes) -> None:
        """Write the problem's files and the submission into one folder, as the server does."""
        for name, content in {**self.files, self.submission_name: submission}.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)

    def error(self, cause: str, line: int | None = None) -> HarnessError:
        """Return an error that names task.yml, the line if there is one, and the cause."""
        place = f"{self.file}:{line}" if line else str(self.file)
        return HarnessError(f"{place}: {cause}.")

    def _load_yaml(self) -> object:
        try:
            with self.file.open("rb") as file:
                content = file.read(MAX_BYTES + 1)
            if len(content) > MAX_BYTES:
                raise self.error(f"it may have at most {MAX_BYTES // 1024} KiB")
            return yaml.safe_load(content)
        except OSError as error:
            inside = sorted(path.parent.name for path in self.folder.glob(f"*/{TASK_FILE}"))
            remedy = f"Name one of the folders in it: {', '.join(inside)}" if inside else "Name a problem's folder"
            raise self.error(f"cannot read the problem: {error.strerror}. {remedy}") from None
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else None
            raise self.error(f"not valid YAML: {error.problem}", line) from None
        except (yaml.YAMLError, RecursionError, ValueError) as error:
            raise self.error(f"not YAML text: {str(error).splitlines()[0]}") from None

    def _read_document(self) -> Document:
        loaded = self._load_yaml()
        if not isinstance(loaded, dict):
            raise self.error("expected the keys files, tests and benchmarks")
        if loaded.get("multi_gpu"):
            raise self._multi_gpu_error("multi_gpu")
        given = {str(key): value for key, value in loaded.items() if value is not None}
        if isinstance(given.get("ranking_by"), str):
            given["ranking_by"] = given["ranking_by"].lower()
        try:
            document = msgspec.convert(given, Document, strict=False)
        except msgspec.ValidationError as error:
            cause = str(error).replace("`", "").replace("$.", "")
            if "ranking_by" in cause:
                cause += "; write last, mean or geom"
            raise self.error(cause) from None
        if document.lang.lower() not in ("py", "python"):
            raise self.error(f"lang is '{document.lang}', and only Python problems can be run")
        if not document.tests and not document.benchmarks:
            raise self.error("it lists neither tests nor benchmarks")
        return document

    def _multi_gpu_error(self, evidence: str) -> HarnessError:
        return self.error(f"{self.folder.name} is a multi-GPU problem ({evidence}), and the harness times one GPU only")

    def _cases(self, key: str, written: list[dict[str, Any]]) -> list[Case]:
        cases = []
        for index, case in enumerate(written):
            if isinstance(case.get("world_size"), int) and case["world_size"] > 1:
                raise self._multi_gpu_error(f"world_size {case['world_size']}")
            try:
                cases.append(checked_case(case))
            except ValueError as error:
                raise self.error(f"{key}[{index}]: {error}") from None
        return number_repeats(cases)

    def _read_files(self) -> dict[str, bytes]:
        files = {}
        for index, file in enumerate(self.document.files):
            name = PurePosixPath(file.name)
            leaves_the_folder = name.is_absolute() or ".." in name.parts
            if leaves_the_folder or not name.parts or "\0" in file.name + file.source:
                raise self.error(f"files[{index}]: the name {file.name!r} must lie beside the submission")
            if file.source != SUBMISSION:
                try:
                    files[file.name] = (self.folder / file.source).read_bytes()
                except OSError as error:
                    raise self.error(f"files[{index}]: cannot read {file.source}: {error.strerror}") from None
        if not any(file.source == SUBMISSION for file in self.document.files):
            raise self.error(f"`files` has no entry with the source {SUBMISSION}")
        if REFERENCE not in files:
            raise self.error(f"`files` has no entry with the name {REFERENCE}")
        return files

    def _check_reference(self) -> None:
        """Raise HarnessError unless reference.py is valid Python and defines the functions that the harness calls."""
        path = self.source_of(REFERENCE)
        try:
            tree = ast.parse(self.files[REFERENCE], str(path))
            symbols = symtable.symtable(ast.unparse(tree), str(path), "exec").get_symbols()
        except (SyntaxError, ValueError) as error:
            line = getattr(error, "lineno", None) or 1
            cause = getattr(error, "msg", error)
            raise HarnessError(f"{path}:{line}: not valid Python: {cause}.") from None
        if any(isinstance(node, ast.alias) and node.name == "*" for node in ast.walk(tree)):
            return  # Only running `from ... import *` can tell which names it defines.
        defined = {symbol.get_name() for symbol in symbols if symbol.is_assigned() or symbol.is_imported()}
        if missing := [name for name in _ENTRY_POINTS if name not in defined]:
            raise HarnessError(f"{path}: it defines no {' and no '.join(missing)}, which the harness needs.")
