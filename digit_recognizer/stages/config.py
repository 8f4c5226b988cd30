from dataclasses import asdict

import click

from .command import Stage


def check_device(chosen: str | None = None) -> dict:
    from ..training.device import diagnose, probe

    hardware = probe()
    found = diagnose(hardware)
    build = f"built for CUDA {hardware.cuda_build}" if hardware.cuda_build else "without CUDA"
    print(f"torch {hardware.torch_version}, {build}. {found.reason}")
    if found.fix:
        print(f"Fix: {found.fix}")
    if found.fix and not chosen:
        print("Until then, training stops unless given --device cpu.")
    else:
        print(f"Training will use: {chosen or found.device}")
    return asdict(found) | {"hardware": asdict(hardware)}


@click.command("config", cls=Stage)
def command() -> dict:
    """Say which device will train, and why."""
    return check_device()
