"""A picture file, opened as a viewer would show it."""

import struct
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, ImageStat, UnidentifiedImageError

from ..core.errors import UserError
from .text import stand_in

MOST_PICTURE_PIXELS = 120_000_000

_FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF")
SUFFIXES = {".png", ".jpg", ".jpeg", ".jfif", ".webp", ".bmp", ".gif", ".tif", ".tiff"}
SUFFIXES |= {".pbm", ".pgm", ".ppm", ".avif", ".heic", ".heif"}
_DAMAGED = (OSError, ValueError, SyntaxError, EOFError, struct.error)


def open_picture(path: Path, enough: int) -> Image.Image:
    """Upright, opaque, in mode L or RGB, and with a longer side of under twice `enough`."""
    Image.init()
    try:
        if path.is_dir():
            raise UserError(f"{path}: this folder holds no pictures. Give one with PNG or JPEG.")
        # Pillow warns of odd metadata, and of sizes that the limit here allows.
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(path, formats=[name for name in _FORMATS if name in Image.OPEN]) as file,
        ):
            if file.width * file.height > MOST_PICTURE_PIXELS:
                raise Image.DecompressionBombError
            shrink = max(1, max(file.size) // enough)
            file.draft(None, (max(1, file.width // shrink), max(1, file.height // shrink)))
            picture = plain(file)
            return picture.reduce(max(1, max(picture.size) // enough))
    except Image.DecompressionBombError:
        raise UserError(
            f"{path}: larger than the limit of {MOST_PICTURE_PIXELS // 10**6} megapixels. "
            "Crop it or scale it down."
        ) from None
    except UnidentifiedImageError:
        raise UserError(f"{path}: {_why_unknown(path)}") from None
    except _DAMAGED as error:
        if reason := getattr(error, "strerror", None):
            raise UserError(f"{path}: cannot be read ({reason}). Check the path.") from None
        raise UserError(f"{path}: damaged or cut short ({error}). Copy or save it again.") from None


def plain(picture: Image.Image) -> Image.Image:
    """Upright, opaque, and in mode L or RGB."""
    return _opaque(_eight_bit(ImageOps.exif_transpose(picture) or picture))


def as_image(picture: Image.Image, shape: tuple[int, ...]) -> np.ndarray:
    """Stretched to this C×H×W."""
    channels, height, width = shape
    picture = picture.convert("L" if channels == 1 else "RGB").resize((width, height))
    return np.atleast_3d(np.asarray(picture)).transpose(2, 0, 1)


def _why_unknown(path: Path) -> str:
    start = b""
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(200)
    if cause := stand_in(start):
        return cause
    if start[4:12] in (b"ftypheic", b"ftypheix", b"ftyphevc", b"ftypmif1", b"ftypmsf1"):
        return (
            "a HEIC photo, which Pillow cannot read. Export it as JPEG, or on an iPhone choose "
            "Settings > Camera > Formats > Most Compatible."
        )
    if path.suffix.lower() == ".csv":
        return "a table, not a picture. Give one table at a time, or in Python a DataFrame."
    return "not a picture in a known format. Save it as PNG or JPEG."


def _eight_bit(picture: Image.Image) -> Image.Image:
    if not picture.mode.startswith(("I", "F")):
        return picture
    # Pillow would clip these at 255. They seldom say their range, so it is read off the values.
    values = np.nan_to_num(np.asarray(picture, np.float32), posinf=0).clip(0)
    peak = float(values.max())
    white = next((level for level in (1, 255, 4095, 65535) if peak <= level), peak)
    return Image.fromarray(np.rint(values * (255 / white)).astype(np.uint8))


def _opaque(picture: Image.Image) -> Image.Image:
    if not picture.has_transparency_data:
        return picture.convert("L" if picture.mode in ("1", "L") else "RGB")
    picture = picture.convert("RGBA")
    alpha = picture.getchannel("A")
    # White ink needs black behind it.
    is_light = alpha.getbbox() and ImageStat.Stat(picture.convert("L"), alpha).mean[0] > 160
    backdrop = Image.new("RGB", picture.size, "black" if is_light else "white")
    backdrop.paste(picture, mask=alpha)
    return backdrop
