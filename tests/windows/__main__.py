"""`make test-windows`: runs tests with Windows CPython, under Wine. Arguments go to pytest.

The package is installed from a copy of the files as a careless clone on Windows has them: with CRLF
line ends, and with plain files in place of symlinks.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from lossyloop import simulate
from tests.serial.bridge import behind_a_socket
from tests.serial.emulated import EmulatedBoard

ROOT = Path(__file__).parents[2]
HOME = Path(os.environ.get("LOSSYLOOP_WINDOWS", ROOT / "build" / "windows")).resolve()
PYTHON, CLONE = HOME / "python", HOME / "clone"
TESTS = [
    "tests/loop",
    "tests/core/test_transport.py",
    "tests/deploy/test_example_plant.py",
    "tests/windows/under_wine.py",
]
WINE = {
    "WINEPREFIX": str(HOME / "wine"),
    "WINEDEBUG": "-all",
    "WINEDLLOVERRIDES": "mscoree,mshtml,winedbg.exe=;ucrtbase=n,b",  # Microsoft's own C library
}


def wine(*arguments, **variables):
    """Wine 8 needs a pipe for each standard stream."""
    inherited = {name: value for name, value in os.environ.items() if "PYTHON" not in name}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    environment = inherited | WINE | variables
    with subprocess.Popen(["wine", *arguments], cwd=CLONE, env=environment, **pipes) as process:
        process.stdin.close()
        while output := process.stdout.read1():
            os.write(1, output)
    return process.returncode


def clone():
    shutil.rmtree(CLONE, ignore_errors=True)
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        source, copy = ROOT / name, CLONE / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        if source.is_symlink():
            copy.write_text(str(source.readlink()))
        elif source.is_file():
            data, is_text = source.read_bytes(), source.suffix in (".py", ".toml", ".html", ".css")
            copy.write_bytes(data.replace(b"\n", b"\r\n") if is_text else data)


def install():
    if not (PYTHON / "python.exe").exists():
        if not shutil.which("micromamba"):
            sys.exit("error: Windows CPython comes from conda-forge, so install micromamba first")
        create = "micromamba", "create", "--yes", "--quiet", "--platform", "win-64"
        subprocess.run([*create, "-c", "conda-forge", "-p", PYTHON, "python=3.11"], check=True)
        shutil.rmtree(PYTHON / "lib")  # which would hide Lib. Python 3.12 crashes Wine 8.
        wine("winecfg", "-v", "win10")
    # Unlike pip, uv follows another system's markers. Wine 8 cannot load a newer typer's pydantic.
    uv = sys.executable, "-m", "uv", "pip", "install", "--quiet", "--reinstall-package", "lossyloop"
    target = "--python-platform", "windows", "--python-version", "3.11", "--target"
    wanted = CLONE, "typer==0.16.0", "hypothesis", "msgpack", "psutil", "pytest", "pytest-xdist"
    packages = PYTHON / "Lib" / "site-packages"
    subprocess.run([*uv, "--link-mode", "copy", *target, packages, *wanted], check=True)
    # Wine 8 lacks this function, which pyserial needs only to word an error.
    lacking = "cfgmgr32.CM_MapCrToWin32Err"
    listing = packages / "serial" / "tools" / "list_ports_windows.py"
    listing.write_text(listing.read_text().replace(lacking, "lambda code, default: default"))


def main():
    clone()
    install()
    for scenario in ("demo", "motor"):
        simulate(scenario, steps=500, out=CLONE / "linux" / scenario)
    python = PYTHON / "python.exe"
    # The clone has to work as it stands. After that, only the installed copy is used, and it is
    # compiled before any test's patience is counted.
    assert wine(python, "-c", "import lossyloop.loop.running") == 0
    shutil.rmtree(CLONE / "lossyloop")
    assert wine(python, "-m", "lossyloop", "run", "motor", "--steps", "500", "--no-report") == 0
    with EmulatedBoard() as board, behind_a_socket(board) as url:
        pytest = python, "-m", "pytest", "-q", *(sys.argv[1:] or TESTS)
        sys.exit(wine(*pytest, LOSSYLOOP_BOARD=url))


if __name__ == "__main__":
    main()
