"""HIP's host functions, under their own names. Work is done before its call returns, unless a graph captures it.

An `int` parameter has 32 bits and a `Word` 64. A dim3 arrives as a Word with x and y, and an int with z. A function
that returns None reports success. A `host_symbol` is the address by which host code names a kernel or a variable.
"""

import ctypes
import itertools
import re
import struct
import time
from collections.abc import Callable
from enum import IntEnum
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import torch

from harness import torch_private
from harness.gfx950 import CodeObject, DamagedCode, Triple
from harness.portable import emulation
from harness.portable.cuda_on_cpu import graphs, streams
from harness.portable.cuda_on_cpu.runtime import Stream
from harness.portable.cuda_on_cpu.streams import Mark, device
from harness.portable.emulation import memory
from harness.portable.hip import kernels
from harness.portable.hip.kernels import Function
from harness.portable.observe import Unsupported, warn

Word = Annotated[int, 64]

NOTHING_TO_DO = re.compile(
    r"__hipUnregisterFatBinary|hip(Init|SetDevice|ModuleUnload|(Event|Graph|GraphExec)Destroy|GraphUpload"
    r"|(Func|Device)Set(Attribute|CacheConfig|SharedMemConfig|Limit))"
)


class Status(IntEnum):
    """The values of `hipError_t` that our runtime returns."""

    hipSuccess = 0
    hipErrorInvalidValue = 1
    hipErrorInvalidImage = 200
    hipErrorFileNotFound = 301
    hipErrorInvalidHandle = 400
    hipErrorNotFound = 500
    hipErrorNotSupported = 801
    hipErrorStreamCaptureUnsupported = 900


_DESCRIPTIONS: dict[int, str] = {
    Status.hipSuccess: "no error",
    Status.hipErrorInvalidValue: "invalid argument",
    Status.hipErrorInvalidImage: "device kernel image is invalid",
    Status.hipErrorFileNotFound: "file not found",
    Status.hipErrorInvalidHandle: "invalid resource handle",
    Status.hipErrorNotFound: "named symbol not found",
    Status.hipErrorNotSupported: "operation not supported",
    Status.hipErrorStreamCaptureUnsupported: "operation not permitted when stream is capturing",
}
_EXTRA_MARKERS = (1, 2, 3)  # HIP_LAUNCH_PARAM_BUFFER_POINTER, HIP_LAUNCH_PARAM_BUFFER_SIZE and HIP_LAUNCH_PARAM_END
_NON_BLOCKING = 1  # a flag of streams
_RUNTIME_VERSION = 70125424

_objects: dict[int, Any] = {}  # by handle, or by host symbol
_handles = itertools.count(0x1000, 0x10)
_configurations: list[bytes] = []
_last_error = 0


class HipError(Exception):
    """A call that HIP answers with an error code."""

    def __init__(self, code: int) -> None:
        self.code = code


class _Recorded(NamedTuple):
    """The state of an event that has been recorded."""

    time: float
    mark: Mark


def set_last_error(code: int) -> None:
    """Set the code that `hipGetLastError` returns next."""
    global _last_error
    _last_error = code


def store(address: int, layout: str, *values: object) -> None:
    """Write values to host memory in a layout of the `struct` module. A null pointer is ignored."""
    if address:
        data = struct.pack(layout, *values)
        ctypes.memmove(address, data, len(data))


def fetch(address: int, layout: str) -> tuple[Any, ...]:
    """Read values from host memory in a layout of the `struct` module."""
    return struct.unpack(layout, ctypes.string_at(address, struct.calcsize(layout)))


def text_at(address: int) -> str:
    """Return the C string at an address."""
    return ctypes.string_at(address).decode(errors="replace")


def constant(text: str) -> int:
    """Return the address of a C string with this text, which lasts as long as the process."""
    return ctypes.addressof(_lasting_buffer(text))


@cache
def _lasting_buffer(text: str) -> ctypes.Array[ctypes.c_char]:
    return ctypes.create_string_buffer(text.encode())


def create(out: int, value: object) -> int:
    """Keep an object under a new handle. Write the handle to the address `out`, and return it."""
    handle = next(_handles)
    _objects[handle] = value
    store(out, "Q", handle)
    return handle


def find(handle: int) -> Any:
    """Return the object behind a handle or a host symbol, or raise HipError."""
    if handle not in _objects:
        raise HipError(Status.hipErrorInvalidHandle)
    return _objects[handle]


# The device, and errors


def hipGetDevice(out: Word) -> None:
    store(out, "i", 0)


