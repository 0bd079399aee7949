"""Timers and the stopping rule, against a device that exists only as a clock."""

import statistics
from functools import partial

import pytest
from hypothesis import given, strategies as st

from harness.model.records import Limits
from harness.model.statistics import summarise
from harness.worker.device.monitor import Health, concerns
from harness.worker.timing.sampling import BrokenTimer, Sampler
from harness.worker.timing.timers import FastTimer, HostNotHidden, Reading, Timer

KERNEL = 10e-6
OFFICIAL_BYTES, FAST_BYTES = 16000 * 2**22, 2**28
RANKED = Limits(min_samples=3, max_samples=100, relative_error=0.001, time_cap=30, wall_cap=120)


class FakeDevice:
    """`host` is the time now. `free` is when the device will have done all that is queued."""

    def __init__(self):
        self.host = self.free = 0.0
        self.log = []

    def queue(self, name, seconds):
        self.log.append(name)
        self.free = max(self.free, self.host) + seconds
        return self.free

    def synchronise(self):
        self.log.append("synchronise")
        self.host = max(self.host, self.free)

    def hold(self, seconds):
        self.queue("hold", seconds)

    def flush(self, size):
        self.queue("flush", size / 1.8e12)

    def mark(self):
        return FakeMark(self)

    def call(self, host_seconds=20e-6, synchronises=False):
        if synchronises:
            self.synchronise()
        self.host += host_seconds
        self.queue("kernel", KERNEL)


class FakeMark:
    def __init__(self, device):
        self.device = device

    def record(self):
        self.at = self.device.queue("record", 0)

    def query(self):
        return self.at <= self.device.host

    def elapsed_time(self, end):
        return (end.at - self.at) * 1e3


def sample(timer, device, calls, count=50):
    series = Sampler(Limits.exactly(count), clock=lambda: device.host)
    while not series.done():
        series.take(partial(timer.time, next(calls)))
    return series


def repeated(*calls):
    while True:
        yield from calls


def test_the_official_order_of_steps():
    device = FakeDevice()
    Timer(device, OFFICIAL_BYTES).time(device.call)
    assert device.log[-6:] == ["synchronise", "flush", "record", "kernel", "record", "synchronise"]
    assert set(device.log[:-6]) <= {"hold"}


@pytest.mark.parametrize("launches", range(8))
def test_samples_fall_equally_on_every_place_in_the_launch_queue(launches):
    device = FakeDevice()

    def call():
        device.call()
        device.log += ["other"] * launches

    sample(FastTimer(device, FAST_BYTES), device, repeated(call), count=16)
    assert sorted(place % 8 for place, name in enumerate(device.log) if name == "kernel") == sorted([*range(8)] * 2)


@pytest.mark.parametrize("host_seconds", [20e-6, 1e-3, 20e-3])
@pytest.mark.parametrize(("timer", "size"), [(Timer, OFFICIAL_BYTES), (FastTimer, FAST_BYTES)])
def test_host_time_is_in_no_sample(timer, size, host_seconds):
    device = FakeDevice()
    series = sample(timer(device, size), device, repeated(partial(device.call, host_seconds)))
    assert series.samples == [10_000] * 50


def test_a_stall_is_retaken_and_counted():
    device = FakeDevice()
    calls = repeated(*[device.call] * 30, partial(device.call, 5e-3))
    taken = sample(FastTimer(device, FAST_BYTES), device, calls).as_round()
    assert (taken.samples, taken.retaken) == ([10_000] * 50, 1)
    assert taken.seconds < 50 * 1e-3


@pytest.mark.parametrize("every", [1, 2, 10])
def test_calls_that_synchronise_are_not_retaken_for_ever_or_dropped(every):
    device = FakeDevice()
    calls = repeated(partial(device.call, synchronises=True), *[device.call] * (every - 1))
    with pytest.raises(HostNotHidden):
        sample(FastTimer(device, FAST_BYTES), device, calls, count=100)


def stop(times, limits=RANKED, seconds_each=0.0):
    clock = [0.0]

    def reading(nanoseconds):
        clock[0] += seconds_each
        return Reading(None, nanoseconds, leaked=False)

    series, times = Sampler(limits, clock=lambda: clock[0]), repeated(*times)
    while not series.done():
        series.take(partial(reading, next(times)))
    return series


@pytest.mark.parametrize(
    ("times", "seconds_each", "runs"),
    [
        ([5000], 0, 3),  # agreeing samples, but never fewer than three
        ([5000, 6000], 0, 100),
        ([4e9, 5e9], 0, 7),  # 31 s of measured time
        ([5000, 6000], 25, 5),  # 125 s on the clock
    ],
)
def test_stopping_rule(times, seconds_each, runs):
    assert len(stop(times, seconds_each=seconds_each).samples) == runs


@given(st.lists(st.integers(9_900, 10_100), min_size=100, max_size=100))
def test_it_stops_at_the_first_sample_with_a_small_enough_error(times):
    def small(runs):
        return statistics.stdev(times[:runs]) / runs**0.5 < 0.001 * statistics.fmean(times[:runs])

    assert len(stop(times).samples) == next((runs for runs in range(3, 100) if small(runs)), 100)


def test_impossible_times_are_never_samples():
    series = stop([0, 5000, -3, float("nan")])
    assert (series.samples, series.impossible) == ([5000] * 3, 7)
    with pytest.raises(BrokenTimer):
        stop([0])


@given(st.lists(st.floats(1, 1e10), min_size=2, max_size=200))
def test_statistics(samples):
    stats, std = summarise(samples), statistics.stdev(samples)
    assert (stats.runs, stats.best, stats.worst) == (len(samples), min(samples), max(samples))
    expected = (statistics.fmean(samples), std, std / len(samples) ** 0.5)
    assert (stats.mean, stats.std, stats.err) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        (Health(1980, {"power cap": 4}, 2), []),
        (Health(1980, {"power cap": 5}, 2), ["the GPU was throttled (power cap)"]),
        (Health(1700, {"power cap": 4}, 2), ["the GPU's clock went from 1980 to 1700 MHz"]),
        (Health(None, {}, 3), ["another process was using the GPU"]),
    ],
)
def test_health_warnings(after, expected):
    assert list(concerns(Health(1980, {"power cap": 4}, 2), after, ours=2)) == expected
