"""The answers of a sweep: the winner for each layer and m, its rate, and the model's total for each m."""

from dataclasses import dataclass

from harness.analysis.stats.score import cases_of
from harness.analysis.stats.yardsticks import rates
from harness.analysis.winners import Choice, choose_winners, doubtful_variants, ranking_cost
from harness.model.aiter_tables import GemmShape
from harness.model.records import Case, Result, Run, Shape, Yardsticks, shape_of
from harness.model.sweeps import Model
from harness.model.targets import MI355X, GpuModel, gpu_model


@dataclass(frozen=True)
class Throughput:
    """The rates of one call, and how near they come to the data sheet's."""

    terabytes_per_second: float
    tflops: float
    roofline_share: float | None  # the shortest time that the peaks allow, over the call's; None if they are unknown
    memory_bound: bool  # whether the bandwidth sets that shortest time, and not the arithmetic


@dataclass(frozen=True)
class Batch:
    """One layer at one m."""

    shape: GemmShape
    results: dict[str, Result]  # by variant
    times: dict[str, float]  # by variant, of those results that have a time of the answers' kind
    choice: Choice | None
    throughput: Throughput | None  # the winner's

    @property
    def m(self) -> int:
        return self.shape.m


@dataclass(frozen=True)
class LayerAnswer:
    """One layer of the model, or one n and k among the other shapes."""

    name: str  # empty for shapes that are no layer of a model
    size: str  # as NxK
    count: int  # how often it runs in one forward pass; 0 for shapes that are no layer of a model
    batches: list[Batch]  # by rising m


@dataclass(frozen=True)
class Total:
    """The time of all dense layers in one forward pass of m tokens."""

    m: int
    by_variant: dict[str, float]  # only the variants that are not doubtful, and have a time on every layer
    best_mix: float | None  # with each layer's winner; None if a layer has none


@dataclass(frozen=True)
class Answers:
    """What a sweep's measured times say, or what its estimates say."""

    by_estimate: bool
    model: Model | None
    peak: GpuModel | None  # the device that the times are for, if its data sheet is known
    variants: list[str]  # those with a time of this kind on some shape
    doubtful: list[str]  # those among them that may not win
    layers: list[LayerAnswer]
    totals: list[Total]  # empty without a model

    @property
    def choices(self) -> list[Choice]:
        return [batch.choice for layer in self.layers for batch in layer.batches if batch.choice]


def sweep_answers(run: Run) -> list[Answers]:
    """Return the answers from a sweep's measured times, and then those from its estimates, as far as it has either."""
    sweep = run.options.sweep
    if not sweep:
        return []
    both = [_answers(run, sweep.model, by_estimate) for by_estimate in (False, True)]
    return [answers for answers in both if answers.variants and answers.layers]


def throughput(ns: float, size: Yardsticks, peak: GpuModel | None) -> Throughput | None:
    """Return the rates of a call that takes `ns` for this much work, or None if its work is unknown."""
    found = rates(ns, size)
    if not found.tflops or not found.gigabytes_per_second:
        return None
    bandwidth = found.gigabytes_per_second / 1e3
    if not peak:
        return Throughput(bandwidth, found.tflops, None, memory_bound=False)
    of_memory = bandwidth / peak.terabytes_per_second
    of_arithmetic = found.tflops / peak.tflops
    return Throughput(bandwidth, found.tflops, max(of_memory, of_arithmetic), memory_bound=of_memory >= of_arithmetic)


def _answers(run: Run, model: Model | None, by_estimate: bool) -> Answers:
    peak = MI355X if by_estimate else gpu_model(run.environment.device)
    batches_by_size: dict[str, list[Batch]] = {}
    for case, batch in _batches(run, by_estimate, peak):
        batches_by_size.setdefault(_size_label(case), []).append(batch)
    for batches in batches_by_size.values():
        batches.sort(key=lambda batch: batch.m)

    of_model = []
    for layer in model.layers if model else []:
        size = _size_label({"n": layer.n, "k": layer.k})
        of_model.append(LayerAnswer(layer.name, size, layer.count, batches_by_size.get(size, [])))
    named = {layer.size for layer in of_model}
    others = [LayerAnswer("", size, 0, batches) for size, batches in batches_by_size.items() if size not in named]

    ranked = (result for result in run.results if result.set == "benchmark" and ranking_cost(result, by_estimate))
    variants = list(dict.fromkeys(result.variant for result in ranked))
    in_doubt = doubtful_variants(run)
    trusted = [variant for variant in variants if variant not in in_doubt]
    return Answers(
        by_estimate=by_estimate,
        model=model,
        peak=peak,
        variants=variants,
        doubtful=[variant for variant in variants if variant in in_doubt],
        layers=[layer for layer in (*of_model, *others) if layer.batches],
        totals=[_total(of_model, m, trusted) for m in (model.tokens if model else [])],
    )


def _batches(run: Run, by_estimate: bool, peak: GpuModel | None) -> list[tuple[Case, Batch]]:
    """Return each benchmark case that is a GEMM, with what the run says of it."""
    choices = choose_winners(run, by_estimate)
    sizes = {shape_of(each.case): each for each in run.yardsticks}
    results: dict[Shape, dict[str, Result]] = {}
    for result in run.results:
        if result.set == "benchmark":
            results.setdefault(shape_of(result.case), {})[result.variant] = result

    batches = []
    for case in cases_of(run, "benchmark"):
        if not all(type(case.get(name)) is int for name in ("m", "n", "k")):
            continue
        shape = shape_of(case)
        own = results.get(shape, {})
        times = {variant: ns for variant, result in own.items() if (ns := ranking_cost(result, by_estimate))}
        choice = choices.get(shape)
        rate = throughput(choice.ns, sizes[shape], peak) if choice and shape in sizes else None
        batches.append((case, Batch(GemmShape.of(case), own, times, choice, rate)))
    return batches


def _size_label(case: Case) -> str:
    """Return NxK, followed by any other argument that sets the case apart."""
    others = [f"{key}={value}" for key, value in shape_of(case) if key not in ("m", "n", "k")]
    return ",".join([f"{case['n']}x{case['k']}", *others])


def _total(layers: list[LayerAnswer], m: int, variants: list[str]) -> Total:
    counted = [(layer.count, batch) for layer in layers for batch in layer.batches if batch.m == m]
    if len(counted) < len(layers):
        return Total(m, {}, None)
    by_variant = {}
    for variant in variants:
        if all(variant in batch.times for _, batch in counted):
            by_variant[variant] = sum(count * batch.times[variant] for count, batch in counted)
    best = [count * batch.choice.ns for count, batch in counted if batch.choice]
    return Total(m, by_variant, sum(best) if len(best) == len(layers) else None)
