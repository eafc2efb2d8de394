"""Replies recorded from real servers. They are kept beside the repository, not in it."""

import json
import os
from pathlib import Path

import pytest

SAMPLES = Path(__file__).resolve().parents[2] / "shared" / "samples"


def sample(name: str):
    """Return one parsed reply, such as `sample("horizon/root.json")`."""
    return json.loads((_samples() / name).read_text(encoding="utf-8-sig"))


def sample_names(folder: str) -> list[str]:
    """Return the JSON replies in a folder, each as a name that `sample` takes."""
    return sorted(f"{folder}/{path.name}" for path in (_samples() / folder).glob("*.json"))


def _samples() -> Path:
    if not SAMPLES.is_dir():
        reason = f"the recorded replies are not at {SAMPLES}"
        if os.environ.get("CI"):
            pytest.fail(reason)
        pytest.skip(reason, allow_module_level=True)
    return SAMPLES
