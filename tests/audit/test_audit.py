"""`harness audit` finds what is planted in a made-up checkout, and nothing in a sound one."""

import json
import re
import shlex
from xml.etree import ElementTree

import pytest
import yaml

from tests.audit.checkout import (
    ACCEPTED,
    ACCEPTED_HOST_CODE,
    CONFIGS,
    KERNEL,
    SHUFFLE,
    TABLE,
    TUNED,
    buckets,
    replace,
    settings,
)
from tests.cli import ROOT, git, harness
from tests.portable.made_up_aiter import write

LAYER = "afp4wfp4/40016x1024"
SPILLING = settings(BLOCK_SIZE_M=128, BLOCK_SIZE_N=128, waves_per_eu=8)


def audit(checkout, *options):
    return harness("audit", "--accepted", ACCEPTED, *options, cwd=checkout)


def by_name(run):
    return {configuration["name"]: configuration for configuration in run["audit"]["configurations"]}


def open_kinds(run):
    """The kinds of the findings that are not accepted, for each configuration that has any."""
    kinds = {
        name: {finding["kind"] for finding in configuration["findings"] if "accepted" not in finding}
        for name, configuration in by_name(run).items()
    }
    return {name: found for name, found in kinds.items() if found}


def test_a_sound_checkout_is_tried_at_both_ends_of_each_bucket(audited):
    run = json.loads((audited / "base.json").read_text())
    assert open_kinds(run) == {}
    ms = {name: [shape[0] for shape in each["shapes"]] for name, each in by_name(run).items()}
    assert ms[f"{LAYER}/M_LEQ_16"] == [1, 16]
    assert ms[f"{LAYER}/M_LEQ_64"] == [17, 64]
    assert ms[f"{LAYER}/any"] == [65, 8192, 65536]
    assert ms["a4w4/4096x4096x1024"] == [4081, 4096]
    assert all(each["estimate"]["ns"] > 0 for each in by_name(run).values())
    assert str(audited) not in json.dumps(run)


def test_bad_rows_and_buckets_are_reported_with_their_lines(checkout):
    rows = [
        "256,16,64,256,0,_ZN_gemm",
        "256,32,64,256,0,_ZN_gem",
        "256,48,64,256,1,_ZN_gemm",
        "304,64,64,256,0,_ZN_gemm",
    ]
    rows += ["256,80,48,256,0,_ZN_gemm", "256,96,64,768,0,ck_small", "256,112,64,250,0,_ZN_gemm"]
    with (checkout / TABLE).open("a") as table:
        table.writelines(f"gfx950,{row}\n" for row in rows)
    planted = buckets(M_LEQ_16=settings(BLOCK_SIZE_M=24), M_LEQ_20=settings(), M_LEQ_64=settings(), any=settings())
    write(
        checkout,
        {
            TUNED: planted.replace('"any"', '"M_LEQ_64"'),
            f"{CONFIGS}/GEMM-AFP4WFP4-N=64-K=1152.json": buckets(any=settings()),
            f"{CONFIGS}/GEMM-AFP4WFP4-N=64_K=512.json": buckets(any=settings()),
            f"{CONFIGS}/GEMM-AFP4WFP4-N=64-K=256.json": '{\n"any": {},\n}',
        },
    )
    done = audit(checkout, "--json", "--junit", "audit.xml", "--markdown", "audit.md")
    assert done.code == 1
    assert open_kinds(done.json) == {
        "a4w4/16x64x256": {"duplicate"},
        "a4w4/16x64x256#2": {"duplicate"},
        "a4w4/32x64x256": {"bad-entry"},
        "a4w4/48x64x256": {"bad-entry"},
        "a4w4/64x64x256": {"never-chosen"},
        "a4w4/80x48x256": {"race"},
        "a4w4/96x64x768": {"unchecked"},
        "a4w4/112x64x250": {"bad-entry"},
        f"{LAYER}/M_LEQ_16": {"compile-error"},
        f"{LAYER}/M_LEQ_20": {"never-chosen"},
        f"{LAYER}/M_LEQ_64": {"duplicate"},
        f"{LAYER}/M_LEQ_64#2": {"bad-entry"},  # The file has no `any`.
        "afp4wfp4/64x1152/any": {"wrong-answer", "load-outside"},
        "afp4wfp4/GEMM-AFP4WFP4-N=64_K=512/any": {"never-chosen"},
        "afp4wfp4/64x256": {"bad-entry"},
    }
    found = by_name(done.json)
    # Users keep signatures in their files, so these must not change when a message is reworded.
    signatures = {name: [finding.get("signature") for finding in each["findings"]] for name, each in found.items()}
    assert signatures["a4w4/80x48x256"][0] == "race_without_flag gemm out store other_workgroup store"
    assert signatures["a4w4/32x64x256"] == ["unknown_kernel"]
    assert {"gemm_afp4wfp4 unsplit", "load_outside _kernel b"} <= set(signatures["afp4wfp4/64x1152/any"])
    assert (found["a4w4/80x48x256"]["file"], found["a4w4/80x48x256"]["line"]) == (TABLE, 8)
    assert [found[f"{LAYER}/M_LEQ_64{suffix}"]["line"] for suffix in ("", "#2")] == [16, 23]
    assert found["afp4wfp4/64x256"]["line"] == 3

    cases = {case.get("name"): case for case in ElementTree.parse(checkout / "audit.xml").iter("testcase")}
    assert cases["a4w4/80x48x256"].find("failure").get("message").startswith("race: ")
    assert cases["a4w4/96x64x768"].find("error") is not None
    summary = (checkout / "audit.md").read_text()
    assert "### duplicate: 2 configurations" in summary
    command = re.search(r"### race.*?\$ harness (.*?)\n", summary, re.DOTALL)[1]
    again = harness(*shlex.split(command), cwd=checkout)
    assert again.code == 1
    assert "1 of 17 configurations" in again.said
    assert "has a race in out" in again.said
    assert "has a race in out" in harness("show", cwd=checkout).said
    assert harness("report", cwd=checkout).code == 0
    assert "has a race in out" in (checkout / "reports/index.html").read_text()


