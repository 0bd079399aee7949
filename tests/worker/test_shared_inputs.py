"""The workers of a command share the inputs that they generate, and each gets a copy of its own."""

import os
import resource
import signal

import pytest
import torch

from harness.problem import shared_inputs, tensors
from harness.problem.mxfp4.problem import Mxfp4Problem
from harness.problem.shared_inputs import SharedInputs
from tests.cli import SMALL, by_variant, harness

CPU = torch.device("cpu")
CASE = {"m": 4, "n": 64, "k": 128, "seed": 1}


def in_a_child(work):
    if (child := os.fork()) == 0:
        try:
            work()
        finally:
            os._exit(0)
    os.waitpid(child, 0)


def ones():
    return (torch.ones(1000),)


def zeros():
    return (torch.zeros(1000),)


def generate_in_two_workers(shared, key):
    for _ in range(2):
        in_a_child(lambda: shared.get(key, ones))


def test_every_case_gets_what_it_would_generate_itself():
    sharing = Mxfp4Problem(CPU, 0, 0, SharedInputs())
    alone = Mxfp4Problem(CPU, 0, 0)
    changes = [{}, {"m": 5}, {"n": 128}, {"k": 64}, {"seed": 2}, {"values": "ties"}]
    in_a_child(lambda: [sharing.generate(CASE | change) for change in changes])
    for change in 3 * changes:
        data = sharing.generate(CASE | change)
        assert tensors.same_trees(data, alone.generate(CASE | change))
        data[0].zero_()


def test_an_input_that_two_workers_have_generated_is_not_generated_again():
    shared = SharedInputs()
    generate_in_two_workers(shared, "key")
    assert shared.get("key", zeros)[0].all()


@pytest.mark.parametrize("workers", [[[zeros, zeros]], [[zeros], [ones]], [[ones], [zeros]]])
def test_an_input_that_only_one_worker_got_is_not_shared(workers):
    shared = SharedInputs()
    for generators in workers:
        in_a_child(lambda generators=generators: [shared.get("key", generate) for generate in generators])
    assert shared.get("key", lambda: (torch.full((1000,), 2),))[0][0] == 2


@pytest.mark.parametrize(
    "patch",
    [
        "torch.randn = lambda shape, generator, **options: torch.zeros(shape, **options)\n",
        "torch.add = lambda low, high, alpha: torch.zeros_like(low)  # packs only zeros\n",
        "from harness.problem.mxfp4.formats import _code_table\n_code_table(torch.device('cpu')).zero_()\n",
    ],
    ids=["the random numbers", "an operator", "a table that no guard watches"],
)
def test_variants_that_tamper_do_not_change_the_inputs_of_others(tmp_path, patch):
    answer = "custom_kernel = lambda data: data[0].new_zeros(len(data[0]), len(data[1]))\n"
    sources = {"a.py": patch + answer, "b.py": patch + answer, "wrong.py": answer}
    for name, source in sources.items():
        (tmp_path / name).write_text(f"import torch  # {name}\n{source}")
    done = harness("test", *sources, "--shape", SMALL, "--device", "cpu", "-j", "1", "--json", cwd=tmp_path)
    assert [result["status"] for result in by_variant(done.json)["wrong"]] == ["fail"]


def test_a_dump_has_the_inputs_from_before_a_variant_changed_them(tmp_path):
    (tmp_path / "wipes.py").write_text("custom_kernel = lambda data: data[0] @ data[1].zero_().T\n")
    harness("test", "wipes.py", "--shape", SMALL, "--device", "cpu", "--dump", "dumps", cwd=tmp_path)
    [path] = tmp_path.glob("dumps/wipes/*.pt")
    assert torch.load(path)["inputs"][1].any()


def test_a_record_that_was_cut_short_is_not_read_and_does_not_hide_later_ones():
    shared = SharedInputs()
    shared.get("cut", ones)

    def run_out_of_space():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
        shared.get("cut", ones)

    in_a_child(run_out_of_space)
    generate_in_two_workers(shared, "later")
    assert not shared.get("cut", zeros)[0].any()
    assert shared.get("later", zeros)[0].all()


def test_nothing_is_stored_beyond_the_limit(monkeypatch):
    monkeypatch.setattr(shared_inputs, "MOST_BYTES", 6000)
    shared = SharedInputs()
    for key in ("first", "second"):
        generate_in_two_workers(shared, key)
    assert shared.get("first", zeros)[0].all()
    assert not shared.get("second", zeros)[0].any()


@pytest.mark.parametrize("index", range(5))
def test_a_snapshot_shows_a_change_to_any_input_whether_it_was_copied_or_not(index):
    data = Mxfp4Problem(CPU, 0, 0).generate(CASE)
    before = tensors.snapshot(data, Mxfp4Problem.unread_inputs)
    assert tensors.changed(data, before) == []
    assert tensors.changed(tensors.clone(data), before) == []
    data[index].view(torch.uint8)[-1, -1] ^= 1
    assert tensors.changed(data, before) == [index]
