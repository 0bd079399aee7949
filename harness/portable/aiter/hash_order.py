"""The order in which libstdc++'s `unordered_map` holds strings. It breaks the ties of aiter's choice of a kernel."""

from collections.abc import Iterable

_BUCKET_COUNTS = (13, 29, 59, 127, 257, 541, 1109, 2357)  # a full map grows to the next of these
_MULTIPLIER = 0xC6A4A7935BD1E995
_SEED = 0xC70F6907
_WORD = 2**64


def in_hash_order(keys: Iterable[str]) -> list[str]:
    """Return distinct keys in the order of a map into which they were inserted one by one."""
    hashes = {key: _hash(key.encode()) for key in keys}
    order: list[str] = []
    for count in _BUCKET_COUNTS:
        # A key goes to the front of its bucket, and a new bucket to the front of the map. Growing inserts all anew.
        buckets: dict[int, list[str]] = {}
        for key in order + list(hashes)[len(order) : count]:
            buckets.setdefault(hashes[key] % count, []).append(key)
        order = [key for bucket in reversed(buckets.values()) for key in reversed(bucket)]
        if len(order) == len(hashes):
            return order
    raise ValueError(f"a table can have at most {_BUCKET_COUNTS[-1]} kernels")


def _hash(text: bytes) -> int:
    """Return `std::hash` of a string, which is a 64-bit Murmur hash."""
    value = _SEED ^ (len(text) * _MULTIPLIER % _WORD)
    for start in range(0, len(text), 8):
        word = int.from_bytes(text[start : start + 8], "little")
        if start + 8 <= len(text):
            word = _mix(word * _MULTIPLIER % _WORD) * _MULTIPLIER % _WORD
        value = (value ^ word) * _MULTIPLIER % _WORD
    return _mix(_mix(value) * _MULTIPLIER % _WORD)


def _mix(value: int) -> int:
    return value ^ (value >> 47)
