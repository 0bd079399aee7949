"""With this folder on PYTHONPATH, the harness's workers find a pretended AMD GPU."""

import os
import sys
import traceback

if {"harness.worker.server", "harness.worker.script"} & set(sys.orig_argv) and "cuda:0" in sys.orig_argv:
    try:
        from tests.rocm import pretence

        pretence.install()
    except Exception:  # Python would go on without the pretence
        traceback.print_exc()
        os._exit(1)
