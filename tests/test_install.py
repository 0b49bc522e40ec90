"""The product as users get it: from a wheel, and from a git URL, outside the checkout."""

import os
import shutil
import site
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.commands import strict_json

ROOT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]

pytestmark = pytest.mark.xdist_group("install")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the files as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("source")
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if name and os.path.lexists(ROOT / name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    author = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    for command in (["init"], ["add", "."], ["commit", "-m", "test"]):
        subprocess.run(["git", *author, *command], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    """Built from a git URL, which is what `pip install git+…` does before it installs."""
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([*PIP, "wheel", "--no-deps", "-w", folder, f"git+{source.as_uri()}"], check=True)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_file_of_the_package(source, wheel):
    wanted = {
        Path(folder, name).relative_to(source).as_posix()
        for folder, _, names in os.walk(source / "lossyloop", followlinks=True)
        for name in names
    }
    missing = wanted - set(zipfile.ZipFile(wheel).namelist())
    assert {name for name in missing if not name.startswith("lossyloop/deploy/")} == set()
    assert not any("/firmware/" in name or "/emulator/" in name for name in missing)


def test_it_runs_from_the_wheel_beside_a_users_own_plant_module(wheel, tmp_path):
    environment = tmp_path / "environment"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    (packages,) = environment.glob("lib/*/site-packages")
    # A plain path lends the dependencies, but not the checkout's editable install.
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    python = environment / "bin" / "python"
    subprocess.run(
        [python, *PIP[1:], "install", "--no-deps", "--ignore-installed", wheel], check=True
    )
    (tmp_path / "plant.py").write_text("raise SystemExit('the package imported my plant.py')")
    result = subprocess.run(
        [environment / "bin" / "lossyloop", "run", "--json"],
        cwd=tmp_path, env={"PYTHONPATH": str(tmp_path), "HOME": str(tmp_path)},
        capture_output=True, text=True,
    )  # fmt: skip
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("Compiling") == 1
    assert strict_json(result.stdout)["mean_square_stable"]
    assert list(tmp_path.glob("runs/*/report.html"))
    assert list(packages.glob("lossyloop/controller/__pycache__/*.nbi"))
