"""Describe aiter's kernels, configurations and imported times, in the same words for the terminal and the page."""

import re

from harness.analysis.sweep import Answers
from harness.model.aiter_tables import Setting, is_assembly
from harness.model.records import Run
from harness.model.rules import SERVING
from harness.model.targets import MI355X
from harness.report import wording
from harness.store.aiter_tables import AiterTime, AiterTimes

COLUMN = "aiter's GEMM"
MEANING = (
    "aiter's tuner measured these times on an MI355X, for the GEMM alone, without quantising A. The harness has not "
    "checked those kernels, and ranks nothing against them."
)


def kernel_label(name: str) -> str:
    """Return a short name for a kernel of gemm_a4w4, with its tile."""
    if is_assembly(name) and (tile := re.search(r"_(\d+x\d+)E$", name)):
        return f"assembly {tile[1]}"
    if tile := re.match(r"a4w4_blockscale_\d+x(\d+x\d+)x", name):
        return f"CK {tile[1]}"
    return name


def setting_label(setting: Setting) -> str:
    """Return a row's kernel and its split, or the tile, split, warps and stages of a Triton configuration."""
    if "kernelName" in setting:
        kernel = kernel_label(str(setting["kernelName"]))
        return f"{kernel}, splitK {setting['splitK']}" if setting["splitK"] else kernel
    tile = "x".join(str(setting.get(f"BLOCK_SIZE_{axis}")) for axis in "MNK")
    return (
        f"{tile} split={setting.get('NUM_KSPLIT')} warps={setting.get('num_warps')} stages={setting.get('num_stages')}"
    )


def times_beside(run: Run, answers: Answers, times: AiterTimes) -> AiterTimes:
    """Return the imported times to show beside these answers. They have to be for the same chip and rules."""
    return _of_same_shapes(answers, times) if run.protocol.rules == SERVING else {}


def note(run: Run, answers: Answers, times: AiterTimes) -> str:
    """Explain the imported times beside these answers, or why they are not there. Without any, return nothing."""
    matching = _of_same_shapes(answers, times)
    if not matching:
        return ""
    if run.protocol.rules != SERVING:
        shapes = wording.count(len(matching), "shape")
        return (
            f"aiter's imported times for {shapes} were taken under the serving rules. "
            "Pass `--rules serving` to see them here."
        )
    tables = wording.listing(list(dict.fromkeys(time.table for time in matching.values())))
    return f"{COLUMN} is imported from {tables}. {MEANING}"


def time(imported: AiterTime | None) -> str:
    return wording.microseconds(imported.ns) if imported else "-"


def _of_same_shapes(answers: Answers, times: AiterTimes) -> AiterTimes:
    if answers.peak is not MI355X:
        return {}
    shapes = [batch.shape for layer in answers.layers for batch in layer.batches]
    return {shape: times[shape] for shape in shapes if shape in times}
