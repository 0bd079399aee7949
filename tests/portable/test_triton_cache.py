"""The key by which Triton's cache tells one installed compiler from another."""

import os

from harness.portable.triton_adapt.cache import stamp


def test_another_compiler_gets_another_key_and_bytecode_does_not(tmp_path):
    library = tmp_path / "libtriton.so"
    library.write_bytes(b"one")
    keys = [stamp(tmp_path)]
    (tmp_path / "compiler.pyc").touch()
    assert stamp(tmp_path) == keys[0]
    os.utime(library, ns=(0, 0))
    keys.append(stamp(tmp_path))
    library.write_bytes(b"longer")
    os.utime(library, ns=(0, 0))
    keys.append(stamp(tmp_path))
    (tmp_path / "compiler.py").touch()
    assert len({*keys, stamp(tmp_path)}) == 4
