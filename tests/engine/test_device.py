from dataclasses import replace
from pathlib import Path

import pytest
from support import TINY, digits, refusal, write_competition

from digit_recognizer.engine import device
from digit_recognizer.engine.device import Hardware, diagnose

CARD = Hardware("2.9.0+cu128", "12.8", "GeForce RTX 3050", driver_cuda="12.8")
WORKING = replace(CARD, cuda_available=True, capability="sm_86", kernels=("sm_70", "sm_80"))
CPU_BUILD = replace(CARD, torch_version="2.9.0+cpu", cuda_build=None)
P100 = replace(WORKING, card="Tesla P100-PCIE-16GB", capability="sm_60")
NO_IMAGE = "CUDA error: no kernel image is available for execution on the device"


@pytest.mark.parametrize(
    ("hardware", "case", "chosen", "fix"),
    [
        (Hardware("2.9.0+cpu"), "no-gpu", "cpu", None),
        (Hardware("2.9.0+cu128", "12.8", cuda_complaint="no driver"), "no-gpu", "cpu", None),
        (WORKING, "cuda", "cuda", None),
        (CPU_BUILD, "cpu-only-build", "cpu", "--index-url"),
        (replace(CARD, driver_cuda=None), "no-driver", "cpu", "driver for CUDA 12.8"),
        (replace(CARD, driver_cuda="11.4"), "old-driver", "cpu", "driver for CUDA 12.8"),
        (replace(WORKING, cuda_complaint=NO_IMAGE), "no-kernels", "cpu", "newest CUDA"),
        (replace(P100, cuda_complaint=NO_IMAGE), "old-card", "cpu", "T4"),
        (replace(P100, cuda_complaint="unable to find an engine"), "old-card", "cpu", "T4"),
        (P100, "cuda", "cuda", None),  # with a torch that was built for it
        (replace(CPU_BUILD, card="Quadro P1000", capability="sm_61"), "old-card", "cpu", None),
        (replace(CPU_BUILD, capability="sm_120"), "cpu-only-build", "cpu", "--index-url"),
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


@pytest.mark.parametrize(
    ("banner", "cuda"),
    [
        ("| NVIDIA-SMI 470.57.02    Driver Version: 470.57.02    CUDA Version: 11.4  |", "11.4"),
        ("| NVIDIA-SMI 610.43.02    KMD Version: 610.43.02   CUDA UMD Version: 13.3  |", "13.3"),
    ],
)
def test_the_card_and_driver_are_read_from_nvidia_smi(monkeypatch, banner, cuda):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    answers = {"--query-gpu=name": "Tesla T4\r\n", "--query-gpu=compute_cap": "7.5\r\n"}
    monkeypatch.setattr(device, "_nvidia_smi", lambda query="", *_: answers.get(query, banner))
    found = device.probe()
    assert (found.card, found.capability, found.driver_cuda) == ("Tesla T4", "sm_75", cuda)


def test_training_stops_on_an_unusable_gpu_unless_told_to_use_the_cpu(monkeypatch):
    write_competition("data")
    monkeypatch.setattr(device, "probe", lambda: CPU_BUILD)
    assert "CPU-only build" in digits("config").stdout
    assert "--device cpu" in refusal("train-cv")
    assert not Path("artifacts").exists()
    digits("train-cv", *TINY, "--folds", 2, "--seeds", 1)