def hipGetDeviceCount(out: Word) -> None:
    store(out, "i", 1)


def hipRuntimeGetVersion(out: Word) -> None:
    store(out, "i", _RUNTIME_VERSION)


def hipPeekAtLastError() -> int:
    return _last_error


def hipGetLastError() -> int:
    code = _last_error
    set_last_error(Status.hipSuccess)
    return code


def hipGetErrorName(code: int) -> int:
    return constant(Status(code).name if code in _DESCRIPTIONS else "hipErrorUnknown")


def hipGetErrorString(code: int) -> int:
    return constant(_DESCRIPTIONS.get(code, "unknown error"))


hipDeviceGet = hipGetDevice
hipDriverGetVersion = hipRuntimeGetVersion
hipExtGetLastError = hipGetLastError


# Code


def hipRegisterFatBinary(wrapper: Word) -> int:
    (image,) = fetch(wrapper, "8xQ")  # after the wrapper's magic number and version
    return create(0, CodeObject(kernels.image_at(image)))


def hipRegisterFunction(module: Word, host_symbol: Word, symbol: Word) -> None:
    code = find(module)
    if kernel := code.kernels.get(text_at(symbol)):
        _objects[host_symbol] = Function(code, kernel)


def hipRegisterVar(module: Word, host_symbol: Word, symbol: Word) -> None:
    if variable := find(module).variables.get(text_at(symbol)):
        _objects[host_symbol] = variable


def hipModuleLoadData(out: Word, image: Word) -> None:
    _load(out, kernels.image_at(image))


def hipModuleLoad(out: Word, name: Word) -> None:
    # Python's `open` also finds the files of the leaderboard's aiter.
    try:
        image = Path(text_at(name)).read_bytes()
    except OSError:
        raise HipError(Status.hipErrorFileNotFound) from None
    _load(out, image)


def hipModuleGetFunction(out: Word, module: Word, symbol: Word) -> None:
    code = find(module)
    kernel = code.kernels.get(text_at(symbol))
    if not kernel:
        raise HipError(Status.hipErrorNotFound)
    create(out, Function(code, kernel))


def hipModuleGetGlobal(address_out: Word, size_out: Word, module: Word, symbol: Word) -> None:
    variable = find(module).variables.get(text_at(symbol))
    if not variable:
        raise HipError(Status.hipErrorNotFound)
    address, size = variable
    store(address_out, "Q", address)
    store(size_out, "Q", size)


def hipGetFuncBySymbol(out: Word, host_symbol: Word) -> None:
    create(out, find(host_symbol))


def hipGetSymbolAddress(out: Word, host_symbol: Word) -> None:
    address, _ = find(host_symbol)
    store(out, "Q", address)


hipModuleLoadDataEx = hipModuleLoadData


def _load(out: int, image: bytes) -> None:
    try:
        create(out, CodeObject(image))
    except DamagedCode as error:
        warn(f"HIP cannot load a code object: {error}", "fallback")
        raise HipError(Status.hipErrorInvalidImage) from None


# Launches


def hipPushCallConfiguration(grid: Word, grid_z: int, block: Word, block_z: int, lds: Word, stream: Word) -> None:
    _configurations.append(struct.pack("=QIQIQQ", grid, grid_z, block, block_z, lds, stream))


def hipPopCallConfiguration(grid: Word, block: Word, lds: Word, stream: Word) -> None:
    values = struct.unpack("12s12s8s8s", _configurations.pop())
    for out, value in zip((grid, block, lds, stream), values, strict=True):
        ctypes.memmove(out, value, len(value))


def hipLaunchKernel(
    host_symbol: Word, grid: Word, grid_z: int, block: Word, block_z: int, parameters: Word, lds: Word, stream: Word
) -> None:
    launch = _prepare_launch(host_symbol, _dim3(grid, grid_z), _dim3(block, block_z), lds, parameters, extra=0)
    submit(launch, stream)


def hipModuleLaunchKernel(
    function: Word, grid_x: int, grid_y: int, grid_z: int, block_x: int, block_y: int, block_z: int, lds: int,
    stream: Word, parameters: Word, extra: Word,
) -> None:  # fmt: skip
    launch = _prepare_launch(function, (grid_x, grid_y, grid_z), (block_x, block_y, block_z), lds, parameters, extra)
    submit(launch, stream)


