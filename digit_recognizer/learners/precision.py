"""Which 16-bit numbers a device computes fast in, if any."""

import torch

from ..core import is_fast_gpu

# fp16 rounds gradients under 6e-8 to zero, so the loss is multiplied by this and they are divided.
LOSS_SCALE = 1024.0


def half_type(device: str | torch.device) -> torch.dtype | None:
    """Of a CUDA card: bf16 from the RTX 30 series on, fp16 on the T4's generation, else none."""
    if not is_fast_gpu(device):
        return None
    generation = torch.cuda.get_device_capability(device)[0]
    return torch.bfloat16 if generation >= 8 else torch.float16 if generation == 7 else None


def mixed(half: torch.dtype | None) -> torch.autocast:
    """Weights stay in fp32. Their 16-bit copies are not cached, which a captured step forbids."""
    return torch.autocast("cuda" if half else "cpu", half, bool(half), cache_enabled=False)
