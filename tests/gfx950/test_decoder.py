"""The decoder against llvm-objdump. Where the texts differ in form, ours must assemble to the same bytes."""

import os
import random
import re
import shutil
import subprocess

import pytest

from harness import gfx950
from harness.gfx950.decoder import decode, opcodes
from tests.gfx950.assembly import assemble

LLVM = next(filter(None, (shutil.which(f"llvm-objdump{suffix}") for suffix in ("-22", "-21", "-20"))), None)
needs_llvm = pytest.mark.skipif(not LLVM and not os.environ.get("CI"), reason="needs llvm-objdump 20 or newer")


def by_llvm(file):
    """Return each instruction's text and bytes, by its address."""
    listing = subprocess.run([LLVM, "-d", "-z", file], capture_output=True, text=True, check=True).stdout
    lines = re.findall(r"^\t(.*?) *// ([0-9A-F]+): ([0-9A-F ]+)", listing, re.MULTILINE)
    return {
        int(at, 16): (text, b"".join(bytes.fromhex(word)[::-1] for word in words.split())) for text, at, words in lines
    }


def encodings(texts):
    """Return the bytes of each text, or None where the assembler refuses it."""
    command = [LLVM.replace("objdump", "mc"), "-triple=amdgcn", "-mcpu=gfx950", "-show-encoding"]
    printed = subprocess.run(
        command, input="".join(f"{text}\n.p2align 1\n" for text in texts), capture_output=True, text=True, check=False
    ).stdout
    found = [re.search(r"encoding: \[(.*)\]", part) for part in printed.split(".p2align")[:-1]]
    return [part and bytes(int(byte, 16) for byte in part[1].split(",")) for part in found]


def disagreements(pairs):
    """Return the texts that differ from LLVM's and do not assemble to the same bytes, each beside LLVM's."""
    differing = sorted(
        {(str(ours), text, data) for ours, (text, data) in pairs if str(ours) != text or ours.size != len(data)}
    )
    again = encodings([ours for ours, _, _ in differing])
    return [
        (ours, text)
        for (ours, text, data), encoded in zip(differing, again, strict=True)
        if encoded != data or ours.split()[0] != text.split()[0]
    ]


def check_files(files):
    """Compare every function of these code objects with LLVM's listing. Return the number of instructions."""
    pairs = []
    for file in files:
        theirs = by_llvm(file)
        code = gfx950.CodeObject(file.read_bytes())
        for start in [*(kernel.entry for kernel in code.kernels.values()), *code.callable_functions()]:
            pairs += [(ours, theirs[address]) for address, ours in code.instructions_from(start)]
    assert disagreements(pairs) == []
    return len(pairs)


# Each encoding's leading bits, and the lowest bit of its opcode. VOP3 has the most opcodes, and comes twice.
ENCODINGS = [
    ("10", 23),
    ("1011", 16),
    ("101111101", 8),
    ("101111110", 16),
    ("0", 17),
    ("0111111", 9),
    ("0111110", 17),
    ("110000", 18),
    ("110100", 16),
    ("110100", 16),
    ("110100111", 16),
    ("110110", 17),
    ("110111", 14),
    ("111000", 18),
]
SOURCE = 0x1FF  # the mask of one source's code
SDWA_DPP_AND_LITERAL = (249, 250, 255)


def random_word(generator, lead, lowest):
    """Return eight bytes with these leading bits, any opcode, and few other bits set."""
    sparse = generator.getrandbits(64) & generator.getrandbits(64) & generator.getrandbits(64)
    free_bits = 32 - len(lead)
    opcode = generator.getrandbits(free_bits - lowest)
    lead_and_opcode_mask = (1 << 32) - (1 << lowest)
    word = (int(lead, 2) << free_bits) | (opcode << lowest) | (sparse & ~lead_and_opcode_mask)
    if lead.startswith("0"):
        word = (word & ~SOURCE) | generator.choice([word & SOURCE, *SDWA_DPP_AND_LITERAL])
    unused_sources = generator.choice([0, SOURCE << 50, (SOURCE << 50) | (SOURCE << 41)])  # They must be 0.
    return (word & ~unused_sources).to_bytes(8, "little")


@needs_llvm
def test_seeded_encodings_of_nearly_every_opcode(tmp_path):
    """Random bits are seldom valid, so LLVM's text for them is assembled again, which clears the idle ones."""
    generator = random.Random(950)
    known = []
    for lead, lowest in ENCODINGS:
        for _ in range(1500):
            data = random_word(generator, lead, lowest)
            _, instruction = next(decode(data))
            # Only what we take for an instruction is shown to LLVM, which crashes on a select of 7 in SDWA.
            if not re.search(r"^\.long|_sel:7|UNUSED_3", str(instruction)):
                known.append(data[: instruction.size])
    (tmp_path / "random.co").write_bytes(
        assemble(["".join(f".byte {', '.join(map(str, data))}\n s_nop 0\n" for data in known)])
    )
    texts = sorted(
        {
            text
            for text, _ in by_llvm(tmp_path / "random.co").values()
            if not re.search(r"\.long|nvalid|lds_direct|lit\(|s_atc_probe", text)
        }
    )
    valid = [
        (text, data)
        for text, data in zip(texts, encodings(texts), strict=True)
        if data and not text.startswith(("tbuffer", "ds_gws"))
    ]
    pairs = [(next(decode(data))[1], (text, data)) for text, data in valid]
    assert disagreements(pairs) == []
    tried = {ours.operation for ours, _ in pairs}
    all_operations = {re.sub("_e(32|64)$", "", name) for name, _ in opcodes().values()}
    assert len(tried) > 0.8 * len(all_operations)
