"""Run a test's body in a process of its own, with Triton and torch adapted as in a worker."""

import functools
import importlib
import inspect
import multiprocessing
import traceback
from concurrent.futures import ProcessPoolExecutor

import pytest

BACKENDS = {
    "cpu": (),
    "sm_90": (),  # the NVIDIA adaptations with no GPU: compiled by ptxas, and the adapted IR emulated
    "gpu": pytest.mark.gpu,  # on ROCm nothing is adapted, so there the same tests check our idea of gfx950
}


def in_worker(*backends):
    """Return a decorator that runs a test once for each of these back ends, each time in a new process."""

    def decorate(body):
        @functools.wraps(body)
        def test(backend, **arguments):
            with ProcessPoolExecutor(1, _forks()) as pool:
                job = pool.submit(_run, backend, body.__module__, body.__name__, arguments)
                if failure := job.result():
                    pytest.fail(failure, pytrace=False)

        names = ["backend", *inspect.signature(body).parameters]
        parameters = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in names]
        test.__signature__ = inspect.Signature(parameters)
        cases = [pytest.param(backend, marks=BACKENDS[backend]) for backend in backends]
        return pytest.mark.parametrize("backend", cases)(test)

    return decorate


def line_of(function, text):
    """Return the line of a function or kernel that holds the text, as `file.py:12`."""
    function = inspect.unwrap(getattr(function, "fn", function))
    lines, first = inspect.getsourcelines(function)
    index = next(index for index, line in enumerate(lines) if text in line and "line_of" not in line)
    return f"{function.__module__.rpartition('.')[2]}.py:{first + index}"


@functools.cache
def _forks():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["pytest", "tests.portable.triton_preloaded"])
    return context


def _run(backend, module, name, arguments):
    """Run a test's body in this process. Return its traceback if it fails, and otherwise None."""
    try:
        importlib.import_module("tests.portable.triton_preloaded").install(backend)
        getattr(importlib.import_module(module), name).__wrapped__(**arguments)
    except (Exception, pytest.fail.Exception):
        return traceback.format_exc()
    return None
