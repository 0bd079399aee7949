"""The host's side of printf: ROCm's device library passes it in packets, through two stacks in shared memory."""

import ctypes
import re
import struct
from collections.abc import Iterator

from harness.gfx950.dispatch import WAVE
from harness.gfx950.memory import Memory

MAX_OUTPUT = 1 << 20  # characters for each launch

_PACKETS, _PRINTF = 64, 2
_BEGIN, _END = 1, 2
_HEADER, _PAYLOAD = struct.Struct("<QQII"), 64 * WAVE  # next, active lanes, service, busy; eight words for each lane
_READY, _DOORBELL, _HEADERS = 32, 64, 128
_PAYLOADS = _HEADERS + _PACKETS * _HEADER.size
_CONVERSION = re.compile(r"%([-+ #0]*)(\*|\d*)(\.\*|\.\d*)?(hh|h|ll|l|z|j|t|L)?([diouxXeEfFgGaAcsp%])")


class HostCalls:
    def __init__(self, memory: Memory) -> None:
        self.output: list[str] = []
        self.unserved = False
        self._messages: dict[int, bytes] = {}
        self._started = self._printed = 0
        size = _PAYLOADS + _PACKETS * _PAYLOAD
        at = self.address = memory.own(bytes(size), "printf's buffer", shared_with_host=True)
        self._buffer = memoryview((ctypes.c_char * size).from_address(at)).cast("B")
        struct.pack_into(
            "<6Q", self._buffer, 0, at + _HEADERS, at + _PAYLOADS, at + _DOORBELL, _PACKETS - 1, 0, _PACKETS - 1
        )
        for packet in range(1, _PACKETS):
            _HEADER.pack_into(self._buffer, _HEADERS + packet * _HEADER.size, packet - 1, 0, 0, 0)

    def serve(self) -> None:
        (link,) = struct.unpack_from("<Q", self._buffer, _READY)
        struct.pack_into("<Q", self._buffer, _READY, 0)
        for _ in range(_PACKETS):
            if not link:
                return
            header, payload = _HEADERS + link % _PACKETS * _HEADER.size, _PAYLOADS + link % _PACKETS * _PAYLOAD
            link, lanes, service, _ = _HEADER.unpack_from(self._buffer, header)
            self.unserved |= service != _PRINTF
            for lane in range(WAVE):
                if lanes >> lane & 1 and service == _PRINTF:
                    self._take(payload + 64 * lane)
            _HEADER.pack_into(self._buffer, header, link, lanes, service, 0)

    def _take(self, at: int) -> None:
        """A packet has up to seven words of one lane's message, after one of flags, length and the message's number."""
        (descriptor,) = struct.unpack_from("<Q", self._buffer, at)
        if descriptor & _BEGIN:
            self._started += 1
            descriptor = descriptor & 0xFE | self._started << 8
        message = self._messages.pop(descriptor >> 8, b"") + self._buffer[at + 8 : at + 8 + 8 * (descriptor >> 5 & 7)]
        if not descriptor & _END:
            self._messages[descriptor >> 8] = message
        elif self._printed < MAX_OUTPUT:
            self.output.append(format_message(message[8:]))  # its first word chooses stdout or stderr
            self._printed += len(self.output[-1])
        struct.pack_into("<Q", self._buffer, at, descriptor)


def format_message(message: bytes) -> str:
    """A format string and its arguments, each padded to whole words. Floats come as doubles."""
    words = iter(message[at : at + 8] for at in range(0, len(message), 8))

    def number(bits: int = 32, *, signed: bool = True) -> int:
        return int.from_bytes(next(words, b"")[: bits // 8], "little", signed=signed)

    def convert(found: re.Match[str]) -> str:
        flags, width, precision, length, kind = found.groups("")
        if kind == "%":
            return kind
        width = str(number()) if width == "*" else width
        start = f"%{flags}{width[:4]}{f'.{max(number(), 0)}'[:4] if precision == '.*' else precision[:4]}"
        if kind in "eEfFgGaA":
            (value,) = struct.unpack("<d", next(words, bytes(8)))
            return value.hex() if kind in "aA" else f"{start}{kind}" % value
        if kind in "scp":
            return f"{start}s" % (
                _string(words)
                if kind == "s"
                else chr(number(8, signed=False))
                if kind == "c"
                else hex(number(64, signed=False))
            )
        return f"{start}{kind}" % number({"hh": 8, "h": 16, "": 32}.get(length, 64), signed=kind in "di")

    return _CONVERSION.sub(convert, _string(words))


def _string(words: Iterator[bytes]) -> str:
    text = b""
    for word in words:
        text += word
        if b"\0" in word:
            break
    return text.partition(b"\0")[0].decode(errors="replace")
