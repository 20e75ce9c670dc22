"""The built-in studies, which are ordinary study files."""

from pathlib import Path

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}
