"""Try the possible causes of a wrong MXFP4 GEMM, in order."""

from functools import partial

from harness.diagnosis.diagnose import from_output
from harness.diagnosis.how import SLIGHT_ERROR, factor_cause
from harness.diagnosis.mismatch import MAX_UNEXPLAINED_ERROR, MIN_EVIDENCE, Mismatch
from harness.diagnosis.probing import Probe
from harness.model.findings import Finding, cause
from harness.problem.mxfp4.inputs import Inputs
from harness.problem.mxfp4.why import fits, probes
from harness.problem.mxfp4.why.mistakes import known_mistakes
from harness.problem.mxfp4.why.sample import Operands, Sample

# Every known mistake is tried on a small sample, and one that fits it must then fit a large sample too.
SMALL_SAMPLE_ROWS = 4
SMALL_SAMPLE_ELEMENTS = 96
LARGE_SAMPLE_ROWS = 16
LARGE_SAMPLE_ELEMENTS = 16384
# The large sample holds at most this many values of B, unless that would leave it too few columns.
MAX_B_VALUES = 2**22
MIN_COLUMNS = 8
# Sums in bfloat16 are sought on a sample of their own.
SUMS_SAMPLE_ROWS = 8
SUMS_SAMPLE_ELEMENTS = 1024
# Unless K is a multiple of this, each row of B's scales is padded, and a kernel's last step is usually partial.
WHOLE_STEP = 256

PADDING = (
    "the padding of B_scale_sh gets into the sums: mask the scales too. "
    "aiter leaves that padding uninitialised, so the harness fills it with NaN, and 0 times NaN is NaN"
)
POWER_OF_TWO = (
    "; likely causes are a scale byte that is off by one, K counted twice, or two splits of K that are averaged"
)
TRIED = [
    "swapped nibbles",
    "the usual wrong layouts of B and of the scales",
    "a neighbour's scale",
    "the usual other ways to quantise A, or none",
    "part of K left out or counted twice",
]


class Mxfp4Explainer:
    """The `Explainer` of the MXFP4 GEMM. `Explainer` says what each method returns."""

    def interpret(self, found: Finding) -> Finding:
        if found in (factor_cause(2), factor_cause(0.5)):
            return Finding(found.code, found.text + POWER_OF_TWO)
        return found

    def from_output(self, data: Inputs, mismatch: Mismatch, ruled_out: list[str]) -> Finding | None:
        if not mismatch.informative:
            return None
        operands = Operands(data)
        large = _large_sample(operands, mismatch)
        small = Sample(operands, mismatch, SMALL_SAMPLE_ROWS, SMALL_SAMPLE_ELEMENTS)
        if found := _best_known_mistake(small, large):
            return found
        if not large.mismatch.got.isfinite().all():
            return None
        ruled_out += TRIED
        return (
            fits.fit_k_weights(large)
            or fits.fit_k_order(large)
            or fits.fit_a_scales(large)
            or fits.fit_finer_a(large)
            or fits.fit_narrow_sums(Sample(operands, mismatch, SUMS_SAMPLE_ROWS, SUMS_SAMPLE_ELEMENTS))
            or fits.fit_a_values(operands, mismatch)
        )

    def by_probing(self, data: Inputs, mismatch: Mismatch, probe: Probe, ruled_out: list[str]) -> Finding | None:
        # What is ruled out for a probe's inputs is not reported, so it goes to a list that is dropped.
        explain_output = partial(from_output, explainer=self, ruled_out=[])
        has_partial_step = data[0].shape[1] % WHOLE_STEP != 0
        may_read_padding = has_partial_step or not mismatch.got.isfinite().all()
        if may_read_padding and (padded := probes.with_finite_padding(data)):
            # NaN would hide any other mistake, so all further probes keep the finite padding.
            data = padded
            mismatch = probe(data)
            if mismatch.count == 0:
                return cause("scale-padding", PADDING)
            ruled_out.append("the NaN padding of B's scales alone")
            if found := explain_output(data, mismatch):
                return found
        if has_partial_step and not mismatch.informative:
            found = probes.probe_last_step(data, mismatch, probe)
            if found:
                return found
        # A few small errors may vanish on any other input, so a probe that passes would prove nothing.
        if mismatch.count < MIN_EVIDENCE or mismatch.relative_error < SLIGHT_ERROR:
            return None
        return (
            probes.probe_scales_and_rounding(data, mismatch, probe, ruled_out, explain_output)
            or probes.probe_parts_of_k(data, probe, ruled_out)
            or probes.probe_layouts(data, probe, ruled_out)
        )


def _large_sample(operands: Operands, mismatch: Mismatch) -> Sample:
    wrong_rows = int(mismatch.wrong.any(1).sum())
    rows = min(LARGE_SAMPLE_ROWS, wrong_rows)
    max_columns = max(MAX_B_VALUES // operands.k, MIN_COLUMNS)
    return Sample(operands, mismatch, rows, min(LARGE_SAMPLE_ELEMENTS, rows * max_columns))


def _best_known_mistake(small: Sample, large: Sample) -> Finding | None:
    """Return the known mistake that fits best, or None if none fits.

    If a mistake of another kind gives the very same output on this shape, the finding names that one too.
    """
    fitting = []
    for finding, predict in known_mistakes():
        if small.mismatch.informative and not small.explained_by(predict(small)):
            continue
        unexplained = large.unexplained(predict(large))
        if unexplained <= MAX_UNEXPLAINED_ERROR:
            fitting.append((unexplained, finding))
    if not fitting:
        return None
    least = min(unexplained for unexplained, _ in fitting)
    best, *equally_good = [finding for unexplained, finding in fitting if unexplained == least]
    for other in equally_good:
        if other.code != best.code:
            return Finding(best.code, f"{best.text}. On this shape it would look the same if {other.text}")
    return best
