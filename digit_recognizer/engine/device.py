"""Which device will train, why, and what to do about a GPU that torch cannot use."""

import contextlib
import os
import platform
import re
import subprocess
import warnings
from dataclasses import dataclass
from pathlib import Path

from ..core import Result
from ..core.errors import UserError, first_line
from .waking import await_waking

OLDEST_CAPABILITY = 75  # the GTX 16 series and the T4; CUDA 13 builds for nothing older
_INSTALL_FOR_CUDA = (
    "Install the build for NVIDIA cards: "
    "`pip install --upgrade torch torchvision --index-url https://download.pytorch.org/whl/cu132`."
)


@dataclass(frozen=True)
class Hardware:
    """What could be found out, kept apart from the conclusion so that each case can be tested."""

    torch_version: str
    cuda_build: str | None = None  # the CUDA or ROCm version that torch was built with
    card: str | None = None  # an NVIDIA card, whether or not torch sees it
    driver_cuda: str | None = None  # the newest CUDA that the driver runs, if torch sees no card
    cuda_available: bool = False
    capability: str = ""
    kernels: tuple[str, ...] = ()
    mps_available: bool = False
    cuda_complaint: str = ""  # torch's own warning, or the error from a trial convolution
    mps_complaint: str = ""


@dataclass(frozen=True)
class Diagnosis:
    case: str
    device: str
    reason: str
    fix: str = ""  # given exactly when a GPU is unusable and the user can mend that


@dataclass(frozen=True, repr=False)
class DeviceCheck(Result):
    hardware: Hardware
    diagnosis: Diagnosis
    chosen: str | None  # the device that a command has settled on already


def diagnose(found: Hardware) -> Diagnosis:
    card, build = found.card or "The GPU", found.cuda_build
    if found.cuda_available and not found.cuda_complaint:
        return Diagnosis("cuda", "cuda", f"{card} ran a convolution under CUDA {build}.")
    if found.card and found.capability and int(found.capability[3:]) < OLDEST_CAPABILITY:
        reason = f"{card} is too old for current builds of torch, so only the CPU can train."
        fix = "On Kaggle, choose the GPU T4 as the notebook's accelerator, in place of the P100."
        return Diagnosis("old-card", "cpu", reason, fix if re.search(r"\bP100\b", card) else "")
    if found.cuda_available and "kernel image" in found.cuda_complaint:
        reason = (
            f"{card} is {found.capability}, but torch {found.torch_version} has kernels only for "
            f"{', '.join(found.kernels)}."
        )
        fix = "Install torch for the newest CUDA on https://pytorch.org/get-started/locally/."
        return Diagnosis("no-kernels", "cpu", reason, fix)
    if found.card and not build:
        reason = f"{card} is present, but torch {found.torch_version} is a CPU-only build."
        return Diagnosis("cpu-only-build", "cpu", reason, _INSTALL_FOR_CUDA)
    if found.card and not found.cuda_available:
        update = f"Install an NVIDIA driver for CUDA {build} or later, and restart."
        if not found.driver_cuda:
            reason = f"{card} is present, but no NVIDIA driver answers."
            return Diagnosis("no-driver", "cpu", reason, update)
        # Within one major version, a driver also runs newer builds.
        if int(float(found.driver_cuda)) < int(str(build).split(".")[0]):
            reason = f"The driver runs CUDA up to {found.driver_cuda}, but torch needs {build}."
            return Diagnosis("old-driver", "cpu", reason, update)
    if found.card or found.cuda_available:
        reason = f"{card} is present, but CUDA fails: {found.cuda_complaint or 'no device found'}"
        fix = "Check with nvidia-smi that the card has free memory, and restart if it does."
        return Diagnosis("cuda-fails", "cpu", reason, fix)
    if found.mps_available and found.mps_complaint:
        reason = f"Apple's GPU (MPS) is present, but fails: {found.mps_complaint}"
        return Diagnosis("mps-fails", "cpu", reason, "Update macOS and torch.")
    if found.mps_available:
        return Diagnosis("mps", "mps", "Apple's GPU (MPS) ran a convolution.")
    return Diagnosis("no-gpu", "cpu", "No GPU was found; the CPU ran a convolution.")


