"""HIP's host functions, under their own names. Work is done before its call returns, unless a graph captures it.

An `int` parameter has 32 bits and a `Word` 64. A dim3 arrives as a Word with x and y, and an int with z.
"""

import ctypes
import itertools
import re
import struct
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import torch

from harness.gfx950 import CodeObject, DamagedCode
from harness.portable.cuda_on_cpu import graphs, streams
from harness.portable.cuda_on_cpu.runtime import Stream
from harness.portable.cuda_on_cpu.streams import Mark, device
from harness.portable.hip import kernels
from harness.portable.hip.kernels import Function, Triple
from harness.portable.machine import memory
from harness.portable.observe import Unsupported, warn

Word = Annotated[int, 64]

NOTHING_TO_DO = re.compile(
    r"__hipUnregisterFatBinary|hip(Init|SetDevice|ModuleUnload|(Event|Graph|GraphExec)Destroy|GraphUpload"
    r"|(Func|Device)Set(Attribute|CacheConfig|SharedMemConfig|Limit))"
)
_ERRORS = {
    0: ("hipSuccess", "no error"),
    1: ("hipErrorInvalidValue", "invalid argument"),
    200: ("hipErrorInvalidImage", "device kernel image is invalid"),
    301: ("hipErrorFileNotFound", "file not found"),
    400: ("hipErrorInvalidHandle", "invalid resource handle"),
    500: ("hipErrorNotFound", "named symbol not found"),
    801: ("hipErrorNotSupported", "operation not supported"),
    900: ("hipErrorStreamCaptureUnsupported", "operation not permitted when stream is capturing"),
}
_BUFFER_POINTER, _BUFFER_SIZE, _END = 1, 2, 3
_NON_BLOCKING = 1  # a flag of streams

_objects: dict[int, Any] = {}  # by handle, or by the address of a kernel's or variable's twin on the host
_handles = itertools.count(0x1000, 0x10)
_configurations: list[bytes] = []
_last_error = 0


class HipError(Exception):
    """A call that HIP answers with an error code."""

    def __init__(self, code: int) -> None:
        self.code = code


class _Recorded(NamedTuple):
    """The state of an event."""

    time: float
    mark: Mark


def fail(code: int) -> int:
    global _last_error
    _last_error = code
    return code


def store(address: int, layout: str, *values: object) -> None:
    if address:
        data = struct.pack(layout, *values)
        ctypes.memmove(address, data, len(data))


def fetch(address: int, layout: str) -> tuple[Any, ...]:
    return struct.unpack(layout, ctypes.string_at(address, struct.calcsize(layout)))


def text_at(address: int) -> str:
    return ctypes.string_at(address).decode(errors="replace")


def constant(text: str) -> int:
    """The address of a C string that lasts."""
    return ctypes.addressof(_buffer(text))


def create(out: int, value: object) -> int:
    _objects[handle := next(_handles)] = value
    store(out, "Q", handle)
    return handle


def find(handle: int) -> Any:
    if handle not in _objects:
        raise HipError(400)
    return _objects[handle]


_buffer = cache(lambda text: ctypes.create_string_buffer(text.encode()))


# The device, and errors


def hipGetDevice(out: Word) -> None:
    store(out, "i", 0)


def hipGetDeviceCount(out: Word) -> None:
    store(out, "i", 1)


def hipRuntimeGetVersion(out: Word) -> None:
    store(out, "i", 70125424)


def hipPeekAtLastError() -> int:
    return _last_error


def hipGetLastError() -> int:
    return _last_error + fail(0)


def hipGetErrorName(code: int) -> int:
    return constant(_ERRORS.get(code, ("hipErrorUnknown",))[0])


def hipGetErrorString(code: int) -> int:
    return constant(_ERRORS.get(code, ("unknown error",))[-1])


hipDeviceGet = hipGetDevice
hipDriverGetVersion = hipRuntimeGetVersion
hipExtGetLastError = hipGetLastError


# Code


def hipRegisterFatBinary(wrapper: Word) -> int:
    return create(0, CodeObject(kernels.image_at(fetch(wrapper, "8xQ")[0])))


