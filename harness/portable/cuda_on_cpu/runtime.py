"""`torch.cuda` as one MI355X that does everything at once, in the order of the calls. `streams` checks that order."""

import contextlib
import itertools
import time
from collections.abc import Iterator
from types import ModuleType, SimpleNamespace
from typing import Any, ClassVar, NoReturn

import torch

from harness import torch_private
from harness.portable.callers import variant_is_caller
from harness.portable.cuda_on_cpu import graphs, streams
from harness.portable.cuda_on_cpu.graphs import NOT_PERMITTED, Capture
from harness.portable.cuda_on_cpu.queries import GPU, answer, note_emulated, replace
from harness.portable.cuda_on_cpu.streams import Mark, device
from harness.portable.observe import Unsupported, raise_pending

_NOTHING_TO_DO = ("empty_cache", "init", "reset_peak_memory_stats", "set_device")

_POOL = (0, 1)  # each graph keeps its own memory, so one handle serves
_ROCM_VERSION = "7.1.0"
_MI355X = SimpleNamespace(
    name="AMD Instinct MI355X",
    gcnArchName="gfx950:sramecc+:xnack-",
    major=9,
    minor=5,
    multi_processor_count=256,
    warp_size=64,
    max_threads_per_multi_processor=2048,
    shared_memory_per_block=160 * 1024,
    shared_memory_per_multiprocessor=160 * 1024,
    L2_cache_size=4 << 20,
    total_memory=288 << 30,
)


class Event:
    """`torch.cuda.Event`. Work on a CPU is done when its call returns, so an event's time is a reading of the clock."""

    def __init__(self, *_: Any, **__: Any) -> None:
        note_emulated()
        self._time = time.perf_counter()
        self._mark = Mark()

    def record(self, stream: "Stream | None" = None) -> None:
        self._time = time.perf_counter()
        self._mark = graphs.record_event((stream or Stream.current).cuda_stream)

    def wait(self, stream: "Stream | None" = None) -> None:
        graphs.wait_for_event((stream or Stream.current).cuda_stream, self._mark)

    def elapsed_time(self, end: "Event") -> float:
        return (end._time - self._time) * 1e3

    def query(self) -> bool:
        self.synchronize()
        return True

    def synchronize(self) -> None:
        device.host_waits(self._mark)


class Stream:
    """`torch.cuda.Stream`. Work runs in the order of the calls, which is an order that any set of streams allows."""

    current: "Stream"
    device = GPU
    _entered_from: ClassVar[list["Stream"]] = []
    _handles = itertools.count(0x11, 0x10)  # apart from the handles that our HIP runtime gives out

    def __init__(self, *_: Any, **__: Any) -> None:
        note_emulated()
        self.cuda_stream = next(self._handles)
        device.create(self.cuda_stream, blocking=False)

    @property
    def _as_parameter_(self) -> int:
        """What ctypes passes for a stream."""
        return self.cuda_stream

    def __enter__(self) -> "Stream":
        self._entered_from.append(Stream.current)
        self.make_current()
        return self

    def __exit__(self, *_: Any) -> None:
        self._entered_from.pop().make_current()

    def make_current(self) -> None:
        Stream.current = self
        device.current = device.stream(self.cuda_stream)

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        event.wait(self)

    def wait_stream(self, stream: "Stream") -> None:
        graphs.wait_for_event(self.cuda_stream, graphs.record_event(stream.cuda_stream))

    def query(self) -> bool:
        self.synchronize()
        return True

    def synchronize(self) -> None:
        device.synchronise(device.stream(self.cuda_stream))


# The default stream exists from the start, so it skips the constructor, which reports a new stream.
_DEFAULT_STREAM = Stream.__new__(Stream)
_DEFAULT_STREAM.cuda_stream = 0
Stream.current = _DEFAULT_STREAM


class _Device(contextlib.nullcontext[None]):
    """`torch.cuda.device`, which has nothing to switch on a machine with one GPU."""

    def __init__(self, *_: Any, **__: Any) -> None:
        note_emulated()
        super().__init__()


class _DeviceOf(_Device):
    """`torch.cuda.device_of`. torch.compile's tracer needs it to be another class than `torch.cuda.device`."""


class CUDAGraph:
    """`torch.cuda.CUDAGraph`."""

    _capture: Capture | None

    def __init__(self, *_: Any, **__: Any) -> None:
        note_emulated()
        self.reset()

    def capture_begin(self, *_: Any, **__: Any) -> None:
        if not Stream.current.cuda_stream:
            raise RuntimeError("CUDA graphs must be captured on a non-default stream.")
        self._capture = Capture.begin(Stream.current.cuda_stream, with_torch=True)

    def capture_end(self) -> None:
        self._captured("capture_end").end()

    def replay(self) -> None:
        note_emulated()
        self._captured("replay").replay()

    def reset(self) -> None:
        self._capture = None

    def pool(self) -> tuple[int, int]:
        return _POOL

    def _captured(self, method: str) -> Capture:
        if self._capture is None:
            raise RuntimeError(f"Called CUDAGraph::{method} without a preceding successful capture.")
        return self._capture


