"""Fit families of mistakes that have too many members to list.

Each `fit_` function estimates from the output which member of its family was made. It returns a cause only if that
member then explains the output, and None otherwise.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from harness.diagnosis.how import SLIGHT_ERROR
from harness.diagnosis.mismatch import Mismatch, indices, rms, subsample
from harness.diagnosis.where import describe_positions
from harness.model.findings import Finding, cause
from harness.problem.mxfp4.formats import BLOCK
from harness.problem.mxfp4.why.sample import Operands, Sample, decode, scaled

MAX_EXAMPLES = 3
MIN_ELEMENTS_PER_UNKNOWN = 4  # With fewer, a least-squares fit means nothing.
_RIDGE = 1e-9  # This share of the diagonal is added to keep the normal equations solvable.
_TINY = 1e-30  # keeps a divisor from being zero

# A counts as finer than FP4 if, over this many elements, the unquantised A leaves less than this share of the error.
FINER_A_MIN_ELEMENTS = 64
FINER_A_MAX_ERROR = 0.4

# Sums in bfloat16 make only a small error. The predicted error must correlate with it by at least MIN_CORRELATION,
# and by so many standard deviations of a correlation by chance.
NARROW_SUMS_MAX_ERROR = 5 * SLIGHT_ERROR
MIN_CORRELATION = 0.3
MIN_CORRELATION_SIGMAS = 6
MAX_SPLITS = 16
STEP_BLOCKS = (1, 2, 4, 8, 16, 32)  # the usual lengths of one step along K, in blocks
INTERLEAVED_SPLITS = (2, 3, 4, 7, 8)

# Solving for a row of A takes a k by k system, and clearly more columns of the output than unknowns.
MAX_SOLVED_K = 2048
SOLVED_ROWS = 8
MIN_COLUMNS_PER_UNKNOWN = 1.3
SPARE_COLUMNS = 64
MIN_SHARE_LIKE_ROUNDING = 0.95


def fit_k_weights(sample: Sample) -> Finding | None:
    """Fit how often each part of K is counted: each block, each place within a block, or each single value."""
    error = sample.mismatch.got - sample.mismatch.expected
    a = sample.a.flatten(1)
    b = sample.b.flatten(1)
    place_partials = torch.einsum("rji,cji->rci", sample.a, sample.b)
    by_block = _least_squares(sample.partials.flatten(0, 1), error.flatten())
    by_place = _least_squares(place_partials.flatten(0, 1), error.flatten())
    # There are too many single values to solve for together, so the error is projected on each one separately.
    by_value = ((error @ b) * a).sum(0) / (a.square().sum(0) * b.square().sum(0)).clamp(min=_TINY)
    for change in (by_block.repeat_interleave(BLOCK), by_place.repeat(sample.operands.blocks), by_value):
        in_whole_numbers = 1 + change.round()
        in_quarters = 1 + (4 * change).round() / 4
        for weights in (in_whole_numbers, in_quarters):
            if weights.any() and not _look_like_scales(weights) and sample.explained_by(sample.product(a=a * weights)):
                return _k_weights_cause(weights)
    return None


def describe_k(marked: Tensor) -> str:
    """Return the marked values of k in words, such as `k = 128-255 of 512`."""
    blocks = marked.view(-1, BLOCK)
    only_whole_blocks = torch.equal(blocks.all(1), blocks.any(1))
    if only_whole_blocks:
        positions = describe_positions(blocks.all(1), unit=BLOCK, tile_noun="step")
    else:
        positions = describe_positions(marked, tile_noun="step")
    if positions:
        return f"k = {positions}"
    return f"{int(marked.sum())} of the {len(marked)} values of k, from {int(indices(marked)[0])} on"


def fit_k_order(sample: Sample) -> Finding | None:
    """Fit which of B's values each of A's is multiplied by: value by value within a block, or block by block."""
    # Projecting the output back through B gives roughly the A that the kernel used, in the order of B.
    seen_a = (sample.mismatch.got @ sample.b.flatten(1)).view_as(sample.a)
    # In each view, the middle dimension is the one whose order is in question.
    views = {
        "within each block of 32, value": (sample.a.transpose(1, 2), seen_a.transpose(1, 2), sample.b.transpose(1, 2)),
        "along K, block": (sample.a, seen_a, sample.b),
    }
    for what, (a, seen, b) in views.items():
        norms = a.square().sum((0, 2))[:, None] * b.square().sum((0, 2))
        likeness = torch.einsum("rix,rjx->ij", a, seen) / norms  # [i, j] is large if A's i meets B's j.
        in_order = torch.arange(len(likeness))
        for a_order, b_order in ((in_order, likeness.argmax(1)), (likeness.argmax(0), in_order)):
            mispaired = indices(a_order != b_order)
            if len(mispaired) > 0 and sample.explained_by(sample.product(a[:, a_order], b[:, b_order])):
                examples = ", ".join(
                    f"{int(a_order[at])} of A meets {int(b_order[at])} of B" for at in mispaired[:MAX_EXAMPLES]
                )
                return cause("k-order", f"A and B are paired wrongly {what} {examples}, ...")
    return None


def fit_a_scales(sample: Sample) -> Finding | None:
    """Fit a power of two by which the scale is off, for each block of each row of A."""
    errors = sample.mismatch.got - sample.mismatch.expected
    changes = [_least_squares(partials, error) for partials, error in zip(sample.partials, errors, strict=True)]
    powers = (1 + torch.stack(changes)).log2().round()
    if not powers.isfinite().all():
        return None
    predicted = (sample.partials * powers.exp2()[:, None]).sum(2)
    if not sample.explained_by(predicted):
        return None
    row, block = powers.nonzero()[0].tolist()
    factor = 2 ** float(powers[row, block])
    example = f"in row {int(sample.rows[row])}, that of block {block} is {factor:g} times the right one"
    return cause("a-scales", f"A's FP4 values are right, but some of its scales are not: {example}")


def fit_finer_a(sample: Sample) -> Finding | None:
    """Return a cause if the output is far nearer to the product of the bfloat16 A than an FP4 A could bring it."""
    got = sample.mismatch.got
    if got.numel() < FINER_A_MIN_ELEMENTS:
        return None
    if rms(got - sample.product(a=sample.raw_a)) < FINER_A_MAX_ERROR * rms(got - sample.mismatch.expected):
        return cause("a-not-quantised", "A is not quantised to MXFP4, but kept in a finer format, such as FP8")
    return None


def fit_narrow_sums(sample: Sample) -> Finding | None:
    """Fit the parts of K whose sums are rounded to bfloat16.

    This fit goes by correlation, since the order of the roundings that follow the first is seldom known.
    """
    error_is_small = sample.mismatch.relative_error < NARROW_SUMS_MAX_ERROR  # This is false for NaN too.
    if not error_is_small:
        return None
    exact = sample.partials.sum(2)
    error = (sample.mismatch.got - exact).flatten()
    best_correlation = max(MIN_CORRELATION, MIN_CORRELATION_SIGMAS / len(error) ** 0.5)
    best = None
    for what, parts in _splits_of_k(sample.partials):
        predictions = {
            f"the partial sums of {what} are rounded to bfloat16": parts.bfloat16().float().sum(0),
            f"the running sum over {what} is rounded to bfloat16": _sum_in_bfloat16(parts[:-1]) + parts[-1],
        }
        for text, predicted in predictions.items():
            correlation = float(torch.cosine_similarity(error, (predicted - exact).flatten(), 0))
            if correlation > best_correlation:
                best_correlation = correlation
                best = cause("narrow-sums", f"{text}: keep sums in float32 to the end")
    return best


def fit_a_values(operands: Operands, mismatch: Mismatch) -> Finding | None:
    """Solve for the values of A that the kernel used, and return a cause if they are another rounding of A.

    Where n is well above k, a row of the output determines the row of A that it was made from.
    """
    k = operands.k
    if k > MAX_SOLVED_K or operands.n < MIN_COLUMNS_PER_UNKNOWN * k + SPARE_COLUMNS:
        return None
    rows = subsample(indices(mismatch.wrong.any(1)), SOLVED_ROWS)
    columns = subsample(torch.arange(operands.n), 3 * k // 2 + SPARE_COLUMNS)
    part = mismatch.part(rows, columns)
    b = scaled(decode(operands.b_packed[columns]), operands.b_scales[columns]).flatten(1)
    factor, failed = torch.linalg.cholesky_ex(b.T @ b)
    a_change = torch.cholesky_solve(b.T @ (part.got - part.expected).T, factor).T
    if failed or not part.explained_by(part.expected + a_change @ b.T):
        return None

    raw_a = operands.a[rows].float()
    right_a = scaled(decode(operands.a_packed[rows]), operands.a_scales[rows]).flatten(1)
    used_a = right_a + a_change
    step = scaled(torch.full((1, 1, BLOCK), 0.5), operands.a_scales[rows]).flatten(1)  # the finest step of FP4
    differs = a_change.abs() > step / 2
    # Reading B's values in another order would fit too, but would not give values that lie near those of A.
    like_rounding = (used_a - raw_a).abs() <= raw_a.abs() / 2 + 2 * step
    if not differs.any() or like_rounding[differs].float().mean() < MIN_SHARE_LIKE_ROUNDING:
        return None

    shown_a = (used_a / step * 2).round() * step / 2 + 0.0  # This rounds to half steps, and turns -0 into 0.
    examples = ", ".join(
        f"A[{int(rows[row])}, {at}] = {float(raw_a[row, at]):g} counts as "
        f"{float(shown_a[row, at]):g}, not {float(right_a[row, at]):g}"
        for row, at in subsample(differs.nonzero(), MAX_EXAMPLES).tolist()
    )
    share = float(differs.float().mean())
    return cause(
        "a-quantiser",
        f"B is read correctly, but {share:.1%} of A's values are wrong in the rows that mismatch: {examples}",
    )


def _least_squares(features: Tensor, target: Tensor) -> Tensor:
    """Return the weights of the columns of `features` that best give `target`, or zeros if there are too few rows."""
    equations, unknowns = features.shape
    if equations < MIN_ELEMENTS_PER_UNKNOWN * unknowns:
        return torch.zeros(unknowns)
    gram = (features.T @ features).double()
    ridge = torch.diag(gram.diagonal() * _RIDGE + _TINY)
    return torch.linalg.solve_ex(gram + ridge, (features.T @ target).double()).result.float()


def _look_like_scales(weights: Tensor) -> bool:
    """Return whether the weights are powers of two for whole blocks, with some below 1.

    No loop over K counts like that, but wrong scales do.
    """
    constant_in_blocks = (weights.view(-1, BLOCK).diff() == 0).all()
    powers_of_two = (weights.log2() % 1 == 0).all()
    return bool(constant_in_blocks and powers_of_two and (weights < 1).any())


def _k_weights_cause(weights: Tensor) -> Finding:
    """Return the cause for a GEMM that counts each k as often as `weights` says."""
    wrong_weights = weights[weights != 1].unique().tolist()
    if wrong_weights == [0]:
        return cause("k-dropped", f"part of K is left out: {describe_k(weights == 0)}")
    special_wording = {0: "is left out", 2: "is counted twice"}
    parts = []
    for weight in wrong_weights[:MAX_EXAMPLES]:
        how_often = special_wording.get(weight, f"is counted {weight:g} times")
        parts.append(f"{describe_k(weights == weight)} {how_often}")
    if all(weight > 1 and weight % 1 == 0 for weight in wrong_weights):
        return cause("k-repeated", f"part of K is counted more than once: {'; '.join(parts)}")
    return cause("k-weighted", f"the parts of K are not each counted once: {'; '.join(parts)}")


def _splits_of_k(partials: Tensor) -> Iterator[tuple[str, Tensor]]:
    """Yield the usual ways to split K, each in words and with the sums of its parts as [parts, rows, columns]."""
    blocks = partials.shape[2]

    def grouped(*sizes: int) -> Tensor:
        """Pad the blocks with zeros, and return them as [rows, columns, groups, *sizes]."""
        padding = -blocks % math.prod(sizes)
        return torch.nn.functional.pad(partials, (0, padding)).unflatten(2, (-1, *sizes))

    # A part is one step long, or is an even share of K rounded up to whole steps.
    lengths = set(STEP_BLOCKS)
    for splits in range(2, MAX_SPLITS + 1):
        lengths.update(math.ceil(blocks / (splits * step)) * step for step in STEP_BLOCKS)
    for length in sorted(lengths, reverse=True):
        if length < blocks:
            sums = grouped(length).sum(3).permute(2, 0, 1)
            yield f"{len(sums)} parts of K, {length * BLOCK} long,", sums
    for splits in INTERLEAVED_SPLITS:
        for step in STEP_BLOCKS:
            if splits * step < blocks:
                yield f"{splits} interleaved parts of K", grouped(splits, step).sum((2, 4)).permute(2, 0, 1)


def _sum_in_bfloat16(parts: Tensor) -> Tensor:
    """Return the sum over the first dimension, rounded to bfloat16 after each addition."""
    total = torch.zeros_like(parts[0])
    for part in parts:
        total = (total + part).bfloat16().float()
    return total