def hipRegisterFunction(module: Word, twin: Word, symbol: Word) -> None:
    code = find(module)
    if kernel := code.kernels.get(text_at(symbol)):
        _objects[twin] = Function(code, kernel)


def hipRegisterVar(module: Word, twin: Word, symbol: Word) -> None:
    if variable := find(module).variables.get(text_at(symbol)):
        _objects[twin] = variable


def hipModuleLoadData(out: Word, image: Word) -> None:
    _load(out, kernels.image_at(image))


def hipModuleLoad(out: Word, name: Word) -> None:
    """Python's `open` also finds the files of the leaderboard's aiter."""
    try:
        image = Path(text_at(name)).read_bytes()
    except OSError:
        raise HipError(301) from None
    _load(out, image)


def hipModuleGetFunction(out: Word, module: Word, symbol: Word) -> None:
    code = find(module)
    if not (kernel := code.kernels.get(text_at(symbol))):
        raise HipError(500)
    create(out, Function(code, kernel))


def hipModuleGetGlobal(address: Word, size: Word, module: Word, symbol: Word) -> None:
    if not (variable := find(module).variables.get(text_at(symbol))):
        raise HipError(500)
    store(address, "Q", variable[0])
    store(size, "Q", variable[1])


def hipGetFuncBySymbol(out: Word, twin: Word) -> None:
    create(out, find(twin))


def hipGetSymbolAddress(out: Word, twin: Word) -> None:
    store(out, "Q", find(twin)[0])


hipModuleLoadDataEx = hipModuleLoadData


def _load(out: int, image: bytes) -> None:
    try:
        create(out, CodeObject(image))
    except DamagedCode as error:
        warn(f"HIP cannot load a code object: {error}", "fallback")
        raise HipError(200) from None


# Launches


def hipPushCallConfiguration(grid: Word, grid_z: int, block: Word, block_z: int, lds: Word, stream: Word) -> None:
    _configurations.append(struct.pack("=QIQIQQ", grid, grid_z, block, block_z, lds, stream))


def hipPopCallConfiguration(grid: Word, block: Word, lds: Word, stream: Word) -> None:
    for out, value in zip((grid, block, lds, stream), struct.unpack("12s12s8s8s", _configurations.pop()), strict=True):
        ctypes.memmove(out, value, len(value))


def hipLaunchKernel(
    twin: Word, grid: Word, grid_z: int, block: Word, block_z: int, parameters: Word, lds: Word, stream: Word
) -> None:
    triples = [(xy & 0xFFFFFFFF, xy >> 32, z) for xy, z in ((grid, grid_z), (block, block_z))]
    submit(_prepare(twin, triples[0], triples[1], lds, parameters, 0), stream)


def hipModuleLaunchKernel(
    function: Word, x: int, y: int, z: int, wide: int, high: int, deep: int, lds: int,
    stream: Word, parameters: Word, extra: Word,
) -> None:  # fmt: skip
    submit(_prepare(function, (x, y, z), (wide, high, deep), lds, parameters, extra), stream)


