"""Which 16-bit numbers a device computes fast in, if any."""

import torch

from ..core import is_fast_gpu
from ..core.recipe import Recipe

# fp16 rounds gradients under 6e-8 to zero, so the loss is multiplied by this and they are divided.
LOSS_SCALE = 1024.0


def has_fast_bfloat16(device: str | torch.device) -> bool:
    """It halves the time on CPUs that have it, and multiplies it on the others."""
    return str(device) == "cpu" and torch.cpu._is_avx512_bf16_supported()


def half_type(device: str | torch.device) -> torch.dtype | None:
    """Of a CUDA card: bf16 from the RTX 30 series on, fp16 on the T4's generation, else none."""
    if not is_fast_gpu(device):
        return None
    generation = torch.cuda.get_device_capability(device)[0]
    return torch.bfloat16 if generation >= 8 else torch.float16 if generation == 7 else None


def half_for_training(recipe: Recipe, device: str) -> torch.dtype | None:
    if recipe.precision == "full" or recipe.engine == "numpy":
        return None
    # A CPU has fast kernels for a recipe's layers, but may lack them for a user's.
    if has_fast_bfloat16(device) and not (recipe.model or recipe.backbone):
        return torch.bfloat16
    return half_type(device)


def mixed(half: torch.dtype | None, device: str | torch.device) -> torch.autocast:
    """Weights stay in fp32. Their 16-bit copies are not cached, which a captured step forbids."""
    kind = torch.device(device).type if half else "cpu"
    return torch.autocast(kind, half, bool(half), cache_enabled=False)
