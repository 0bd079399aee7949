"""Make a process believe that torch is built for ROCm and has a gfx950, so that the harness takes its ROCm path.

Only what lies beneath the harness is replaced: torch's GPU, its profiler, `amdsmi` and the HIP runtime. Triton's own
AMD driver loads over our libamdhip64, and its kernels run in the emulator.

Nothing is measured. The device's clock counts launches. Its name says what it is, and it has one compute unit, so its
runs cannot be compared with those of any real GPU.
"""

import ctypes
import json
import os
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType, SimpleNamespace

import torch

from harness.portable import cuda_on_cpu, observe
from harness.portable.hip import api, runtime
from harness.portable.hip.api import Word
from tests.rocm.machine import DEVICE_NAME, HIP_VERSION, LAUNCH_MICROSECONDS, TROUBLE_VARIABLE

PROPERTIES = SimpleNamespace(
    name=DEVICE_NAME,
    gcnArchName="gfx950:sramecc+:xnack-",
    multi_processor_count=1,
    total_memory=288 << 30,
    pci_domain_id=0xFFFF,  # so that it takes no real GPU's lock
    pci_bus_id=5,
    pci_device_id=0,
)
SMALLEST_FLUSH = 1 << 26  # elements. Such a buffer gets no memory.

launches = []  # the name of each kernel that has been launched
annotations = []


def install():
    if not Path.cwd().is_relative_to(Path(tempfile.gettempdir()).resolve()):
        raise RuntimeError("The pretended GPU runs only in a temporary folder, so that nobody keeps its results.")
    _pretend_torch()
    _pretend_hip()
    torch.profiler.profile = Profiler
    torch.profiler.record_function = record_function
    sys.modules["amdsmi"] = _amdsmi()
    # Otherwise the emulator would mark each result, and the harness would skip the steps that only a GPU takes.
    observe._DISTANCE_FROM_NATIVE["emulated"] = 0


def has_trouble(name):
    return os.environ.get(TROUBLE_VARIABLE) == name


class Event:
    """An event on a device whose clock counts launches, and which never waits for the host."""

    def __init__(self, **_):
        self._launches = 0

    def record(self):
        self._launches = len(launches)

    def query(self):
        return False

    def synchronize(self):
        observe.raise_pending()

    def elapsed_time(self, end):
        launched = max(end._launches - self._launches, 1)  # torch's own operators are not seen
        return launched * LAUNCH_MICROSECONDS / 1e3


def _pretend_torch():
    cuda_on_cpu.install()
    torch.version.__class__ = ModuleType  # libraries get the same answer as variants
    torch.version.hip = HIP_VERSION
    torch.version.cuda = None
    torch.__version__ = torch.torch_version.TorchVersion(f"{torch.__version__.partition('+')[0]}+pretended.rocm")
    torch.cuda.is_available = lambda: True
    torch.cuda.device_count = lambda: 1
    torch.cuda.get_device_properties = lambda *_: PROPERTIES
    torch.cuda.Event = Event
    torch.cuda._sleep = lambda cycles: launches.append("spin")
    stock_empty = torch.empty

    def empty(*sizes, **options):
        if sizes and isinstance(sizes[0], int) and sizes[0] >= SMALLEST_FLUSH:
            return SimpleNamespace(nbytes=sizes[0] * options["dtype"].itemsize, normal_=lambda: None)
        return stock_empty(*sizes, **options)

    torch.empty = empty


def _pretend_hip():
    """Load our HIP runtime, give it the functions that only Triton's driver calls, and put it where Triton looks."""
    library = runtime.load()
    link = Path(os.environ["TRITON_LIBHIP_PATH"])
    if not link.exists():
        link.symlink_to(library._name)
    launch = api.hipModuleLaunchKernel

    def hipGetProcAddress(name: Word, out: Word):
        symbol = api.text_at(name)
        function = getattr(library, f"{symbol}R0600", None) or getattr(library, symbol, None)
        api.store(out, "Q", ctypes.cast(function, ctypes.c_void_p).value or 0)

    def hipFuncGetAttribute(out: Word, attribute: int, function: Word):
        is_thread_limit = attribute == 0
        api.store(out, "i", api.find(function).kernel.max_threads if is_thread_limit else 0)

    def hipPointerGetAttribute(out: Word, attribute: int, pointer: Word):
        api.store(out, "Q", pointer)

    def hipModuleLaunchKernel(function, *rest):
        launches.append(api.find(function).name)
        launch(function, *rest)

    hipModuleLaunchKernel.__wrapped__ = launch  # the runtime reads the widths of the parameters from there
    for function in (hipGetProcAddress, hipFuncGetAttribute, hipPointerGetAttribute, hipModuleLaunchKernel):
        setattr(api, function.__name__, function)


@contextmanager
def record_function(name):
    first = len(launches)
    yield
    duration = (len(launches) - first) * LAUNCH_MICROSECONDS - 1
    annotations.append({"cat": "user_annotation", "name": name, "ts": first * LAUNCH_MICROSECONDS, "dur": duration})


class Profiler:
    """Writes the launches in the form of torch's Chrome trace on ROCm."""

    def __init__(self, activities):
        self._events = []

    def __enter__(self):
        if has_trouble("profiler hangs") and os.environ.get("ROCPROFILER_QUEUE_INTERPOSITION") != "0":
            raise TimeoutError("rocprofiler-sdk 1.3.2 would wait for ever")
        self._first = len(launches)
        return self

    def __exit__(self, *_):
        for number, name in enumerate(launches[self._first :], start=self._first):
            event = {"ts": number * LAUNCH_MICROSECONDS, "dur": LAUNCH_MICROSECONDS, "args": {"correlation": number}}
            self._events.append(event | {"cat": "cuda_runtime", "name": "hipModuleLaunchKernel"})
            self._events.append(event | {"cat": "kernel", "name": name})

    def export_chrome_trace(self, path):
        events = [] if has_trouble("empty traces") else self._events
        Path(path).write_text(json.dumps({"traceEvents": annotations + events}))


def _amdsmi():
    """Return a module with the calls and the fields of amdsmi 7.0, for a GPU that may be hot and shared."""

    def handle(address):
        assert address == "ffff:05:00.0"
        return address

    def metrics(_):
        return {"socket_thm_residency_acc": len(launches) if has_trouble("hot and shared") else 0}

    def processes(_):
        return [{"memory_usage": {"vram_mem": 1}}] * (2 if has_trouble("hot and shared") else 1)

    return SimpleNamespace(
        amdsmi_init=lambda: None,
        amdsmi_get_processor_handle_from_bdf=handle,
        AmdSmiClkType=SimpleNamespace(GFX=0),
        amdsmi_get_clock_info=lambda *_: {"clk": 1},
        amdsmi_get_gpu_metrics_info=metrics,
        amdsmi_get_gpu_process_list=processes,
        amdsmi_get_gpu_driver_info=lambda _: {"driver_version": "pretended"},
    )
