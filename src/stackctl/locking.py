"""Pins the image's Python packages, with hashes, in requirements/airflow.txt, and those of dbt in dbt.txt."""

import re
import subprocess
import sys
from pathlib import Path

from stackctl import product
from stackctl.errors import Problem
from stackctl.product import Files

OURS = product.PROJECT / "requirements"
OUR_DBT = product.PACKAGES / "stackctl/scaffold/templates/dbt"
DBT_WANTED, DBT_LOCK = "requirements/dbt.in", "requirements/dbt.txt"
PIN = re.compile(r"(?m)^([\w.-]+)==.*\n(?:[ \t].*\n)*")


def lock(root: Path, options: list[str]) -> None:
    """Versions that are pinned already stay where they can."""
    astro = ["../requirements.txt"] if (root / "requirements.txt").exists() else []  # As in an Astro project.
    _lock_airflow(root, [*astro, *options])
    _lock_dbt(root, options)


def _lock_airflow(root: Path, options: list[str]) -> None:
    folder = root / "requirements"
    if product.is_checkout(root):
        for name in ("airflow", "dev"):
            _compile(root, f"{name}.in", "-o", f"{name}.txt", *options)
    elif (
        requirements((folder / "airflow.in").read_text("utf-8-sig"))
        or options
        or not _is_ours(folder / "airflow.txt", OURS)
    ):
        # Annotations would name a path of this machine.
        _compile(root, str(OURS / "airflow.in"), "airflow.in", "-o", "airflow.txt", "--no-annotate", *options)


def _lock_dbt(root: Path, options: list[str]) -> None:
    if product.is_checkout(root):
        _compile(root, str(OUR_DBT / "dbt.in"), "-o", str(OUR_DBT / "dbt.txt"), "--no-annotate", *options)
    as_shipped = all(_is_ours(root / path, OUR_DBT) for path in (DBT_WANTED, DBT_LOCK))
    if (root / DBT_WANTED).exists() and (options or not as_shipped):
        _compile(root, "dbt.in", "-o", "dbt.txt", "--no-annotate", *options)


def missing_dbt_files(root: Path) -> Files:
    """The image gets dbt where there is a lock file for it. This release was tested with these versions."""
    missing = (path for path in (DBT_WANTED, DBT_LOCK) if not (root / path).exists())
    return {path: (OUR_DBT / Path(path).name).read_bytes() for path in missing}


def _is_ours(file: Path, ours: Path) -> bool:
    return file.exists() and file.read_bytes() == (ours / file.name).read_bytes()


def requirements(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip() and not line.lstrip().startswith("#")]


def preferred_pins(ours: str, present: str, wanted: str) -> str:
    """For an upgrade: the versions that this release was tested with, and the owner's packages as they are."""
    if not requirements(wanted):
        return ours
    named = {_normal(re.split(r"[^\w.-]", line)[0]) for line in requirements(wanted)}
    kept = named | (
        {_normal(pin[1]) for pin in PIN.finditer(present)} - {_normal(pin[1]) for pin in PIN.finditer(ours)}
    )
    pins = [pin for pin in PIN.finditer(present) if _normal(pin[1]) in kept]
    taken = {_normal(pin[1]) for pin in pins}
    return "".join(pin[0] for pin in (*pins, *(pin for pin in PIN.finditer(ours) if _normal(pin[1]) not in taken)))


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _compile(root: Path, *arguments: str) -> None:
    tools = uv_folder(root)
    command = [str(tools / "uv"), "pip", "compile", "--quiet", "--universal", "--python-version=3.11"]
    options = [f"--python={tools / 'python'}", "--generate-hashes", "--no-header"]
    if subprocess.run([*command, *options, *arguments], cwd=root / "requirements").returncode:
        raise Problem("The packages in requirements/ could not be locked, for the reason above.")


def uv_folder(root: Path) -> Path:
    """A folder with uv in it: that of the tests' environment, or else of one that holds nothing but uv."""
    for folder in (root / ".venv", root / ".cache/uv"):
        if (folder / "bin/uv").exists():
            return folder / "bin"
    made = subprocess.run([sys.executable, "-m", "venv", folder]).returncode == 0
    if made:
        pins = PIN.finditer((OURS / "airflow.txt").read_text("utf-8"))
        (folder / "uv.txt").write_text(next(pin[0] for pin in pins if pin[1] == "uv"))
    install = [str(folder / "bin/pip"), "install", "--quiet", "--disable-pip-version-check", "--require-hashes"]
    if not made or subprocess.run([*install, "-r", folder / "uv.txt"]).returncode:
        raise Problem("Locking needs uv, which could not be installed, for the reason above.")
    return folder / "bin"