@contextlib.contextmanager
def _graph(cuda_graph: CUDAGraph, pool: Any = None, stream: Stream | None = None, *_: Any, **__: Any) -> Iterator[None]:
    """Capture the work of this block, as `torch.cuda.graph` does."""
    device.synchronise()  # as torch does
    with stream or Stream():
        cuda_graph.capture_begin()
        try:
            yield
        finally:
            cuda_graph.capture_end()


def install() -> None:
    streams.install()
    _describe_mi355x()
    _describe_accelerator()
    _describe_rocm_build()
    _replace_streams_and_graphs()
    _ignore_hints()
    _refuse_the_rest()


def _describe_mi355x() -> None:
    replace(
        torch.cuda,
        is_available=answer(True, truth=lambda: False),
        device_count=answer(1, truth=lambda: 0),
        current_device=answer(0),
        get_device_name=answer(_MI355X.name, names_chip=True),
        get_device_capability=answer((_MI355X.major, _MI355X.minor), names_chip=True),
        get_device_properties=answer(_MI355X, names_chip=True),
        is_bf16_supported=answer(True),
        mem_get_info=answer((_MI355X.total_memory, _MI355X.total_memory)),
    )


def _describe_accelerator() -> None:
    answers = {
        "is_available": True,
        "device_count": 1,
        "current_accelerator": torch.device(GPU.type),
        "current_device_index": GPU.index,
    }
    for name, value in answers.items():
        setattr(torch.accelerator, name, answer(value, truth=getattr(torch.accelerator, name)))
    stock_synchronize = torch.accelerator.synchronize

    def synchronize(*args: Any, **kwargs: Any) -> None:
        if variant_is_caller():
            note_emulated()
            device.synchronise()
        else:
            stock_synchronize(*args, **kwargs)

    replace(torch.accelerator, synchronize=synchronize)


def _describe_rocm_build() -> None:
    """Tell a variant that torch is a ROCm build, so that it takes its ROCm branch and does not pass on a fallback."""
    real_hip = torch.version.hip
    real_cuda = torch.version.cuda

    class Version(ModuleType):
        hip = property(answer(_ROCM_VERSION, truth=lambda _: real_hip, names_chip=True))
        cuda = property(answer(None, truth=lambda _: real_cuda, names_chip=True))

    torch.version.__class__ = Version


def _replace_streams_and_graphs() -> None:
    stock_tolist = torch.Tensor.tolist

    def current_stream(*_: Any, **__: Any) -> Stream:
        note_emulated()
        return Stream.current

    def synchronize(*_: Any, **__: Any) -> None:
        if variant_is_caller():
            note_emulated()
        if Capture.current:
            raise RuntimeError(NOT_PERMITTED)
        device.synchronise()
        raise_pending()  # this is where a GPU reports the fault of a kernel, whoever launched it

    def tolist(tensor: torch.Tensor) -> Any:
        streams.read_by_host(tensor)
        return stock_tolist(tensor)

    replace(torch.Tensor, tolist=tolist)
    for name in _NOTHING_TO_DO:
        setattr(torch.cuda, name, answer(None))
    replace(
        torch.cuda,
        device=_Device,
        device_of=_DeviceOf,
        Event=Event,
        Stream=Stream,
        CUDAGraph=CUDAGraph,
        graph=_graph,
        graph_pool_handle=answer(_POOL),
        is_current_stream_capturing=lambda: Capture.current is not None,
        synchronize=synchronize,
        current_stream=current_stream,
        default_stream=answer(_DEFAULT_STREAM),
        set_stream=Stream.make_current,
        stream=lambda stream: stream or contextlib.nullcontext(),
    )
    # Variants that skip Triton's launcher ask for the stream in this way.
    torch_private.replace_raw_stream_getter(lambda _: current_stream().cuda_stream)


def _ignore_hints() -> None:
    """Ignore profiler marks and the choice of a BLAS library, which a CPU build refuses and no answer depends on."""
    replace(torch.cuda.nvtx, range_push=answer(0), range_pop=answer(0), mark=answer(None))
    torch_private.replace_blas_setter(answer(None))


def _refuse_the_rest() -> None:
    """Make every other call that needs the GPU unsupported."""

    def refuse() -> NoReturn:
        raise Unsupported("this use of torch.cuda on a CPU")

    torch_private.replace_cuda_start(refuse)
