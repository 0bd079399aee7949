"""Inputs that the workers of one command share, so that each variant need not generate them again.

They lie in a temporary file without a name, which the workers inherit and which ends with the last of them. Each worker
gets a copy of its own. The file is a list of records, each with a header, its tensors' layouts, and their bytes.

A worker has imported its variant, which may have changed what torch generates. So only a worker that `may_add` stores
an input, and only after another such worker has generated the same bytes.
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
import xxhash

from harness.problem import tensors
from harness.problem.replayed import Tensors

MOST_BYTES = 4 << 30
LARGEST_SHARE_OF_FREE_SPACE = 0.25
_LARGEST_RECORD = 1 << 30  # One system call reads or writes at most twice this.
_HEADER = struct.Struct("<32s16sQQQ")  # the fields of a `_Record`, apart from its start


class _Record(NamedTuple):
    digest: bytes  # of its key
    contents: bytes  # the digest of its tensors
    worker: int  # the process that generated them
    layout_bytes: int  # 0 for a record that only says that the input has been generated
    tensor_bytes: int
    start: int  # of its layouts in the file

    @property
    def end(self) -> int:
        return self.start + self.layout_bytes + self.tensor_bytes


class SharedInputs:
    """A store of dense tensors on a CPU. Create it before the workers are forked."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lasts as long as the process)
        free_bytes = shutil.disk_usage(tempfile.gettempdir()).free
        self._room = min(MOST_BYTES, LARGEST_SHARE_OF_FREE_SPACE * free_bytes)
        self.may_add: Callable[[], bool] = lambda: True  # whether this worker's inputs can still be trusted

    def get(self, key: str, generate: Callable[[], Tensors]) -> Tensors:
        """Return the input with this key, in new tensors."""
        digest = hashlib.sha256(key.encode()).digest()
        with self._locked():
            known = [record for record in self._records() if record.digest == digest]
        if known and known[-1].layout_bytes:
            return self._read(known[-1])
        generated = generate()
        if self.may_add():
            with suppress(OSError), self._locked():  # If the disk is full, the next worker generates the input too.
                self._add(digest, generated)
        return generated

    def _records(self) -> Iterator[_Record]:
        """Yield the whole records. A part of one more may follow, if its worker was killed or the disk was full."""
        descriptor = self._file.fileno()
        size = os.fstat(descriptor).st_size
        position = 0
        while len(header := os.pread(descriptor, _HEADER.size, position)) == _HEADER.size:
            record = _Record._make([*_HEADER.unpack(header), position + _HEADER.size])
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
        known = [record for record in records if record.digest == digest]
        tensor_bytes = sum(tensor.nbytes for tensor in generated)
        if len(known) > 1 or tensor_bytes > min(_LARGEST_RECORD, self._room - end):
            return
        contents = _digest_of(generated)
        worker = os.getpid()
        if not known:
            parts = [memoryview(_HEADER.pack(digest, contents, worker, 0, 0))]
        elif known[0].contents == contents and known[0].worker != worker:
            layouts = pickle.dumps([(tuple(tensor.shape), tensor.dtype) for tensor in generated])
            header = _HEADER.pack(digest, contents, worker, len(layouts), tensor_bytes)
            parts = [memoryview(header + layouts), *map(tensors.memory_of, generated)]
        else:
            return
        os.ftruncate(self._file.fileno(), end)
        os.pwritev(self._file.fileno(), parts, end)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        # Unlike flock, lockf also holds between processes that share a descriptor.
        fcntl.lockf(self._file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.lockf(self._file, fcntl.LOCK_UN)


def _digest_of(generated: Tensors) -> bytes:
    digest = xxhash.xxh3_128()
    for tensor in generated:
        digest.update(tensors.memory_of(tensor))
    return digest.digest()
