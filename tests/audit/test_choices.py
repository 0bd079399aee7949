"""Which shapes an audit runs, which configurations a change affects, and which findings a file accepts."""

import csv

import pytest
from hypothesis import given, strategies as st

from harness.analysis.audit import AuditPolicy, judge_audits
from harness.errors import HarnessError
from harness.model.audit import Audit, AuditFinding, Configuration, Size
from harness.model.probes import Entry, Listed
from harness.store.files import read_run
from harness.workflows.aiter_export.files import OUR_TABLE
from harness.workflows.audit.accepted import mark_accepted, read_accepted, write_accepted
from harness.workflows.audit.changes import affected
from harness.workflows.audit.cutting import cut
from tests.audit.checkout import CONFIGS, KERNEL, SHUFFLE, TABLE, TUNED
from tests.portable.made_up_aiter import write
from tests.runs import make_run

TILES = st.sampled_from([4, 16, 32, 96, 160, 256, 640, 1024])
SIZES = st.integers(1, 10**6)
TRITON = {f"afp4wfp4/40016x1024/{bucket}" for bucket in ("M_LEQ_16", "M_LEQ_64", "any")}
ASSEMBLY = {"a4w4/16x64x256", "a4w4/4096x4096x1024", "asm/gemm"}
COLUMNS = "configuration,kind,k,registers,reason,signature"


@given(SIZES, SIZES, SIZES, TILES, TILES)
def test_cutting_keeps_k_the_remainders_and_the_layout(m, n, k, tile_m, tile_n):
    short = cut(Size(m, n, k), (tile_m, tile_n))
    assert short.k == k
    for real, kept, tile in ((m, short.m, tile_m), (n, short.n, tile_n)):
        assert min(real, 32) <= kept <= min(real, 11 * max(tile, 32))
        assert (kept % tile, kept % 32) == (real % tile, real % 32)


@pytest.mark.parametrize(
    ("name", "added", "expected"),
    [
        ("README.md", "words", set()),
        ("aiter/ops/triton/unrelated.py", "x = 1", set()),
        ("aiter/configs/other_operator.csv", "M,N,K", set()),
        (KERNEL, "x = 1", TRITON),
        ("aiter/ops/triton/loader.py", "x = 1", TRITON),
        ("aiter/ops/triton/__init__.py", "x = 1", TRITON),
        (TUNED, " ", set()),
        (TUNED, ",", TRITON),
        (f"{CONFIGS}/DEFAULT.json", "{}", TRITON),
        (f"{CONFIGS.replace('triton/gemm', 'gluon/gemm')}/DEFAULT.json", "{}", TRITON),
        ("aiter/jit/utils/chip_info.py", "x = 1", ASSEMBLY),
        ("hsa/gfx950/f4gemm/gemm.co", " ", ASSEMBLY),
        ("csrc/py_itfs_cu/asm_gemm_a4w4.cu", " ", ASSEMBLY),
        (TABLE, "gfx950,256,4090,4096,1024,0,_ZN_gemm", {"a4w4/4096x4096x1024"}),
        (TABLE, "gfx950,256,1,64,512,,_ZN_gemm", ASSEMBLY),
        (SHUFFLE, "x = 1", TRITON | ASSEMBLY),
        ("aiter/loaded_by_name.py", "x = 1", TRITON | ASSEMBLY),
        ("requirements.txt", "triton==9", TRITON | ASSEMBLY),
    ],
)
def test_a_change_affects_all_that_can_depend_on_it(audited, checkout, name, added, expected):
    configurations = read_run(audited / "base.json").audit.configurations
    listed = Listed([Entry(configuration=each) for each in configurations], imported=["aiter.loaded_by_name"])
    (checkout / name).parent.mkdir(parents=True, exist_ok=True)
    with (checkout / name).open("a") as file:
        file.write(added)
    assert {entry.configuration.name for entry in affected(listed, checkout, "HEAD")} == expected


def test_an_exported_row_without_a_time_affects_only_its_neighbours(audited, checkout):
    listed = Listed([Entry(configuration=each) for each in read_run(audited / "base.json").audit.configurations], [])
    write(checkout, {OUR_TABLE: "gfx,cu_num,M,N,K,splitK,us,kernelName\ngfx950,256,8,64,256,0,,_ZN_gemm\n"})
    assert [entry.configuration.name for entry in affected(listed, checkout, "HEAD")] == ["a4w4/16x64x256"]


def spilling(registers, k=512):
    finding = AuditFinding(kind="spill", cause="", shape=Size(1, 32, k), registers=registers)
    return Configuration(name="afp4wfp4/default/any", family="afp4wfp4", file="", line=1, findings=[finding])


def test_a_written_file_accepts_what_was_found_and_nothing_worse(tmp_path):
    write_accepted(tmp_path / "known.csv", [spilling(6)], [])
    found = [spilling(6), spilling(5), spilling(7), spilling(6, k=768)]
    mark_accepted(found, read_accepted(tmp_path / "known.csv"))
    assert [each.status for each in found] == ["accepted", "accepted", "fail", "fail"]