def test_what_was_not_checked_never_exits_0(checkout):
    replace(checkout, TABLE, "4096,4096,1024,0,_ZN_gemm", "4096,4096,1024,0,ck_small")
    done = audit(checkout, "--only", "ck", "--write-accepted", "all.csv")
    assert done.code == 3
    assert "1 not checked" in done.said
    assert "unchecked" not in (checkout / "all.csv").read_text()
    assert harness("audit", "--only", "a4w4/16x64x256", cwd=checkout).code == 3  # Its host code is not accepted.


def test_an_overflow_shows_although_the_shape_is_cut_down(checkout):
    replace(checkout, KERNEL, "rows.to(tl.int64) * N", "rows * N")
    done = audit(checkout, "--since", "HEAD", "--json")
    assert open_kinds(done.json) == {f"{LAYER}/any": {"overflow"}}
    assert {each["family"] for each in by_name(done.json).values()} == {"afp4wfp4"}


def test_each_shape_runs_with_what_the_loader_gives_it(checkout):
    replace(checkout, "aiter/ops/triton/loader.py", "), True", ') | ({"BLOCK_SIZE_M": 3} if m == 1 else {}), True')
    padded = "_table().get((-(-m // 16) * 16, n, k))"
    replace(checkout, "aiter/ops/gemm_op_a4w4.py", padded, f'({padded} and {padded} | {{"kernelName": "_ZN_gone"}})')
    done = audit(checkout, "--only", f"{LAYER}/M_LEQ_16", "--only", "a4w4/16x64x256", "--json")
    assert open_kinds(done.json) == {f"{LAYER}/M_LEQ_16": {"compile-error"}, "a4w4/16x64x256": {"error"}}


def test_a_fault_in_the_order_of_tiles_shows_at_a_long_k(checkout):
    write(checkout, {TUNED: buckets(M_LEQ_16=settings(), M_LEQ_4096=settings(GROUP_SIZE_M=8), any=settings())})
    replace(checkout, KERNEL, "    grid = (", '    config.pop("GROUP_SIZE_M", 1)\n    grid = (')
    replace(checkout, KERNEL, "tl.program_id(0) // across", "tl.program_id(0) // across % 8")
    replace(checkout, KERNEL, "tl.program_id(0) % across", "tl.program_id(0) % across % 8")
    done = audit(checkout, "--only", f"{LAYER}/M_LEQ_*", "--json")
    assert open_kinds(done.json).keys() == {f"{LAYER}/M_LEQ_16", f"{LAYER}/M_LEQ_4096"}


