"""From a fresh clone, with only Python: makes .venv, installs into it, and runs the demo or tests.

python bootstrap.py demo
python bootstrap.py test
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

CUDA_BUILDS = "https://download.pytorch.org/whl/cu132"
OLDEST_CAPABILITY = 7.5  # the GTX 16 series; those builds have no kernels for older cards

REQUIREMENT = {"demo": ".", "test": ".[dev]"}
STEPS = {
    "demo": ["python -m digit_recognizer run --data demo --device cpu"],
    "test": [
        "ruff check .",
        "ruff format --check .",
        "lint-imports --no-cache",
        "mypy --platform linux",
        "mypy --platform win32",
        "python -m pytest -q -n auto --maxprocesses 4 --dist worksteal",
    ],
}


def run(program: str, *words: str) -> None:
    if status := subprocess.run([PYTHON.with_stem(program), *words], cwd=ROOT).returncode:
        sys.exit(status)


def has_card_for_cuda_builds() -> bool:
    if not (nvidia_smi := shutil.which("nvidia-smi")):
        return False
    query = [nvidia_smi, "--query-gpu=compute_cap", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True).stdout
    capabilities = re.findall(rb"(?m)^\d+\.\d+", answer)
    return any(float(capability) >= OLDEST_CAPABILITY for capability in capabilities)


def install(requirement: str) -> None:
    """Does nothing if the same dependencies are installed already, so it then needs no network."""
    done = ENVIRONMENT / f"installed{requirement}"
    declared = (ROOT / "pyproject.toml").read_bytes()
    if done.exists() and done.read_bytes() == declared:
        return
    if not any(ENVIRONMENT.glob("*/pip*")):
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    pip_install = "python", "-m", "pip", "install"
    if sys.platform == "win32" and has_card_for_cuda_builds():  # PyPI's torch has no CUDA there
        run(*pip_install, "--upgrade", "torch", "torchvision", "--index-url", CUDA_BUILDS)
    run(*pip_install, "--editable", requirement)
    done.write_bytes(declared)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("task", choices=STEPS)
    task = parser.parse_args().task
    if sys.version_info < (3, 14):  # noqa: UP036
        sys.exit(f"This is Python {sys.version.split()[0]}. Run it with Python 3.14 or later.")
    install(REQUIREMENT[task])
    for step in STEPS[task]:
        run(*step.split())
