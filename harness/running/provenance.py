"""What ties a result to the code that made it."""

import hashlib
import secrets
import socket
from datetime import datetime, timezone
from functools import cache
from pathlib import Path

from harness import __version__, git
from harness.model.order import Order
from harness.model.records import Environment, Protocol, Run
from harness.paths import PACKAGE


@cache
def portable_sha256() -> str:
    """Return a hash of our stand-ins. A change in them can move a ported time although the source is the same."""
    folder = PACKAGE / "portable"
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        if path.is_file() and "__pycache__" not in path.parts:
            digest.update(f"{path.relative_to(folder).as_posix()}\0".encode() + path.read_bytes())
    return digest.hexdigest()


def device_id(identity: str) -> str:
    """Return an id that tells devices apart across machines, without giving the host's name away."""
    host = hashlib.sha256(socket.gethostname().encode()).hexdigest()[:6]
    return f"{host}/{identity}"


def new_run(problem: str, protocol: Protocol, environment: Environment, root: Path) -> Run:
    """Return an empty, incomplete run. Its id sorts by time, and no two harnesses make the same."""
    now = datetime.now(timezone.utc)
    return Run(
        id=f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}",
        created=f"{now:%Y-%m-%dT%H:%M:%SZ}",
        order=Order(started=now.timestamp()),
        harness=__version__,
        problem=problem,
        complete=False,
        protocol=protocol,
        environment=environment,
        git=git.describe(root),
        results=[],
    )
