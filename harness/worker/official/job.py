"""A worker's job under `bench --official`: one run of the evaluator, as one result for each case."""

import shutil
from collections import deque
from collections.abc import Callable
from pathlib import Path

from harness.model.diagnostics import Code
from harness.model.messages import Began, Event, Finished, Start
from harness.model.records import Result, Status
from harness.model.targets import BACKENDS
from harness.model.variant import Variant
from harness.portable.observe import Backend
from harness.problem.folder.cases import case_line
from harness.problem.folder.task import Task
from harness.worker.official.evaluator import Evaluator
from harness.worker.official.setup import EvaluatorSetup
from harness.worker.official.transcript import TranscriptCase, read_transcript
from harness.worker.process import build_folder
from harness.worker.process.memory import cap_memory

NOT_RUN = "the evaluator did not run this case"
MAX_MESSAGE = 3000


class EvaluatorJob:
    def __init__(self, start: Start, variant: Variant, backend: Backend, send: Callable[[Event], None]) -> None:
        self._job = start.job
        self._threads = start.threads
        self._variant = variant
        self._backend = backend
        self._send = send
        self._waiting = deque(start.job.cases)  # the cases that have no result yet

    def run(self) -> None:
        """Run the evaluator, and report each case as soon as the evaluator has."""
        evaluator = self._start_evaluator()
        reported = 0
        for text in evaluator.transcripts():
            concluded = [entry for entry in read_transcript(text) if entry.concluded]
            for entry in concluded[reported:]:
                self._report_entry(entry, evaluator.flush_shrank)
            reported = len(concluded)
        if self._waiting and (trouble := evaluator.trouble):
            self._report(self._next_result("error", trouble, "crash"))
        while self._waiting:
            self._report_not_run()

    def _start_evaluator(self) -> Evaluator:
        job = self._job
        assert job.problem
        task = Task(Path(job.problem))
        builds = build_folder.claim(self._variant, self._backend)
        stage = builds / "problem"
        shutil.rmtree(stage, ignore_errors=True)
        task.stage(stage, self._variant.source)
        if not BACKENDS[self._backend].is_gpu:
            cap_memory(self._threads)
        setup = EvaluatorSetup(
            backend=self._backend,
            builds=str(builds),
            target=self._variant.target,
            aiter_source=job.aiter_source,
            shrunk_flush_marker=str(stage / "harness-flush-shrank"),
        )
        self._send(Began())
        lines = [case_line(case) for case in job.cases]
        return Evaluator(stage, task.document.config.main, job.protocol.mode, lines, setup)

    def _report_entry(self, entry: TranscriptCase, flush_shrank: bool) -> None:
        # Some evaluators rank the last case alone and call it case 0. So only the spec says which case is meant.
        lines = [case_line(case) for case in self._waiting]
        if entry.spec in lines:
            for _ in range(lines.index(entry.spec)):
                self._report_not_run()
        if not self._waiting:
            return
        if entry.failed:
            result = self._next_result("fail", entry.message[:MAX_MESSAGE], "wrong-output")
        else:
            result = self._next_result("pass", "", None)
            result.stats = entry.stats
        if flush_shrank:
            result.warn("the evaluator's flush was made smaller, to fit the GPU", "flush-changed")
        self._report(result)

    def _report_not_run(self) -> None:
        self._report(self._next_result("unsupported", NOT_RUN, "not-run"))

    def _next_result(self, status: Status, message: str, code: Code | None) -> Result:
        """Return a result for the first waiting case, which then waits no longer."""
        return Result(
            variant=self._variant.name,
            set=self._job.set,
            case=self._waiting.popleft(),
            fidelity="native",  # the supervisor corrects this, from our own run of the case
            status=status,
            official_status=status,
            message=message,
            code=code,
        )

    def _report(self, result: Result) -> None:
        self._send(Finished(result))
        if self._waiting:
            self._send(Began())
