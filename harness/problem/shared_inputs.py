"""Inputs that the workers of one command share, so that each variant need not generate them again.

They lie in a temporary file without a name, which the workers inherit and which ends with the last of them. Each worker
gets a copy of its own. The file is a list of records, each with a header, its tensors' layouts, and their bytes.
"""

import fcntl
import hashlib
import os
import pickle
import shutil
import struct
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import torch

from harness.problem import tensors
from harness.problem.replayed import Tensors

MOST_BYTES = 4 << 30
LARGEST_SHARE_OF_FREE_SPACE = 0.25
_LARGEST_RECORD = 1 << 30  # One system call reads or writes at most twice this.
_HEADER = struct.Struct("<32sQQ")  # the digest of the key, and the sizes of the layouts and of the tensors


class _Record(NamedTuple):
    digest: bytes
    start: int  # of its layouts in the file
    layout_bytes: int  # 0 for a record that only says that the input has been asked for
    tensor_bytes: int

    @property
    def end(self) -> int:
        return self.start + self.layout_bytes + self.tensor_bytes


class SharedInputs:
    """A store of dense tensors on a CPU. Create it before the workers are forked."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lasts as long as the process)
        free_bytes = shutil.disk_usage(tempfile.gettempdir()).free
        self._room = min(MOST_BYTES, LARGEST_SHARE_OF_FREE_SPACE * free_bytes)

    def get(self, key: str, generate: Callable[[], Tensors]) -> Tensors:
        """Return the input with this key, in new tensors.

        Storing an input takes time, so it is stored only when it is generated for the second time.
        """
        digest = hashlib.sha256(key.encode()).digest()
        with self._locked():
            known = [record for record in self._records() if record.digest == digest]
        if known and known[-1].layout_bytes:
            return self._read(known[-1])
        generated = generate()
        with suppress(OSError), self._locked():  # If the disk is full, the next worker generates the input too.
            self._add(digest, generated)
        return generated

    def _records(self) -> Iterator[_Record]:
        """Yield the whole records. A part of one more may follow, if its worker was killed or the disk was full."""
        descriptor = self._file.fileno()
        size = os.fstat(descriptor).st_size
        position = 0
        while len(header := os.pread(descriptor, _HEADER.size, position)) == _HEADER.size:
            digest, layout_bytes, tensor_bytes = _HEADER.unpack(header)
            record = _Record(digest, position + _HEADER.size, layout_bytes, tensor_bytes)
            if record.end > size:
                return
            yield record
            position = record.end

    def _read(self, record: _Record) -> Tensors:
        descriptor = self._file.fileno()
        layouts = pickle.loads(os.pread(descriptor, record.layout_bytes, record.start))
        copies = tuple(torch.empty(shape, dtype=dtype, device="cpu") for shape, dtype in layouts)
        buffers = [tensors.memory_of(copy) for copy in copies]
        if os.preadv(descriptor, buffers, record.start + record.layout_bytes) != record.tensor_bytes:
            raise OSError("the temporary file of shared inputs was cut short")
        return copies

    def _add(self, digest: bytes, generated: Tensors) -> None:
        records = list(self._records())
        end = records[-1].end if records else 0
        times_added = sum(record.digest == digest for record in records)
        tensor_bytes = sum(tensor.nbytes for tensor in generated)
        if times_added == 0:
            parts = [memoryview(_HEADER.pack(digest, 0, 0))]
        elif times_added == 1 and tensor_bytes <= min(_LARGEST_RECORD, self._room - end):
            layouts = pickle.dumps([(tuple(tensor.shape), tensor.dtype) for tensor in generated])
            header = _HEADER.pack(digest, len(layouts), tensor_bytes)
            parts = [memoryview(header + layouts), *map(tensors.memory_of, generated)]
        else:
            return
        os.ftruncate(self._file.fileno(), end)
        os.pwritev(self._file.fileno(), parts, end)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        fcntl.lockf(
            self._file, fcntl.LOCK_EX
        )  # Unlike flock, this also holds between processes that share a descriptor.
        try:
            yield
        finally:
            fcntl.lockf(self._file, fcntl.LOCK_UN)