def test_a_bucket_that_splits_k_also_runs_the_other_kernel_of_its_file(checkout):
    write(checkout, {TUNED: buckets(M_LEQ_64=settings(NUM_KSPLIT=2), any=settings())})
    replace(checkout, KERNEL, "    grid = (", '    config.pop("NUM_KSPLIT", 1)\n    grid = (')
    with (checkout / KERNEL).open("a") as file:
        file.write("def gemm_afp4wfp4_preshuffled_scales(a, b, *scales):\n    return torch.zeros(len(a), len(b))\n")
    done = audit(checkout, "--only", f"{LAYER}/M_LEQ_64", "--json")
    (finding,) = by_name(done.json)[f"{LAYER}/M_LEQ_64"]["findings"]
    assert finding["cause"] == "gemm_afp4wfp4_preshuffled_scales gives a wrong answer with split-K"


def test_a_fault_in_the_checkouts_shuffle_does_not_cancel_out(checkout):
    replace(checkout, SHUFFLE, "return x", "return x.roll(16, 0)")
    done = audit(checkout, "--only", "a4w4/16x64x256", "--json")
    assert open_kinds(done.json) == {"a4w4/16x64x256": {"wrong-answer"}}


@pytest.mark.slow
def test_a_default_is_tried_at_several_k_and_accepted_for_each(checkout):
    write(checkout, {f"{CONFIGS}/DEFAULT.json": buckets(any=settings())})
    only = ("--only", "afp4wfp4/default")
    done = audit(checkout, *only, "--write-accepted", ACCEPTED, "--json")
    assert done.code == 0
    assert {finding["shape"][2] for finding in by_name(done.json)["afp4wfp4/default/any"]["findings"]} == {2880}
    assert ACCEPTED_HOST_CODE in (checkout / ACCEPTED).read_text()

    write(checkout, {f"{CONFIGS}/DEFAULT.json": buckets(any=settings(BLOCK_SIZE_K=512))})
    done = audit(checkout, *only)
    assert done.code == 1
    assert "line 2 any (K=768, K=2304)" in done.said


@pytest.mark.slow
def test_full_runs_the_real_size(checkout):
    replace(checkout, KERNEL, "b_rows = columns % N", "b_rows = columns % N % 32768")
    only = ("--only", f"{LAYER}/M_LEQ_16")
    assert audit(checkout, *only).code == 0
    done = audit(checkout, *only, "--full")
    assert done.code == 1
    assert "[0, 32768] is" in done.said


@pytest.mark.slow
def test_a_crash_costs_only_its_own_configuration(checkout):
    replace(
        checkout,
        KERNEL,
        "    out = torch.empty",
        "    if m == 17:\n        __import__('os').abort()\n    out = torch.empty",
    )
    replace(checkout, KERNEL, "    out = torch.empty", "    while m == 1:\n        pass\n    out = torch.empty")
    killed = "    if m > 32 and m % 32 == 1:\n        __import__('signal').raise_signal(9)\n"  # as when memory runs out
    replace(checkout, KERNEL, "    out = torch.empty", f"{killed}    out = torch.empty")
    done = audit(checkout, "--only", "afp4wfp4", "--timeout", "5", "--json")
    assert open_kinds(done.json) == {
        f"{LAYER}/M_LEQ_64": {"error"},
        f"{LAYER}/M_LEQ_16": {"unchecked"},
        f"{LAYER}/any": {"unchecked"},
    }
    assert by_name(done.json)[f"{LAYER}/M_LEQ_64"]["findings"][0]["signature"] == "crash -6"


def test_the_gate_tells_a_removed_bucket_from_those_that_were_not_audited(audited, checkout):
    write(checkout, {TUNED: buckets(M_LEQ_16=settings(), any=settings())})
    audit(checkout, "--since", "HEAD", "--only", f"{LAYER}/M_LEQ_16", "--out", "new.json")
    done = harness("gate", audited / "base.json", "new.json", cwd=checkout)
    assert f"Removed in NEW: {LAYER}/M_LEQ_64. Not audited in NEW: " in done.said

    # An audit that does not name what it left out cannot show that anything was removed.
    run = json.loads((checkout / "new.json").read_text())
    del run["audit"]["left_out"]
    (checkout / "new.json").write_text(json.dumps(run))
    judged = harness("gate", audited / "base.json", "new.json", "--json", cwd=checkout).json
    assert (judged["removed"], f"{LAYER}/M_LEQ_64" in judged["not_audited"]) == ([], True)


