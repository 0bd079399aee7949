"""Costly folders that the processes of one test run make only once."""

import fcntl
import os
import shutil


def made_once(tmp_path_factory, name, make):
    """A folder that `make` has filled, here or in another of xdist's workers. Tests must not change it."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base) / f"once-{name}"
    with folder.with_suffix(".state").open("a+") as state:
        fcntl.flock(state, fcntl.LOCK_EX)
        if not os.fstat(state.fileno()).st_size:
            shutil.rmtree(folder, ignore_errors=True)  # of an attempt that failed
            folder.mkdir()
            make(folder)
            state.write("made")
    return folder
