"""The bundled studies: each is a folder with a `study.toml`, loaded as a user's would be."""

from pathlib import Path

FOLDER = Path(__file__).parent


def bundled() -> dict[str, Path]:
    """Each bundled study's file, by name."""
    return {path.parent.name: path for path in sorted(FOLDER.glob("*/study.toml"))}
