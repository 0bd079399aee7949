"""The pictures of a wrong answer, from a real diagnosis to what Chromium draws."""

import io

import numpy as np
import torch
from PIL import Image

from harness.diagnosis.diagnose import diagnose
from harness.diagnosis.mismatch import Mismatch
from tests.report.test_page import texts
from tests.runs import CASES, make_run


def failed_run(shape, wrong_part):
    """Return a run whose only output has this shape, and is wrong in this part."""
    expected = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    got = expected.clone()
    got[wrong_part] = torch.nan
    run = make_run({"mine": "fail"}, cases=CASES[:1])
    run.results[0].diagnosis = diagnose(None, Mismatch.of(got, expected, 0.01, 0.01))
    return run


def dark_rows(drawing, count):
    """Return, for each of a drawing's rows of cells, whether the screen shows it dark."""
    pixels = np.asarray(Image.open(io.BytesIO(drawing.screenshot())).convert("L"))
    height, width = pixels.shape
    return [bool(pixels[int((row + 0.5) * height / count), width // 2] < 128) for row in range(count)]


def test_every_second_row_shows_as_stripes_with_axes_and_a_key(visit_runs):
    page = visit_runs(failed_run((256, 3072), np.s_[65::2, 128:]))
    whole, close_up = page.locator(".wrong-picture").all()
    assert texts(whole, "h4") == ["The whole output: 282,624 of 256 × 3,072 elements are wrong"]
    assert texts(whole, ".rows text") == ["row", "0", "128", "255"]
    assert texts(whole, ".columns text") == ["0", "1536", "3071", "column"]
    assert texts(whole, ".legend li") == ["all right", "up to 25% wrong", "up to 50%", "over 50%", "all wrong"]
    assert texts(close_up, ".rows text") == ["row", "64", "80", "95"]
    assert texts(close_up, ".columns text") == ["128", "160", "191", "column"]
    assert texts(close_up, ".legend li") == ["right", "wrong"]
    assert dark_rows(close_up.locator(".wrong-map"), 32) == [False, True] * 16


def test_a_map_that_tells_of_every_element_has_no_close_up(visit_runs):
    page = visit_runs(failed_run((4, 2880), np.s_[1::2]))
    [whole] = page.locator(".wrong-picture").all()
    assert dark_rows(whole.locator(".wrong-map"), 4) == [False, True] * 2


def test_a_close_up_ends_at_the_edge_of_the_output(visit_runs):
    close_up = visit_runs(failed_run((33, 70), np.s_[32, 69])).locator(".wrong-picture").last
    assert texts(close_up, ".rows text") == ["row", "32"]
    assert texts(close_up, ".columns text") == ["64", "69", "column"]


def test_a_run_that_was_stored_without_a_close_up_keeps_its_map(visit_runs):
    run = failed_run((256, 3072), np.s_[1::2])
    run.results[0].diagnosis.close_up = None
    [whole] = visit_runs(run).locator(".wrong-picture").all()
    assert whole.locator("path").get_attribute("opacity") == "0.45"
