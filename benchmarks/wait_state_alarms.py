"""List the code objects that break a rule for wait states on any path. It runs no kernel, and needs no GPU.

.venv/bin/python -m benchmarks.wait_state_alarms FOLDER ...

It reads each .co and .hsaco file under the folders, such as aiter's hsa/gfx950 or Triton's cache.
"""

import argparse
import sys
from collections import defaultdict
from pathlib import Path

from harness.gfx950 import CodeObject
from harness.gfx950.wait_states import WaitStates


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    folders = parser.parse_args().folders
    files = sorted(file for folder in folders for pattern in ("*.co", "*.hsaco") for file in folder.rglob(pattern))
    if not files:
        sys.exit("These folders hold no code object.")
    instructions = 0
    by_rule: dict[str, set[Path]] = defaultdict(set)
    for file in files:
        for kernel in CodeObject(file.read_bytes()).kernels.values():
            instructions += len(kernel.instructions)
            for hazard in WaitStates(kernel.instructions).hazards():
                by_rule[f"{hazard.cause}, then {hazard.use}"].add(file)
    alarms: set[Path] = set()
    for rule, breaking in sorted(by_rule.items()):
        folder_names = sorted({file.parent.name for file in breaking})
        print(f"{len(breaking):4} {rule}: in {', '.join(folder_names)}")
        alarms |= breaking
    print(f"{len(alarms)} of {len(files)} files break a rule; {instructions} instructions were read")
    return 1 if alarms else 0


if __name__ == "__main__":
    sys.exit(main())
