"""Where a backbone's weights are: in a folder, or in Hugging Face's cache after one download."""

import re
import zlib
from functools import cache
from pathlib import Path
from typing import Any

from ..core.errors import UserError
from ..core.progress import note

WEIGHTS = "model.safetensors"


def backbones_in(setting: str) -> list[str]:
    """A folder's own name may hold a +."""
    return [setting] if Path(re.sub(r"#\w+$", "", setting)).is_dir() else setting.split("+")


def _pinned(name: str) -> str:
    place, _, earlier = name.strip().partition("#")
    folder = Path(place).expanduser()
    if not (folder.is_dir() or earlier):
        return name.strip().removeprefix("timm/")
    try:
        content = b"".join((folder / file).read_bytes() for file in ("config.json", WEIGHTS))
    except OSError as error:
        raise UserError(
            f"{error.filename}: cannot be read ({error.strerror}). A backbone's folder holds the "
            f"files config.json and {WEIGHTS} of a timm model."
        ) from error
    if earlier not in ("", checksum := f"{zlib.crc32(content):08x}"):
        raise UserError(
            f"{folder}: these are not the weights that the run was trained on. Put those back, "
            f"or leave out #{earlier} to train a new run."
        )
    return f"{folder.resolve()}#{checksum}"


def pinned(setting: str) -> str:
    """Each folder with its files' checksum, so that other weights there make another run."""
    return "+".join(map(_pinned, backbones_in(setting)))


@cache
def _downloaded(name: str) -> str:
    import huggingface_hub as hub
    import timm

    try:
        known = timm.get_pretrained_cfg(name)
    except RuntimeError:  # a known network with an unknown tag
        known = None
    if not (known and known.hf_hub_id):
        raise UserError(
            f"backbone={name}: no such folder, and timm has no pretrained model of that name. "
            "Give one such as resnet18.a1_in1k; timm.list_pretrained() lists them."
        )
    if isinstance(kept := hub.try_to_load_from_cache(known.hf_hub_id, WEIGHTS), str):
        return kept
    # A timeout that is set to mean "never" would overflow in the client's sockets.
    timeout = hub.constants.HF_HUB_ETAG_TIMEOUT = min(hub.constants.HF_HUB_ETAG_TIMEOUT, 86_400)
    try:
        url = hub.hf_hub_url(known.hf_hub_id, WEIGHTS)
        size = hub.get_hf_file_metadata(url, timeout=timeout).size or 0
        note(
            f"Downloading the weights of {name} from Hugging Face, once: {size / 1e6:,.0f} MB, "
            f"licence {known.license or 'as on its page'}. Check that the competition allows them."
        )
        return hub.hf_hub_download(known.hf_hub_id, WEIGHTS)
    except Exception as error:  # each version of the client has its own kinds of network error
        raise UserError(
            f"The weights of {name} could not be downloaded ({type(error).__name__}). Without "
            f"internet, as in a Kaggle notebook: put config.json and {WEIGHTS} from "
            f"huggingface.co/{known.hf_hub_id} into a folder (on Kaggle, attach it as an input), "
            "and give --set backbone=FOLDER; join several folders with +."
        ) from error


def source_of(name: str) -> tuple[str, dict[str, Any]]:
    """The arguments for timm.create_model, with which it needs no network."""
    if "#" in name:
        return f"local-dir:{_pinned(name).rpartition('#')[0]}", {}
    return name, {"pretrained_cfg_overlay": {"file": _downloaded(name), "custom_load": False}}
