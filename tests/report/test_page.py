"""What the page says, read in real Chromium. `visit` also fails a test on any request or console message."""

import json
from statistics import geometric_mean

import pytest

from tests.cli import by_variant
from tests.report.situations import HOSTILE, TIMES


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_text_contents()]


def figures(page, selector):
    return [float(text.rstrip("×")) for text in texts(page, selector)]


def order(page, section):
    """Return the variants of a section's table, from top to bottom."""
    return page.locator(f"#{section} tr[data-variant]").evaluate_all("rows => rows.map(row => row.dataset.variant)")


def stored_means(report):
    """Return each variant's mean times in microseconds, read straight from the newest run's file."""
    rows = by_variant(json.loads(report.runs[-1].read_text()))
    return {name: [row["stats"]["mean"] / 1e3 for row in results] for name, results in rows.items()}


def stored_commit(path):
    return json.loads(path.read_text())["git"]["commit"][:10]


def rounded(values):
    return [float(f"{value:.3g}") for value in values]


def test_figures_equal_the_json(report, visit):
    page = visit(report("gpu"))
    means = stored_means(report("gpu"))
    scores = {name: geometric_mean(times) for name, times in means.items()}
    assert order(page, "ranking") == sorted(scores, key=scores.get)
    assert figures(page, "#ranking .score") == rounded(sorted(scores.values()))
    for name, times in means.items():
        assert figures(page, f'#shapes [data-variant="{name}"] .time') == rounded([scores[name], *times])
    best = [min(column) for column in zip(*means.values(), strict=True)]
    assert figures(page, "#shapes .best .time") == rounded([geometric_mean(best), *best])

    floors = [each["read"]["mean"] / 1e3 for each in json.loads(report("gpu").runs[0].read_text())["yardsticks"]]
    expected = [f"{time / floor:.2f}×{floor:.2f} µs" for time, floor in zip(best, floors, strict=True)]
    assert texts(page, ".headroom td:nth-child(4)") == expected


def test_questions_come_in_order_with_ties_fidelity_and_next_steps(report, visit):
    page = visit(report("gpu"))
    assert texts(page, "h2") == ["Who wins?", "Where?", "How much is left?", "Can I trust it?", "Environment"]
    assert texts(page, "#ranking .rank") == ["1", "=2", "=2", "4", "5"]
    assert texts(page, "#ranking .tie") == ["tie with asm"]
    assert texts(page, "#ranking td.words")[:2] == ["native", "ported, stand-in time"]
    assert all("H100" in caption and "leaderboard mode" in caption for caption in texts(page, "figcaption"))
    assert texts(page, ".advice .command") == ["harness profile asm --shape 256x3072x1536"]
    assert page.locator("#trust .strip").count() == 6 * len(TIMES)
    assert texts(page, "#environment .command") == ["harness bench"]


def test_table_sorts_by_mouse_and_keyboard(report, visit):
    page = visit(report("gpu"))
    means = stored_means(report("gpu"))
    expected = sorted(means, key=lambda name: means[name][5])
    assert order(page, "shapes") != expected
    page.get_by_role("button", name="256x3072x1536").click()
    assert order(page, "shapes") == expected
    page.keyboard.press("Enter")
    assert order(page, "shapes") == expected[::-1]
    assert texts(page, '#shapes [aria-sort="descending"]') == ["256x3072x1536"]
    for _ in range(7):
        page.keyboard.press("Shift+Tab")
    page.keyboard.press("Space")
    assert order(page, "shapes") == sorted(means)


def test_baseline_switches_and_comes_back(report, visit):
    page = visit(report("gpu"))
    means = stored_means(report("gpu"))
    ratios = '#shapes [data-variant="hopper"] .ratio'
    against_best = figures(page, ratios)
    page.get_by_label("Ratios against").select_option(label="baseline")
    expected = [ours / theirs for ours, theirs in zip(means["hopper"], means["baseline"], strict=True)]
    assert figures(page, ratios) == [round(ratio, 2) for ratio in (geometric_mean(expected), *expected)]
    page.get_by_label("Ratios against").select_option(label="launch floor")
    assert figures(page, ratios)[1:] == [round(time / 3.1, 2) for time in means["hopper"]]
    page.get_by_label("Ratios against").press("Home")
    assert figures(page, ratios) == against_best


def test_page_is_whole_without_javascript(report, visit):
    page = visit(report("gpu"), java_script_enabled=False)
    assert texts(page, "#shapes td") == texts(visit(report("gpu")), "#shapes td")
    assert not page.locator("select").is_visible()
    assert page.locator("button").count() == 0
    last = page.locator("#trust details").last
    assert not last.locator(".strip").first.is_visible()
    last.locator("summary").press("Enter")
    assert last.locator(".strip").first.is_visible()