def hipExtModuleLaunchKernel(
    function: Word, threads_x: int, threads_y: int, threads_z: int, block_x: int, block_y: int, block_z: int, lds: int,
    stream: Word, parameters: Word, extra: Word, start: Word, stop: Word,
) -> None:  # fmt: skip
    """Launch a kernel between two events. Unlike the other launches, this one gives its grid in threads."""
    grid_x, block_x = _split_into_workgroups(threads_x, block_x)
    grid_y, block_y = _split_into_workgroups(threads_y, block_y)
    grid_z, block_z = _split_into_workgroups(threads_z, block_z)
    hipEventRecord(start, stream)
    hipModuleLaunchKernel(function, grid_x, grid_y, grid_z, block_x, block_y, block_z, lds, stream, parameters, extra)
    hipEventRecord(stop, stream)


hipLaunchCooperativeKernel = hipLaunchKernel


def _dim3(xy: int, z: int) -> Triple:
    return xy & 0xFFFFFFFF, xy >> 32, z


def _split_into_workgroups(threads: int, block: int) -> tuple[int, int]:
    """Return the number of workgroups along one axis, and their size."""
    size = max(min(threads, block), 1)
    if threads % size:
        raise Unsupported("hipExtModuleLaunchKernel with a partial workgroup")
    return threads // size, size


def _prepare_launch(handle: int, grid: Triple, block: Triple, lds: int, parameters: int, extra: int) -> graphs.Step:
    """Read a launch's arguments now, and return a step that runs it. They come in `parameters` or in `extra`."""
    function = find(handle)
    wanted = function.kernel.arguments
    if parameters and extra:
        raise HipError(Status.hipErrorInvalidValue)
    if extra:
        values = _arguments_from_buffer(extra, wanted)
    elif wanted and not parameters:
        raise HipError(Status.hipErrorInvalidValue)
    else:
        addresses = fetch(parameters, f"{len(wanted)}Q")
        values = [ctypes.string_at(address, argument.size) for address, argument in zip(addresses, wanted, strict=True)]
    return function.prepare(grid, block, lds, values)


def _arguments_from_buffer(extra: int, wanted: Any) -> list[bytes]:
    """Cut the buffer that `extra` describes into a kernel's arguments. What lies past its end reads as 0xFF."""
    pointer_marker, address, size_marker, size_address, end_marker = fetch(extra, "5Q")
    if (pointer_marker, size_marker, end_marker) != _EXTRA_MARKERS:
        raise HipError(Status.hipErrorInvalidValue)
    (size,) = fetch(size_address, "I")
    buffer = ctypes.string_at(address, size)
    values = []
    for argument in wanted:
        given = buffer[argument.offset : argument.offset + argument.size]
        values.append(given.ljust(argument.size, b"\xff"))
    return values


def submit(work: graphs.Step, stream: int) -> None:
    """Do work on a stream, or add it to the graph that the stream is capturing."""

    def unobserved() -> None:
        # Staging is our work, so it must not count among the variant's torch calls.
        with torch_private.no_torch_function():
            work()

    emulation.refuse_gpu_capture("HIP kernel")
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


def hipMemcpyToSymbol(host_symbol: Word, source: Word, size: Word, offset: Word) -> None:
    hipMemcpy(_address_in(host_symbol, offset, size), source, size)


def hipMemcpyFromSymbol(to: Word, host_symbol: Word, size: Word, offset: Word) -> None:
    hipMemcpy(to, _address_in(host_symbol, offset, size), size)


def hipMemcpyToSymbolAsync(host_symbol: Word, source: Word, size: Word, offset: Word, kind: int, stream: Word) -> None:
    hipMemcpyAsync(_address_in(host_symbol, offset, size), source, size, kind, stream)


def hipMemcpyFromSymbolAsync(to: Word, host_symbol: Word, size: Word, offset: Word, kind: int, stream: Word) -> None:
    hipMemcpyAsync(to, _address_in(host_symbol, offset, size), size, kind, stream)


def _memset(width: int, *, on_stream: bool) -> Callable[..., None]:
    """Return HIP's function that fills memory with elements of `width` bytes.

    Without `on_stream` the function has no stream parameter. Its work goes to the default stream, and the host does not
    wait for it.
    """

    def memset(to: Word, value: int, count: Word, stream: Word) -> None:
        pattern = torch.tensor(list(value.to_bytes(4, "little")[:width]), dtype=torch.uint8)

        def fill() -> None:
            with streams.labelled("hipMemset"):
                memory.view(to, count * width).view(-1, width).copy_(pattern)

        if count:
            submit(fill, stream if on_stream else 0)

    return memset


