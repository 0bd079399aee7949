"""Five competitors' submissions, unmodified."""

import pytest

from tests.cli import by_variant, harness


@pytest.mark.slow
def test_public_submissions_get_the_verdicts_of_the_leaderboards_aiter(samples, device, tmp_path):
    files = sorted((samples / "submissions").glob("*.py"))
    done = harness("test", *files, "--device", device, "--json", cwd=tmp_path)
    verdicts = {name: [row["message"] or row["status"] for row in rows] for name, rows in by_variant(done.json).items()}
    assert len(files) >= 5
    wrong_ties = verdicts.pop("asm_517426")
    assert len(wrong_ties) == 4 and all("ties away from zero" in text and "aiter_source" in text for text in wrong_ties)
    fallen_back = verdicts.pop("hip_mfma_650752")  # its HIP does not compile, so aiter gives its answers
    assert len(fallen_back) == 4 and all(text.startswith("FALLBACK") for text in fallen_back)
    assert list(verdicts.values()) == [["pass"] * 4] * (len(files) - 2)
    assert done.code == 1