@pytest.mark.slow
def test_failures_have_reasons_and_no_rank(report, visit):
    page = visit(report("failures"))
    assert texts(page, "#ranking .rank") == ["1", "–", "–", "–", "–", "–"]
    assert texts(page, ".failure pre") == [f"planted {word}" for word in ("error", "timeout", "fail")]
    assert texts(page, ".absent pre") == ["planted unsupported"]
    assert "on 16x2112x7168" in texts(page, ".failure summary")[-1]
    assert texts(page, ".advice a")[0] == "Fix wrong, crash and hang."
    assert order(page, "shapes") == ["good", "wrong"]
    assert texts(page, "#emulated tbody th") == ["hip"]
    assert texts(page, "#trust .warning") == [
        "On the whole run: another process used the GPU",
        "On 16x2112x7168: the clock dropped while sampling",
    ]
    assert "numerical error 0.125" in texts(page, "#trust summary")[0]
    for _ in range(2):
        page.get_by_role("button", name="16x2112x7168").click()
        assert order(page, "shapes") == ["good", "wrong"]
    page.get_by_label("Ratios against").select_option(label="wrong")
    assert texts(page, '#shapes [data-variant="good"] .ratio')[2:5] == ["–", "1.20×", "1.00×"]


def test_cpu_run_leads_with_verdicts_and_ranks_nothing(report, visit):
    page = visit(report("cpu"))
    assert texts(page, "h2") == ["Is it right?", "gfx950 resources", "Emulated times", "Environment"]
    assert order(page, "verdicts") == texts(page, "#emulated tbody th") == ["alpha", "wrong", "zeta"]
    assert texts(page, "#verdicts td.words") == ["pass", "fail", "pass"]
    assert texts(page, "#resources .answer") == ["Registers spill in zeta."]
    assert texts(page, "#resources .slower") == ["12"]


@pytest.mark.slow
def test_two_runs_give_ratios_with_intervals_and_the_diff(report, visit):
    page = visit(report("pair", named=True))
    assert texts(page, "#changes .answer") == [
        "No longer passing: broke. Slower: slowed (+10.0%). Faster: sped (−20.0%)."
    ]
    assert figures(page, "#changes td:nth-child(2) .ratio") == [1.1, 1.0, 0.8]
    low, high = map(float, texts(page, "#changes td:nth-child(2) small")[0].split("–"))
    assert 1 < low < 1.1 < high
    assert "Only in BASE: gone." in texts(page, "#changes .notes li")
    assert texts(page, ".diff .removed, .diff .added")[:2] == ["-VERSION = 0", "+VERSION = 1"]


def test_users_text_stays_text(report, visit):
    page = visit(report("hostile"))
    assert page.locator("script").count() == 1
    assert page.locator("img").count() == 0
    for selector in ("#ranking .variant", "#shapes option", "#shapes text", ".legend li", "#changes summary bdi"):
        assert set(HOSTILE) <= set(texts(page, selector)), selector
    for selector in ("h1", ".failure pre", ".warning", "#resources code", "#environment .facts"):
        assert " ".join(HOSTILE) + " </pre></style>" in texts(page, selector)[0], selector
    assert " ".join(HOSTILE) + " </pre></style>" in " ".join(texts(page, "#kernels .when-wide text"))
    assert repr(HOSTILE[0]) in texts(page, ".diff")[0]
    assert texts(page, "#environment .command")[0].startswith("harness bench '<script>alert(1)</script>' '$x$")
    page.get_by_label("Ratios against").select_option(label=HOSTILE[3])
    assert texts(page, ".against") == [HOSTILE[3]]


@pytest.mark.slow
def test_devices_stand_side_by_side_and_only_an_mi355x_gets_a_published_ratio(report, visit):
    page = visit(report("devices", named=True))
    h100, mi355x = page.locator("#ranking .card").all()
    assert h100.bounding_box()["y"] == mi355x.bounding_box()["y"]
    assert texts(mi355x, ".rank") == ["1", "2", "3"]
    assert "device model differs" in texts(page, "#changes li")[0]
    h100, mi355x = page.locator("#headroom .card").all()
    assert texts(h100, "td.foreign") == ["8.20", "20.9", "9.46", "9.17", "12.7", "12.2"]
    assert "published" not in texts(h100, ".answer")[0] + "".join(texts(page.locator("#shapes .card").first, "option"))
    assert texts(mi355x, ".headroom td:nth-child(3)")[0] == f"{9.5 * 0.625 / 8.198:.2f}×8.20 µs"


@pytest.mark.slow
def test_history_names_change_points_and_their_commits(report, visit):
    page = visit(report("history"))
    before = stored_commit(report("history").runs[99])
    after = stored_commit(report("history").runs[100])
    assert texts(page, ".trend h3")[0] == "Score over 200 runs"
    assert sorted(texts(page, ".events tbody th")) == ["drifting", "improved", "improved", "stepped"]
    assert f"{before}..{after}" in texts(page, ".events tr:has-text('stepped')")[0]
    assert texts(page, ".advice .command")[0] == f"harness bisect {before} {after} --variant stepped"