def _address_in(host_symbol: int, offset: int, size: int) -> int:
    """Return the address at an offset into a device variable. Raise HipError unless `size` bytes fit there."""
    address, length = find(host_symbol)
    if offset + size > length:
        raise HipError(Status.hipErrorInvalidValue)
    return address + offset


hipMallocAsync = hipMalloc
hipExtMallocWithFlags = hipMalloc
hipMemcpyHtoD = hipMemcpy
hipMemcpyDtoH = hipMemcpy
hipMemcpyDtoD = hipMemcpy
hipMemcpyHtoDAsync = hipMemcpyDtoDAsync
hipMemcpyDtoHAsync = hipMemcpyDtoDAsync
hipMemset = _memset(1, on_stream=False)
hipMemsetD8 = hipMemset
hipMemsetD16 = _memset(2, on_stream=False)
hipMemsetD32 = _memset(4, on_stream=False)
hipMemsetAsync = _memset(1, on_stream=True)
hipMemsetD8Async = hipMemsetAsync
hipMemsetD16Async = _memset(2, on_stream=True)
hipMemsetD32Async = _memset(4, on_stream=True)


# Streams, events and graphs


def hipStreamCreate(out: Word) -> None:
    hipStreamCreateWithFlags(out, 0)


def hipStreamCreateWithFlags(out: Word, flags: int) -> None:
    handle = create(out, None)
    device.create(handle, blocking=(flags & _NON_BLOCKING) == 0)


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
        raise HipError(Status.hipErrorInvalidHandle)
    store(out, "f", (find(stop).time - find(start).time) * 1e3)


def hipStreamBeginCapture(stream: Word) -> None:
    if not stream or graphs.Capture.current:
        raise HipError(Status.hipErrorStreamCaptureUnsupported)
    graphs.Capture.begin(stream, with_torch=stream == Stream.current.cuda_stream)


def hipStreamEndCapture(stream: Word, out: Word) -> None:
    capture = graphs.Capture.current
    if not capture:
        raise HipError(Status.hipErrorInvalidValue)
    capture.end()
    create(out, {0: graphs.Node(capture.replay)})


def hipStreamIsCapturing(stream: Word, out: Word) -> None:
    store(out, "i", bool(stream and graphs.Capture.current))


def hipGraphCreate(out: Word) -> None:
    """Create a graph: a dict of nodes by their handles. A node depends only on earlier ones, so they run in order."""
    create(out, {})


def hipGraphAddKernelNode(out: Word, graph: Word, after: Word, count: Word, parameters: Word) -> None:
    dependencies = fetch(after, f"{count}Q") if count else ()
    nodes = find(graph)
    if any(dependency not in nodes for dependency in dependencies):
        raise HipError(Status.hipErrorInvalidValue)
    node = graphs.Node(_prepare_node(parameters), dependencies)
    handle = create(out, graph)  # a node's handle leads to its graph's
    nodes[handle] = node


def hipGraphExecKernelNodeSetParams(graph: Word, node: Word, parameters: Word) -> None:
    nodes = find(graph)
    if node not in nodes:
        raise HipError(Status.hipErrorInvalidValue)
    nodes[node] = graphs.Node(_prepare_node(parameters), nodes[node].after)


def hipGraphKernelNodeSetParams(node: Word, parameters: Word) -> None:
    hipGraphExecKernelNodeSetParams(find(node), node, parameters)


def hipGraphInstantiate(out: Word, graph: Word) -> None:
    create(out, dict(find(graph)))


def hipGraphLaunch(graph: Word, stream: Word) -> None:
    submit(partial(graphs.run_nodes, dict(find(graph))), stream)


def _prepare_node(address: int) -> graphs.Step:
    """Return a step that runs the launch which the `hipKernelNodeParams` at this address describes."""
    block_x, block_y, block_z, extra, function, grid_x, grid_y, grid_z, parameters, lds = fetch(address, "3IQQ3IQI")
    return _prepare_launch(function, (grid_x, grid_y, grid_z), (block_x, block_y, block_z), lds, parameters, extra)


hipEventCreateWithFlags = hipEventCreate
hipStreamCreateWithPriority = hipStreamCreateWithFlags
hipCtxSynchronize = hipDeviceSynchronize
# Work is always done when a query comes, so the answer tells the host as much as a wait does.
hipStreamQuery = hipStreamSynchronize
hipEventQuery = hipEventSynchronize
hipGraphInstantiateWithFlags = hipGraphInstantiate
