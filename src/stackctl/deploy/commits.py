"""Taking a commit out of the git repository that a deployment is in."""

import re
import shutil
import subprocess
from pathlib import Path

from stackctl.errors import Problem


def find(root: Path, revision: str | None) -> tuple[str, str]:
    """The commit's id and subject. Without `revision` it is the one that is checked out, which must be all there is."""
    if not shutil.which("git"):
        raise Problem("A deploy takes a commit from git, which is not installed.")
    named = ["rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision or 'HEAD'}^{{commit}}"]
    commit = _git(root, *named, check=False).decode().strip()
    if not commit and revision:
        raise Problem(f"Git knows no commit {revision!r} here.")
    if not commit:
        raise Problem('A deploy takes a commit. Make one: git init && git add -A && git commit -m "Start"')
    if not revision and (loose := _git(root, "status", "--short", "--untracked-files=normal", ".")):
        raise Problem(
            f"These changes are not committed, so they would not be deployed:\n{loose.decode(errors='replace')}"
            "Commit them, or leave them out with: --commit HEAD"
        )
    return commit, _git(root, "log", "-1", "--no-show-signature", "--format=%s", commit).decode(errors="replace")[:-1]


def archive(root: Path, commit: str, target: str) -> bytes:
    """A tar of the deployment's folder, which may be one of many in its repository."""
    listing = _git(root, "ls-tree", "-rz", commit).decode(errors="replace")
    modes = {path: mode for mode, path in re.findall(r"(\d+) [^\t]*\t([^\0]*)\0", listing)}
    if f"targets/{target}.env" not in modes:
        raise Problem(f"The commit {commit[:7]} has no targets/{target}.env. Commit that file.")
    if ".env" in modes:
        raise Problem("The commit holds .env, which is for secrets. Take it out of git: git rm --cached .env")
    if submodules := [path for path, mode in modes.items() if mode == "160000"]:
        raise Problem(f"{submodules[0]} is a submodule, whose files are not in the commit. Commit them themselves.")
    return _git(root, "-c", "tar.umask=022", "-c", "core.autocrlf=false", "archive", "--format=tar", commit)


def _git(root: Path, *arguments: str, check: bool = True) -> bytes:
    done = subprocess.run(["git", *arguments], cwd=root, capture_output=True)
    if check and done.returncode:
        raise Problem(f"Git failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout
