"""How near an audit's estimates, which are scaled up from a few tiles, come to the times in aiter's tuning tables."""

import argparse
import csv
from pathlib import Path

import numpy as np

from harness.store.files import read_run


def main(run: Path, checkout: Path) -> None:
    audit = read_run(run).audit
    assert audit, f"{run} is no audit"
    rows = [each for each in audit.configurations if each.name.startswith("a4w4/") and each.estimate]
    tables = {file: list(csv.DictReader((checkout / file).read_text().splitlines())) for file in {r.file for r in rows}}
    for family in sorted({row.family for row in rows}):
        ratios = np.array(
            [
                row.estimate.ns / 1000 / float(tables[row.file][row.line - 2]["us"])
                for row in rows
                if row.family == family and row.estimate
            ]
        )
        low, median, high = np.quantile(ratios, [0.05, 0.5, 0.95])
        print(
            f"{family}: {len(ratios)} rows, estimate over table {median:.2f}, nine in ten from {low:.2f} to {high:.2f}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audit", type=Path, help="a stored audit, from `harness audit --out`")
    parser.add_argument("aiter", type=Path, help="the checkout of aiter that was audited")
    arguments = parser.parse_args()
    main(arguments.audit, arguments.aiter)
