from dataclasses import replace
from pathlib import Path

import pytest
from support import TINY, digits, refusal, write_competition

from digit_recognizer.engine import device
from digit_recognizer.engine.device import Hardware, diagnose

CARD = Hardware("2.9.0+cu128", "12.8", "GeForce RTX 3050", driver_cuda="12.8")
WORKING = replace(CARD, cuda_available=True, capability="sm_86", kernels=("sm_70", "sm_80"))
CPU_BUILD = replace(CARD, torch_version="2.9.0+cpu", cuda_build=None)
NO_IMAGE = "CUDA error: no kernel image is available for execution on the device"


@pytest.mark.parametrize(
    ("hardware", "case", "chosen", "fix"),
    [
        (Hardware("2.9.0+cpu"), "no-gpu", "cpu", None),
        (Hardware("2.9.0+cu128", "12.8", cuda_complaint="no driver"), "no-gpu", "cpu", None),
        (WORKING, "cuda", "cuda", None),
        (CPU_BUILD, "cpu-only-build", "cpu", "pip uninstall torch"),
        (replace(CARD, driver_cuda=None), "no-driver", "cpu", "driver for CUDA 12.8"),
        (replace(CARD, driver_cuda="11.4"), "old-driver", "cpu", "CUDA 11.4 or earlier"),
        (replace(WORKING, cuda_complaint=NO_IMAGE), "no-kernels", "cpu", "another CUDA version"),
        (replace(WORKING, cuda_complaint="out of memory"), "cuda-fails", "cpu", "free memory"),
        (Hardware("2.9.0", mps_available=True), "mps", "mps", None),
        (Hardware("2.9.0", mps_available=True, mps_complaint="x"), "mps-fails", "cpu", "macOS"),
    ],
)
def test_each_case_is_told_apart(hardware, case, chosen, fix):
    found = diagnose(hardware)
    assert (found.case, found.device) == (case, chosen)
    assert fix in found.fix if fix else not found.fix


def test_the_trial_convolution_passes_on_the_cpu_and_fails_on_a_missing_card():
    assert device.try_convolution("cpu") == ""
    assert device.try_convolution("cuda:99") != ""


def test_the_card_and_driver_are_read_from_nvidia_smi(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    banner = "| NVIDIA-SMI 470.57.02    Driver Version: 470.57.02    CUDA Version: 11.4     |"
    monkeypatch.setattr(device, "_nvidia_smi", lambda *query: "Tesla T4\n" if query else banner)
    found = device.probe()
    assert (found.card, found.driver_cuda) == ("Tesla T4", "11.4")


def test_training_stops_on_an_unusable_gpu_unless_told_to_use_the_cpu(monkeypatch):
    write_competition("data")
    monkeypatch.setattr(device, "probe", lambda: CPU_BUILD)
    assert "10 to 20 times slower" in digits("config").stdout
    assert "--device cpu" in refusal("train-cv")
    assert not Path("artifacts").exists()
    digits("train-cv", *TINY, "--folds", 2, "--seeds", 1)
