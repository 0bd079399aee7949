"""The host's side of printf. ROCm's device library passes its messages in packets, through two stacks in memory.

The buffer starts with a few control words. Then come the doorbell, a header for each packet, and each packet's payload.
"""

import ctypes
import re
import struct

from harness.gfx950.dispatch import WAVE
from harness.gfx950.instruction import bit, bits
from harness.gfx950.memory import Memory

MAX_OUTPUT = 1 << 20  # characters for each launch

_WORD = struct.Struct("<Q")
# The addresses of the headers, the payloads and the doorbell, the tops of the free stack and of the ready stack, and
# the mask that gives the packet's number from a link.
_CONTROL = struct.Struct("<6Q")
_HEADER = struct.Struct("<QQII")  # the link to the next packet, the active lanes, the service, and whether it is busy
_PACKETS = 64
_LANE_BYTES = 8 * _WORD.size  # of a payload
_PAYLOAD_BYTES = WAVE * _LANE_BYTES

# Offsets in the buffer.
_READY_STACK = 4 * _WORD.size
_DOORBELL = 64
_HEADERS = 128
_PAYLOADS = _HEADERS + _PACKETS * _HEADER.size

_PRINTF_SERVICE = 2
# A lane's first word is a descriptor: these two flags, its number of words in bits 7:5, and then its message's number.
_BEGINS_MESSAGE = 1
_ENDS_MESSAGE = 2
_MESSAGE_SHIFT = 8

_CONVERSION = re.compile(r"%([-+ #0]*)(\*|\d*)(\.\*|\.\d*)?(hh|h|ll|l|z|j|t|L)?([diouxXeEfFgGaAcsp%])")
_INTEGER_BYTES = {"hh": 1, "h": 2, "": 4}  # by the length modifier; all others mean 8
_MOST_DIGITS = 4  # of a width, or of a precision with its point, so that no conversion can be huge


class HostCalls:
    """The buffer of one launch, and what the kernel has printed through it."""

    def __init__(self, memory: Memory) -> None:
        self.output: list[str] = []
        self.unserved = False  # whether the kernel asked for a service other than printf
        self._unfinished: dict[int, bytes] = {}  # messages, by their numbers
        self._message_count = 0
        self._printed = 0  # characters

        size = _PAYLOADS + _PACKETS * _PAYLOAD_BYTES
        self.address = memory.add_copy(bytes(size), "printf's buffer", shared_with_host=True)
        self._buffer = memoryview((ctypes.c_char * size).from_address(self.address)).cast("B")
        parts = [self.address + offset for offset in (_HEADERS, _PAYLOADS, _DOORBELL)]
        # All packets start on the free stack, with the last on top. A link of 0 ends a stack.
        last_packet = _PACKETS - 1
        _CONTROL.pack_into(self._buffer, 0, *parts, last_packet, 0, last_packet)
        for packet in range(1, _PACKETS):
            _HEADER.pack_into(self._buffer, _HEADERS + packet * _HEADER.size, packet - 1, 0, 0, 0)

    def serve(self) -> None:
        """Take every packet off the ready stack, and tell its wave that it has been served."""
        (link,) = _WORD.unpack_from(self._buffer, _READY_STACK)
        _WORD.pack_into(self._buffer, _READY_STACK, 0)
        for _ in range(_PACKETS):  # A kernel may have damaged the links, so that they never end.
            if not link:
                return
            packet = link % _PACKETS
            header = _HEADERS + packet * _HEADER.size
            link, lanes, service, _ = _HEADER.unpack_from(self._buffer, header)
            if service == _PRINTF_SERVICE:
                for lane in range(WAVE):
                    if bit(lanes, lane):
                        self._receive(_PAYLOADS + packet * _PAYLOAD_BYTES + lane * _LANE_BYTES)
            else:
                self.unserved = True
            _HEADER.pack_into(self._buffer, header, link, lanes, service, 0)

    def _receive(self, offset: int) -> None:
        """Read one lane's part of a packet, which has a descriptor and up to seven words of that lane's message."""
        (descriptor,) = _WORD.unpack_from(self._buffer, offset)
        if descriptor & _BEGINS_MESSAGE:
            self._message_count += 1
            flags_and_length = bits(descriptor, 7, 0) & ~_BEGINS_MESSAGE
            descriptor = (self._message_count << _MESSAGE_SHIFT) | flags_and_length
        number = descriptor >> _MESSAGE_SHIFT
        start = offset + _WORD.size
        end = start + bits(descriptor, 7, 5) * _WORD.size
        message = self._unfinished.pop(number, b"") + self._buffer[start:end]
        if not descriptor & _ENDS_MESSAGE:
            self._unfinished[number] = message
        elif self._printed < MAX_OUTPUT:
            text = format_message(message[_WORD.size :])  # The first word chooses stdout or stderr.
            self.output.append(text)
            self._printed += len(text)
        _WORD.pack_into(self._buffer, offset, descriptor)


class _Values:
    """Reads the values of a message in turn. Each is padded to whole words, and a missing one reads as zero."""

    def __init__(self, message: bytes) -> None:
        self._words = (message[at : at + _WORD.size] for at in range(0, len(message), _WORD.size))

    def integer(self, size: int = 4, *, signed: bool = True) -> int:
        return int.from_bytes(next(self._words, b"")[:size], "little", signed=signed)

    def double(self) -> float:
        (value,) = struct.unpack("<d", next(self._words, bytes(_WORD.size)))
        return value

    def string(self) -> str:
        text = b""
        for word in self._words:
            text += word
            if b"\0" in word:
                break
        return text.partition(b"\0")[0].decode(errors="replace")


def format_message(message: bytes) -> str:
    """Return the text of a message, which has a format string and then its arguments."""
    values = _Values(message)
    template = values.string()
    return _CONVERSION.sub(lambda conversion: _convert(conversion, values), template)


def _convert(conversion: re.Match[str], values: _Values) -> str:
    """Return the text for one conversion of the format string, such as `%08x`."""
    flags, width, precision, length, kind = conversion.groups("")
    if kind == "%":
        return "%"
    if width == "*":
        width = str(values.integer())
    if precision == ".*":
        precision = f".{max(values.integer(), 0)}"
    start = f"%{flags}{width[:_MOST_DIGITS]}{precision[:_MOST_DIGITS]}"

    if kind in "aA":
        return values.double().hex()
    if kind in "eEfFgG":
        return f"{start}{kind}" % values.double()
    if kind == "s":
        return f"{start}s" % values.string()
    if kind == "c":
        return f"{start}s" % chr(values.integer(1, signed=False))
    if kind == "p":
        return f"{start}s" % hex(values.integer(8, signed=False))
    return f"{start}{kind}" % values.integer(_INTEGER_BYTES.get(length, 8), signed=kind in "di")