@pytest.mark.parametrize(
    ("names", "unknown"),
    [
        (["M_LEQ_16", "M_LEQ_64", "M_LEQ_4096", "any"], ["M_LEQ_4096"]),
        (["M_LEQ_16", "any"], ["M_LEQ_64"]),
    ],
    ids=["added", "removed"],
)
def test_the_gate_gives_no_verdict_when_rows_move_to_another_bucket(audited, checkout, names, unknown):
    write(checkout, {TUNED: buckets(**dict.fromkeys(names, settings()))})
    audit(checkout, "--since", "HEAD", "--out", "new.json")
    gate = ("gate", audited / "base.json", "new.json")
    done = harness(*gate, "--json", cwd=checkout)
    assert (done.code, done.json["speed_unknown"]) == (3, [f"{LAYER}/{name}" for name in unknown])
    accepted = harness(*gate, "--accept", f"{LAYER}/*", "--reason", "benchmarked", cwd=checkout)
    assert accepted.code == 0, accepted.said
    assert harness("compare", *gate[1:], cwd=checkout).code == 0


def test_the_gate_shows_new_spills_and_slowdowns_worst_first(audited, checkout):
    base = audited / "base.json"
    assert harness("gate", base, base, cwd=checkout).code == 0
    small = settings(BLOCK_SIZE_M=16, BLOCK_SIZE_N=16)
    write(checkout, {TUNED: buckets(M_LEQ_16=SPILLING, M_LEQ_64=settings(), any=small)})
    audit(checkout, "--since", "HEAD", "--out", "new.json")
    done = harness("gate", base, "new.json", "--json", "--junit", "gate.xml", cwd=checkout)
    assert done.code == 1
    assert [(each["name"], each["findings"][0]["kind"]) for each in done.json["worse"]] == [
        (f"{LAYER}/M_LEQ_16", "spill")
    ]
    ratios = {each["estimates"]["label"]: each["estimates"]["difference"]["ratio"] for each in done.json["slowdowns"]}
    assert ratios[f"{LAYER}/any"] > 1.5  # The small tile is quicker on the shape that ran, and slower on the real one.
    assert list(ratios.values()) == sorted(ratios.values(), reverse=True)
    assert f"{LAYER}/M_LEQ_64" in done.json["not_audited"]  # It has not changed.
    assert "(estimate)" in (checkout / "gate.xml").read_text()
    compared = harness("compare", base, "new.json", cwd=checkout)
    assert compared.code == 0
    assert "1 with new findings" in compared.said
    assert f"Fixed: {LAYER}/M_LEQ_16" in harness("compare", "new.json", base, cwd=checkout).said
    assert harness("gate", base, ROOT / "results/example-h100.json", cwd=checkout).code == 3


PULL_REQUESTS = {
    "harmless": (0, TUNED, '"num_warps": 4', '"num_warps": 2'),
    "broken kernel": (1, KERNEL, "range(0, K, BLOCK_SIZE_K)", "range(0, K - 256, BLOCK_SIZE_K)"),
    "bad row": (1, TABLE, "256,16,64,256", "256,16,48,256"),
    "spill": (1, TUNED, buckets(any=settings())[2:], buckets(any=SPILLING)[2:]),
}


@pytest.mark.slow
@pytest.mark.parametrize("change", PULL_REQUESTS)
def test_the_documented_workflow_judges_a_pull_request(checkout, change):
    code, *edit = PULL_REQUESTS[change]
    replace(checkout, *edit)
    git(checkout, "commit", "-qam", change)
    steps = yaml.safe_load((ROOT / "docs/aiter-audit.yml").read_text())["jobs"]["audit"]["steps"]
    command = next(step["run"] for step in steps if step.get("name") == "Audit")
    _, *arguments = shlex.split(command.replace("$GITHUB_STEP_SUMMARY", "summary.md"))
    assert harness(*arguments, cwd=checkout).code == code
    assert ("Failed" if code else "Passed") in (checkout / "summary.md").read_text()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["nowhere"], "holds no aiter/ops/triton"),
        (["--since", "nothing"], "'nothing' is not a git revision"),
        (["--only", "asn"], "Did you mean 'asm'?"),
        (["--write-accepted", TABLE], "has the columns configuration,kind"),
    ],
)
def test_bad_input_is_refused_with_its_cause(checkout, options, cause):
    done = audit(checkout, *options)
    assert done.code == 2
    assert cause in done.said
    assert not git(checkout, "status", "--porcelain")