def try_convolution(device: str) -> str:
    """What goes wrong in a convolution, forwards and backwards, or "" if nothing does."""
    import torch

    await_waking()
    try:
        kernel = torch.ones(1, 1, 3, 3, device=device, requires_grad=True)
        total = torch.conv2d(torch.ones(1, 1, 4, 4, device=device), kernel).sum()
        total.backward()
        right = total.item() == 36 and kernel.grad is not None and kernel.grad.sum().item() == 36
    except (RuntimeError, AssertionError) as error:  # torch asserts that it was built with CUDA
        return first_line(error)
    return "" if right else "a convolution gave the wrong result"


def _nvidia_smi(*arguments: str) -> str:
    try:
        done = subprocess.run(["nvidia-smi", *arguments], capture_output=True, timeout=20)
    except OSError, subprocess.TimeoutExpired:
        return ""
    return done.stdout.decode(errors="replace") if done.returncode == 0 else ""


def _of_first_card(field: str) -> str:
    return _nvidia_smi(f"--query-gpu={field}", "--format=csv,noheader").partition("\n")[0].strip()


def _card_on_the_bus() -> str | None:
    """Without a driver there is no nvidia-smi, but Linux still lists the card."""
    # A container sees its host's bus, and with it cards that it was never given.
    if any(Path(mark).exists() for mark in ("/.dockerenv", "/run/.containerenv")):
        return None
    for device in Path("/sys/bus/pci/devices").glob("*"):
        with contextlib.suppress(OSError):
            vendor, kind = ((device / name).read_text() for name in ("vendor", "class"))
            has_driver = (device / "driver").resolve().name == "nvidia"
            if vendor.startswith("0x10de") and kind.startswith("0x03") and not has_driver:
                return "An NVIDIA GPU"
    return None


def probe() -> Hardware:
    import torch

    await_waking()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        cuda, mps = torch.cuda.is_available(), torch.backends.mps.is_available()
        complaint = try_convolution("cuda") if cuda else " ".join(str(w.message) for w in caught)
    if problem := try_convolution("cpu"):
        raise UserError(f"torch fails on the CPU ({problem}). Install torch again.")
    card = torch.cuda.get_device_name() if cuda else _of_first_card("name") or _card_on_the_bus()
    capability = (
        torch.cuda.get_device_capability()
        if cuda
        else re.findall(r"\d+", _of_first_card("compute_cap"))
    )
    hidden_on_purpose = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    driver = re.search(r"CUDA (?:UMD )?Version\s*: *(\d+\.\d+)", "" if cuda else _nvidia_smi())
    return Hardware(
        torch_version=str(torch.__version__),
        cuda_build=torch.version.cuda or torch.version.hip,
        card=None if hidden_on_purpose else card,
        driver_cuda=driver[1] if driver else None,
        cuda_available=cuda,
        capability="sm_{}{}".format(*capability) if capability else "",
        kernels=tuple(torch.cuda.get_arch_list()),
        mps_available=mps,
        cuda_complaint=complaint,
        mps_complaint=try_convolution("mps") if mps else "",
    )


def check(chosen: str | None = None) -> DeviceCheck:
    return DeviceCheck(hardware := probe(), diagnose(hardware), chosen)


def choose_device(requested: str = "auto") -> str:
    """Refuses to fall back on the CPU in silence when there is a GPU that could be mended."""
    if requested == "cpu":
        return requested
    if not re.fullmatch(r"auto|mps|cuda(:\d+)?", requested):
        raise UserError(f"--device {requested}: give auto, cpu, cuda, cuda:N or mps.")
    if requested != "auto" and not try_convolution(requested):
        return requested
    diagnosis = diagnose(probe())
    if diagnosis.fix:
        raise UserError(f"{diagnosis.reason} {diagnosis.fix} To go on without it: --device cpu")
    if requested != "auto":
        raise UserError(f"--device {requested} does not work here. Use --device {diagnosis.device}")
    return diagnosis.device


def describe_device(device: str) -> str:
    if device.startswith("cuda"):
        import torch

        from .lanes import cards_of

        return f"{device} ({', '.join(map(torch.cuda.get_device_name, cards_of(device)))})"
    return f"{device} ({platform.machine()})"
