"""Which m an exported row or bucket serves, against a plain reading of aiter's lookups."""

from hypothesis import given, strategies as st

from harness.config.aiter_csv import read_tuned_csv
from harness.model.aiter_tables import A4W4, TUNED_TABLE, ConfigFile, Gemm, GemmShape, looked_up_m
from harness.workflows.aiter_export.files import OUR_TABLE, Target, lay_out, served_by_row, with_buckets

BOUNDS = [1, 4, 8, 16, 31, 32, 64]
some_bounds = st.sets(st.sampled_from(BOUNDS))


def look_up(buckets, m):
    for bound in BOUNDS:
        if m <= bound and f"M_LEQ_{bound}" in buckets:
            return buckets[f"M_LEQ_{bound}"]
    return buckets["any"]


@given(shipped=some_bounds, chosen=some_bounds)
def test_only_the_chosen_buckets_change(shipped, chosen):
    before = {f"M_LEQ_{bound}": {"from": f"aiter {bound}"} for bound in shipped} | {"any": {"from": "default"}}
    present = {bound: look_up(before, bound) for bound in BOUNDS}
    file = ConfigFile(operator="", n=1, k=1, path="", buckets=before, bounds=BOUNDS, present=present)
    after = with_buckets(file, {bound: {"from": f"ours {bound}"} for bound in chosen})
    for m in range(1, 70):
        bound = next((bound for bound in BOUNDS if m <= bound), None)
        assert look_up(after, m) == ({"from": f"ours {bound}"} if bound in chosen else look_up(before, m))


@given(sizes=st.sets(st.sampled_from([1, 2, 8, 16, 17, 32, 48, 64, 100, 256, 288, 512]), min_size=1))
def test_a_row_serves_every_m_that_is_padded_to_it(sizes):
    rows = {GemmShape(m, 64, 256) for m in sizes}
    taken = {m: next((each for each in looked_up_m(m, 64, 256) if each in sizes), None) for m in range(1, 600)}
    for row in rows:
        assert served_by_row(row, rows | {GemmShape(4, 128, 256)}) == [m for m in taken if taken[m] == row.m]


def test_known_ranges():
    def ends(m, n, *others):
        served = served_by_row(GemmShape(m, n, 256), {GemmShape(size, n, 256) for size in (m, *others)})
        return served[0], served[-1]

    assert ends(16, 64) == (1, 16)
    assert ends(16, 64, 1) == (2, 16)
    assert ends(64, 64) == (33, 64)
    assert ends(64, 64, 48) == (49, 64)
    assert ends(7, 64) == (7, 7)
    assert ends(8192, 8192) == (4097, 8193)


def test_a_column_that_was_added_to_an_earlier_export_stays(tmp_path):
    header = "cu_num,M,N,K,us,kernelName"
    (tmp_path / "main.csv").write_text(f"{header}\n")
    (tmp_path / "ours.csv").write_text(f"{header},note\n256,7,64,256,,f4gemm,mine\n")
    tables = {TUNED_TABLE: read_tuned_csv(tmp_path / "main.csv"), OUR_TABLE: read_tuned_csv(tmp_path / "ours.csv")}
    layout = lay_out(Target(tables, {"f4gemm": 1}, {}), [Gemm(A4W4, GemmShape(16, 64, 256), {"kernelName": "f4gemm"})])
    rows = ["256,7,64,256,,f4gemm,mine", "256,16,64,256,,f4gemm,"]
    assert layout.files[OUR_TABLE].decode().splitlines() == [f"{header},note", *rows]
