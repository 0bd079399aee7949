"""Write a report into its folder. It replaces the last report there, and nothing else."""

import re
from pathlib import Path

from harness.errors import HarnessError
from harness.report.charts.png import encode_png
from harness.report.html.page import Page
from harness.report.html.rendering import GENERATOR
from harness.store.files import write_whole

INDEX = "index.html"
_SIGNATURE = f'<meta name="generator" content="{GENERATOR}'.encode()
_CHART = re.compile(rb'<figure data-png="([a-z]+(?:-[0-9]+)?\.png)"')


def write_report(page: Page, folder: Path) -> Path:
    """Write the page and its PNG files, and return the page's path.

    The last report's other charts are deleted, so that none is taken for a chart of this run.
    """
    if folder.exists() and not folder.is_dir():
        raise HarnessError(f"{folder} is not a folder. Give --out a folder.")
    index = folder / INDEX
    old_page = index.read_bytes() if index.exists() else b""
    if old_page and _SIGNATURE not in old_page:
        raise HarnessError(f"{index} is not a report of this harness, so it is left alone. Give --out another folder.")

    pictures = {name: encode_png(drawn) for name, drawn in page.drawn_charts.items()}
    old_pictures = {name.decode() for name in _CHART.findall(old_page)}
    try:
        for name, content in pictures.items():
            write_whole(folder / name, content)
        write_whole(index, page.html.encode())
        for name in old_pictures - set(pictures):
            (folder / name).unlink(missing_ok=True)
    except OSError as error:
        raise HarnessError(f"{folder}: cannot write the report: {error.strerror}. Fix that, or use --out.") from None
    return index