def hipExtModuleLaunchKernel(
    function: Word, x: int, y: int, z: int, wide: int, high: int, deep: int, lds: int,
    stream: Word, parameters: Word, extra: Word, start: Word, stop: Word,
) -> None:  # fmt: skip
    """Its grid counts threads."""
    sizes = [(total, max(min(total, size), 1)) for total, size in ((x, wide), (y, high), (z, deep))]
    if any(total % size for total, size in sizes):
        raise Unsupported("hipExtModuleLaunchKernel with a partial workgroup")
    (x, wide), (y, high), (z, deep) = ((total // size, size) for total, size in sizes)
    hipEventRecord(start, stream)
    hipModuleLaunchKernel(function, x, y, z, wide, high, deep, lds, stream, parameters, extra)
    hipEventRecord(stop, stream)


hipLaunchCooperativeKernel = hipLaunchKernel


def _prepare(handle: int, grid: Triple, block: Triple, lds: int, parameters: int, extra: int) -> graphs.Step:
    function = find(handle)
    wanted = function.kernel.arguments
    if parameters and extra:
        raise HipError(1)
    if extra:
        first, buffer, second, size, last = fetch(extra, "5Q")
        if (first, second, last) != (_BUFFER_POINTER, _BUFFER_SIZE, _END):
            raise HipError(1)
        given = ctypes.string_at(buffer, fetch(size, "I")[0])
        values = [given[one.offset : one.offset + one.size].ljust(one.size, b"\xff") for one in wanted]
    elif wanted and not parameters:
        raise HipError(1)
    else:
        addresses = fetch(parameters, f"{len(wanted)}Q")
        values = [ctypes.string_at(address, one.size) for address, one in zip(addresses, wanted, strict=True)]
    return function.prepare(grid, block, lds, values)


def submit(work: graphs.Step, stream: int) -> None:
    """Staging is our work, so it must not count among the variant's torch calls."""

    def unobserved() -> None:
        with torch._C.DisableTorchFunction():
            work()

    if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
        raise Unsupported("capturing an emulated HIP kernel in a graph of an NVIDIA GPU")
    graphs.submit(unobserved, stream)


# Memory


def hipMalloc(out: Word, size: Word) -> None:
    store(out, "Q", memory.allocate(size))


def hipFreeAsync(address: Word) -> None:
    if not graphs.Capture.current:  # the graph still needs it
        memory.release(address)


def hipFree(address: Word) -> None:
    device.synchronise()
    hipFreeAsync(address)


def hipMemcpyAsync(to: Word, source: Word, size: Word, kind: int, stream: Word) -> None:
    def copy() -> None:
        with streams.labelled("hipMemcpy"):
            memory.view(to, size).copy_(memory.view(source, size))

    if size:
        submit(copy, stream)


def hipMemcpyWithStream(to: Word, source: Word, size: Word, kind: int, stream: Word) -> None:
    hipMemcpyAsync(to, source, size, kind, stream)
    hipStreamSynchronize(stream)


def hipMemcpy(to: Word, source: Word, size: Word) -> None:
    hipMemcpyWithStream(to, source, size, 0, 0)


def hipMemcpyDtoDAsync(to: Word, source: Word, size: Word, stream: Word) -> None:
    hipMemcpyAsync(to, source, size, 0, stream)


def hipMemcpyToSymbol(twin: Word, source: Word, size: Word, offset: Word) -> None:
    hipMemcpy(_within(twin, offset, size), source, size)


def hipMemcpyFromSymbol(to: Word, twin: Word, size: Word, offset: Word) -> None:
    hipMemcpy(to, _within(twin, offset, size), size)


def hipMemcpyToSymbolAsync(twin: Word, source: Word, size: Word, offset: Word, kind: int, stream: Word) -> None:
    hipMemcpyAsync(_within(twin, offset, size), source, size, kind, stream)


def hipMemcpyFromSymbolAsync(to: Word, twin: Word, size: Word, offset: Word, kind: int, stream: Word) -> None:
    hipMemcpyAsync(to, _within(twin, offset, size), size, kind, stream)


def _memset(width: int, *, on_stream: bool) -> Callable[..., None]:
    """Without a stream it goes to the default one, and the host does not wait for it."""

    def start(to: Word, value: int, count: Word, stream: Word) -> None:
        pattern = torch.tensor(list(value.to_bytes(4, "little")[:width]), dtype=torch.uint8)

        def fill() -> None:
            with streams.labelled("hipMemset"):
                memory.view(to, count * width).view(-1, width).copy_(pattern)

        if count:
            submit(fill, stream * on_stream)

    return start


def _within(twin: int, offset: int, size: int) -> int:
    address, length = find(twin)
    if offset + size > length:
        raise HipError(1)
    return address + offset


hipMallocAsync = hipExtMallocWithFlags = hipMalloc
hipMemcpyHtoD = hipMemcpyDtoH = hipMemcpyDtoD = hipMemcpy
hipMemcpyHtoDAsync = hipMemcpyDtoHAsync = hipMemcpyDtoDAsync
hipMemset, hipMemsetD16, hipMemsetD32 = (_memset(width, on_stream=False) for width in (1, 2, 4))
hipMemsetAsync, hipMemsetD16Async, hipMemsetD32Async = (_memset(width, on_stream=True) for width in (1, 2, 4))
hipMemsetD8, hipMemsetD8Async = hipMemset, hipMemsetAsync


# Streams, events and graphs


def hipStreamCreate(out: Word) -> None:
    hipStreamCreateWithFlags(out, 0)


def hipStreamCreateWithFlags(out: Word, flags: int) -> None:
    device.create(create(out, None), blocking=not flags & _NON_BLOCKING)


def hipStreamDestroy(stream: Word) -> None:
    device.destroy(stream)


def hipStreamWaitEvent(stream: Word, event: Word) -> None:
    if recorded := find(event):
        graphs.wait_for_event(stream, recorded.mark)


def hipStreamSynchronize(stream: Word) -> None:
    device.synchronise(device.stream(stream))


def hipDeviceSynchronize() -> None:
    device.synchronise()


def hipEventCreate(out: Word) -> None:
    create(out, None)


def hipEventRecord(event: Word, stream: Word) -> None:
    if event:
        _objects[event] = _Recorded(time.perf_counter(), graphs.record_event(stream))


def hipEventSynchronize(event: Word) -> None:
    if recorded := find(event):
        device.host_waits(recorded.mark)


def hipEventElapsedTime(out: Word, start: Word, stop: Word) -> None:
    if find(start) is None or find(stop) is None:
        raise HipError(400)
    store(out, "f", (find(stop).time - find(start).time) * 1e3)


def hipStreamBeginCapture(stream: Word) -> None:
    if not stream or graphs.Capture.current:
        raise HipError(900)
    graphs.Capture(stream, with_torch=stream == Stream.current.cuda_stream)


def hipStreamEndCapture(stream: Word, out: Word) -> None:
    if not (capture := graphs.Capture.current):
        raise HipError(1)
    capture.end()
    create(out, {0: graphs.Node(capture.replay)})


def hipStreamIsCapturing(stream: Word, out: Word) -> None:
    store(out, "i", bool(stream and graphs.Capture.current))


def hipGraphCreate(out: Word) -> None:
    """A graph is its nodes by their handles. A node can depend only on earlier ones, so they run in that order."""
    create(out, {})


def hipGraphAddKernelNode(out: Word, graph: Word, after: Word, count: Word, parameters: Word) -> None:
    earlier = fetch(after, f"{count}Q") if count else ()
    if not find(graph).keys() >= set(earlier):
        raise HipError(1)
    find(graph)[create(out, graph)] = graphs.Node(_node(parameters), earlier)


def hipGraphExecKernelNodeSetParams(graph: Word, node: Word, parameters: Word) -> None:
    if node not in find(graph):
        raise HipError(1)
    find(graph)[node] = find(graph)[node]._replace(step=_node(parameters))


def hipGraphKernelNodeSetParams(node: Word, parameters: Word) -> None:
    hipGraphExecKernelNodeSetParams(find(node), node, parameters)


def hipGraphInstantiate(out: Word, graph: Word) -> None:
    create(out, dict(find(graph)))


def hipGraphLaunch(graph: Word, stream: Word) -> None:
    submit(partial(graphs.run_nodes, dict(find(graph))), stream)


def _node(address: int) -> graphs.Step:
    wide, high, deep, extra, function, x, y, z, parameters, lds = fetch(address, "3IQQ3IQI")
    return _prepare(function, (x, y, z), (wide, high, deep), lds, parameters, extra)


hipEventCreateWithFlags = hipEventCreate
hipStreamCreateWithPriority = hipStreamCreateWithFlags
hipCtxSynchronize = hipDeviceSynchronize
# Work is always done when a query comes, so the answer tells the host as much as a wait does.
hipStreamQuery, hipEventQuery = hipStreamSynchronize, hipEventSynchronize
hipGraphInstantiateWithFlags = hipGraphInstantiate