def loading(cause, tensor):
    finding = AuditFinding(
        kind="load-outside", cause=cause, signature=f"load_outside gemm {tensor}", shape=Size(1, 32, 512)
    )
    return Configuration(name="afp4wfp4/default/any", family="afp4wfp4", file="", line=1, findings=[finding])


def test_a_known_finding_may_be_moved_and_reworded_and_hides_no_other_of_its_kind(tmp_path):
    known = loading("gemm.py:340: gemm loads outside b_ptr", "b_ptr")
    reworded = loading("gemm.py:350: gemm reads past the end of b_ptr", "b_ptr")
    other = loading("gemm.py:340: gemm loads outside b_ptr_2", "b_ptr_2")
    assert [gate(Audit(shipped=1, configurations=[known]), [now]) for now in (reworded, other)] == [0, 1]
    write_accepted(tmp_path / "known.csv", [known], [])
    mark_accepted([reworded, other], read_accepted(tmp_path / "known.csv"))
    assert [reworded.status, other.status] == ["accepted", "fail"]


def test_a_signature_may_have_a_wildcard(tmp_path):
    write(tmp_path, {"known.csv": f"{COLUMNS}\n*,load-outside,,,padded,load_outside * b_ptr\n"})
    found = [loading("", "b_ptr"), loading("", "a_ptr")]
    mark_accepted(found, read_accepted(tmp_path / "known.csv"))
    assert [each.status for each in found] == ["accepted", "fail"]


@pytest.mark.parametrize(
    ("chosen_by", "code"),
    [({}, 0), ({"skip": ["ck"]}, 0), ({"only": ["afp4wfp4"]}, 0), ({"only": ["asm"]}, 3), ({"since": "0" * 40}, 3)],
)
def test_the_gate_gives_no_pass_on_what_the_base_left_out(chosen_by, code):
    added = Configuration(name="afp4wfp4/default/any", family="afp4wfp4", file="", line=1)
    assert gate(Audit(shipped=9, **chosen_by), [added], accepted={added.name: "it was benchmarked"}) == code


def gate(base, configurations, accepted=None):
    """The exit code of gating an audit of these configurations, since a commit, against the base."""
    runs = [make_run({}), make_run({})]
    runs[0].audit = base
    runs[1].audit = Audit(shipped=9, since="0" * 40, configurations=configurations)
    policy = AuditPolicy(gating=True, threshold=0.02, fails_undecided=True, accepted=accepted or {})
    return judge_audits(*runs, policy).exit_code


def test_a_file_is_read_as_people_save_it(tmp_path):
    text = f'\ufeff{COLUMNS}\r\n\r\n# a remark\r\nafp4wfp4/*, spill , , , "slow, but right"\r\n'
    (tmp_path / "known.csv").write_bytes(text.encode())
    found = spilling(99)
    mark_accepted([found], read_accepted(tmp_path / "known.csv"))
    assert found.findings[0].accepted == "slow, but right"


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_a_spreadsheet_may_reorder_and_add_columns_and_they_are_kept(tmp_path, delimiter):
    header = "Owner|Reason|Kind|Signature|Registers|K|Configuration"
    text = f"Known findings\n{header}\nkernels|fastest|spill||6.0|512|afp4wfp4/*\n"
    path = tmp_path / "known.csv"
    path.write_text(text.replace("|", delimiter))
    found = [spilling(6), spilling(7), spilling(6, k=768)]
    mark_accepted(found, read_accepted(path))
    assert [each.status for each in found] == ["accepted", "fail", "fail"]
    write_accepted(path, [spilling(6)], read_accepted(path))
    (row,) = csv.DictReader(path.read_text().splitlines())
    assert (row["configuration"], row["reason"], row["Owner"]) == ("afp4wfp4/*", "fastest", "kernels")


@pytest.mark.parametrize("columns", ["register,signature", "registers,signatures"])
def test_a_misspelt_column_does_not_accept_more(tmp_path, columns):
    write(tmp_path, {"known.csv": f"configuration,kind,k,{columns}\n*,spill,,6,\n"})
    with pytest.raises(HarnessError, match="has the columns"):
        read_accepted(tmp_path / "known.csv")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("*,unchecked", "cannot be accepted"),
        ("*,spil", "Did you mean 'spill'"),
        ("*,spill,x", "whole number"),
        ("*,host-code", "one version of one file"),
        ("*,host-code,,,,hsa/codegen.py *", "one version of one file"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(tmp_path, row, cause):
    write(tmp_path, {"known.csv": f"{COLUMNS}\n{row}\n"})
    with pytest.raises(HarnessError, match=f"known.csv:2: .*{cause}"):
        read_accepted(tmp_path / "known.csv")
