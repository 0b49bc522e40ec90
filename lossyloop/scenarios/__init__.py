"""The built-in scenarios, a TOML file each. A file's first line says what it is."""

from pathlib import Path

NAMES = tuple(sorted(file.stem for file in Path(__file__).parent.glob("*.toml")))


def path(name: str) -> Path:
    return Path(__file__).with_name(f"{name}.toml")
