"""Time the problem's floors and its library GEMM, under the protocol of the run."""

from functools import partial

from msgspec.structs import replace

from harness.model.records import Case, Limits, Protocol, Yardsticks, reseeded
from harness.model.rules import RULES, SEED_STEP
from harness.model.statistics import summarise
from harness.problem import tensors
from harness.problem.loading import built_in_problem
from harness.worker.device.context import DeviceContext
from harness.worker.timing.sampling import Sampler
from harness.worker.timing.timers import choose_timer


def measure_yardsticks(context: DeviceContext, protocol: Protocol, limits: Limits, case: Case) -> Yardsticks:
    """Take a sample of each reference kernel in turn, until all have met the stopping rule."""
    problem = built_in_problem(context.torch_device, protocol)  # a problem folder brings none
    timer = choose_timer(context.device, protocol, protocol.flush)
    kernels = problem.yardsticks()
    series = {name: Sampler(limits) for name in kernels}
    step = 0
    data = problem.generate(case)
    for kernel in kernels.values():
        kernel(data)
    copies = []  # Under the serving rules a sample calls the kernel on each layer in turn.
    if layers := RULES[protocol.rules].layers:
        count = layers.count_for(sum(tensor.nbytes for tensor in data))
        copies = [tensors.clone(data) for _ in range(count - 1)]
    while unfinished := [name for name in kernels if not series[name].done()]:
        if protocol.mode == "leaderboard":
            step += SEED_STEP
            data = problem.generate(reseeded(case, step))
        for name in unfinished:
            series[name].take(partial(timer.time_each, kernels[name], [*copies, data]))
    stats = {name: summarise(taken.samples) for name, taken in series.items()}
    return replace(Yardsticks(case=case), **stats)
