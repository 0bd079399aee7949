"""Find the commits that a gate or a bisection is about."""

from pathlib import Path

from harness import git
from harness.errors import HarnessError
from harness.model.records import Git

_FETCH_ALL = "git fetch --unshallow origin '+refs/heads/*:refs/remotes/origin/*'"
_IN_ACTIONS = "(in GitHub Actions, give actions/checkout `fetch-depth: 0`)"


def repository_of(folder: Path) -> Path:
    """Return the root of the repository that a folder lies in, or raise HarnessError."""
    root = git.ask(folder, "rev-parse", "--show-toplevel")
    if not root:
        raise HarnessError(f"{folder} is not in a git repository that git can read. Give two files or two stored runs.")
    return Path(root).resolve()


def commit_of(revision: str, folder: Path) -> str:
    """Return the full hash of the commit that a revision names, or raise HarnessError."""
    commit = git.resolve(revision, folder)
    if not commit:
        raise HarnessError(f"'{revision}' is not a git revision. {fetch_advice(folder)}".strip())
    return commit


def fetch_advice(folder: Path) -> str:
    """Return a sentence on how to complete a shallow clone, or an empty string if the clone is whole."""
    if not _is_shallow(folder):
        return ""
    return f"This clone is shallow: run `{_FETCH_ALL}` {_IN_ACTIONS}."


def merge_base(folder: Path) -> str:
    """Return the commit at which the current branch left the main branch.

    On the main branch itself, return the commit at which it left the remote's main branch, if there is one.
    """
    main_branches = _main_branches(folder)
    current = git.ask(folder, "symbolic-ref", "--quiet", "--short", "HEAD")
    others = [name for name in main_branches if name != current] or main_branches
    if others:
        commit = git.ask(folder, "merge-base", "HEAD", *others)
        if commit:
            return commit
        cause = f"HEAD has no merge-base with {others[0]}"
    else:
        cause = "There is no branch main or master"
    remedy = fetch_advice(folder) or "Name BASE, or run `git fetch origin main:refs/remotes/origin/main`."
    raise HarnessError(f"{cause}. {remedy}")


def describe_commit(commit: str, folder: Path) -> Git:
    """Return a commit with its date and subject. Both are empty if git does not know the commit."""
    # The full stop keeps the line of an empty subject from being stripped.
    output = git.ask(folder, "log", "-1", "--no-show-signature", "--format=%cI%n%s.", commit, "--")
    if not output:
        return Git(commit=commit, subject="", committed="")
    committed, subject = output.split("\n", 1)
    return Git(commit=commit, subject=subject.removesuffix("."), committed=committed)


def suspects(bad: str, good: list[str], folder: Path) -> list[str]:
    """Return `bad` and those of its ancestors that no good commit descends from, with the best one to try first."""
    excluded = [f"^{commit}" for commit in good]
    listed = git.ask(folder, "rev-list", "--bisect-all", bad, *excluded, "--") or ""
    return [line.split()[0] for line in listed.splitlines()]


def _is_shallow(folder: Path) -> bool:
    return git.ask(folder, "rev-parse", "--is-shallow-repository") == "true"


def _main_branches(folder: Path) -> list[str]:
    """Return the remote and the local main branch, as far as they exist, under the first usual name that does."""
    candidates = [["origin/main", "main"], ["origin/master", "master"]]
    if not _is_shallow(folder):  # A shallow clone's origin/HEAD may be the very branch that is to be judged.
        candidates.append(["origin/HEAD"])
    for names in candidates:
        existing = [name for name in names if git.resolve(name, folder)]
        if existing:
            return existing
    return []
