"""The scripts on a machine that has no AVR toolchain."""

import shutil
import subprocess

import pytest

from tests.serial.bench import DEPLOY


@pytest.fixture
def bare_path(tmp_path):
    for name in ("basename", "dirname", "env", "id", "readlink"):
        (tmp_path / name).symlink_to(shutil.which(name))
    return tmp_path


def run(script, path):
    environment = {"PATH": str(path), "HOME": str(path)}
    return subprocess.run(
        [DEPLOY / script], env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )


@pytest.mark.parametrize("script", ["emulate-board", "install-toolchain"])
def test_with_no_apt_the_packages_are_named(bare_path, script):
    done = run(script, bare_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert "gcc-avr arduino-builder" in done.stderr


def test_with_apt_they_are_installed(bare_path):
    for name, text in {"apt-get": 'echo "apt-get $*" >&2', "sudo": 'shift; "$@"'}.items():
        (bare_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (bare_path / name).chmod(0o755)
    done = run("install-toolchain", bare_path)
    assert done.returncode == 0
    assert done.stderr.splitlines()[-1].startswith("apt-get install")
    assert done.stderr.endswith("gcc-avr arduino-builder\n")
