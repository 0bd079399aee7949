"""Mistakes are put into the built-in Triton and HIP kernels, which the real command then runs as gfx950 code."""

import pytest

from tests.cli import ROOT, by_variant, harness

pytestmark = pytest.mark.slow

# Each mistake has the text to replace, its replacement, and the code of the cause that must be found.
TRITON = {
    "nibbles": ("evens[byte], odds[byte]", "odds[byte], evens[byte]", "nibbles-swapped"),
    "floor_scale": ("(largest + 0x200000) >> 23", "largest >> 23", "a-scale-rule"),
    "scale_bits": ("permute(0, 5, 3, 1, 4, 2)", "permute(0, 4, 3, 1, 5, 2)", "b-scale-layout"),
    "scale_plus_one": ("scales.reshape(block_m", "(scales + 1).reshape(block_m", "factor"),
    "short_mask": ("mask=columns < k - start", "mask=columns < k - start - 32", "k-dropped"),
    "last_row": ("(rows[None, :] < m)", "(rows[None, :] < m - 1)", "never-written"),
    "no_sign": ("tl.split(blocks.reshape", "tl.split(tl.abs(blocks).reshape", "fp4-decoding"),
    "padding": ("b_scales == 255, 0, b_scales", "b_scales == 254, 0, b_scales", "scale-padding"),
}
# With a partial step of K, this mistake also moves the mask's zeros into other rows, and is given no cause.
WHOLE_STEPS = {"not_unshuffled": (".permute(0, 2, 1, 3)", "", "b-layout")}
HIP = {
    "plain_scales": (
        "group / 2 * 32 * padded_blocks + group % 2, scale_offset",
        "group * 16 * padded_blocks, row * padded_blocks + block",
        "b-scale-layout",
    ),
    "lane_map": ("/ 4 + lane / SIDE;", "/ 4 + (lane / SIDE ^ 1);", "columns-misplaced"),
    "row_map": ("lane % QUAD * 4 + quad;", "(lane % QUAD * 4 + quad) ^ 1;", "rows-misplaced"),
    "first_scale": ("0, own.scale);", "0, __shfl(own.scale, lane % SIDE));", "a-scales"),
    "tail_twice": ("wanted < blocks ? ~0u : 0u", "~0u", "k-repeated"),
    "wave_lost": ("uint32_t other = 0", "uint32_t other = 1", "k-dropped"),
    "words_swapped": ("words[0], words[1], words[2], words[3]", "words[1], words[0], words[3], words[2]", "k-order"),
}


def cause_code(result):
    diagnosis = result["diagnosis"]
    if not diagnosis or not diagnosis.get("cause"):
        return None
    return diagnosis["cause"]["code"]


@pytest.mark.parametrize(
    ("kernel", "k", "mistakes"),
    [("triton_fused", 448, TRITON), ("triton_fused", 512, WHOLE_STEPS), ("hip_mfma", 448, HIP)],
    ids=["triton", "whole-steps", "hip"],
)
def test_each_mistake_is_named(tmp_path, kernel, k, mistakes):
    source = (ROOT / "variants" / f"{kernel}.py").read_text()
    for name, (right, wrong, _) in mistakes.items():
        assert source.count(right) == 1, name
        (tmp_path / f"{name}.py").write_text(source.replace(right, wrong))
    files = [f"{name}.py" for name in mistakes]
    done = harness("test", *files, "--shape", f"16x128x{k}", "--device", "cpu", "--json", cwd=tmp_path)
    rows = {name: results[0] for name, results in by_variant(done.json).items()}
    messages = {name: row["message"] for name, row in rows.items()}
    found = {name: cause_code(row) for name, row in rows.items()}
    assert found == {name: code for name, (_, _, code) in mistakes.items()}, messages
