"""For which device models the fast flush was found to agree with the official one."""

from pathlib import Path

import msgspec

from harness.errors import HarnessError
from harness.paths import cache_root
from harness.store.files import write_whole

SHIPPED = Path(__file__).with_name("calibrations.json")


class Calibration(msgspec.Struct, kw_only=True):
    """What `harness calibrate` found."""

    holds: bool
    created: str
    comparisons: int
    worst_score: float  # the largest difference of a geometric mean, as a share
    worst_shape: float


def look_up(model: str) -> Calibration | None:
    """Return a model's calibration. The user's own takes precedence over the one that ships with the harness."""
    return _read(_own()).get(model) or _read(SHIPPED).get(model)


def holds(model: str) -> bool:
    calibration = look_up(model)
    return calibration is not None and calibration.holds


def remember(model: str, calibration: Calibration) -> None:
    calibrations = _read(_own())
    calibrations[model] = calibration
    write_whole(_own(), msgspec.json.format(msgspec.json.encode(calibrations)) + b"\n")


def _own() -> Path:
    return cache_root() / "calibrations.json"


def _read(path: Path) -> dict[str, Calibration]:
    try:
        return msgspec.json.decode(path.read_bytes(), type=dict[str, Calibration])
    except FileNotFoundError:
        return {}
    except (OSError, msgspec.DecodeError) as error:
        raise HarnessError(f"{path}: cannot be read: {error}. Delete it, and run `harness calibrate` again.") from None
