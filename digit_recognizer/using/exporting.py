"""A run as one ONNX file, which is kept only if it repeats the run's probabilities."""

import contextlib
import io
import json
import logging
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from ..core import Result
from ..core.errors import UserError, first_line
from ..core.files import write_atomically
from ..core.pictures import Images, Pictures
from ..core.progress import note
from ..engine.inference import Predictor
from ..stats.calibration import fit_temperature, with_temperature
from .smaller import Cost, smaller

PRODUCER = "digit-recognizer"
TOLERANCE = 1e-3
# A GPU, and a backbone on some CPUs, round more coarsely than the file does.
ROUNDED_TOLERANCE = 0.1
CHECKED_ROWS, CHECKED_BY_BACKBONES = 500, 12
MOST_BYTES = 2_000_000_000  # of any ONNX file


@dataclass(frozen=True, repr=False)
class Exported(Result):
    path: Path
    size: int  # bytes
    members: int
    shape: tuple[int, ...] | None  # of an image; None for photos, which may have any size
    checked_rows: int
    gap: float  # the largest, from the run's own probabilities
    costs: list[Cost] | None  # of the smaller form


def _batches(images: Images) -> list[np.ndarray]:
    """Of more than one size, which shows that the file takes any."""
    if isinstance(images, Pictures):
        return [np.array(photo).transpose(2, 0, 1)[None] for photo in images.opened()]
    return [batch for batch in (images[:1], images[1:]) if len(batch)]


def _check_target(path: Path, *, overwrite: bool) -> None:
    if not all(map(find_spec, ("onnxruntime", "onnxscript"))):
        raise UserError('Exporting needs ONNX. In the project\'s folder: pip install -e ".[onnx]"')
    if path.is_dir() or path.suffix.lower() != ".onnx":
        raise UserError(f"--output {path}: give a file name that ends in .onnx.")
    if path.exists() and not overwrite:
        raise UserError(f"{path} is there already. Give another --output, or add --overwrite.")


def _as_onnx(module: object, example: np.ndarray, metadata: dict, *, any_size: bool) -> bytes:
    import torch
    from onnxscript.optimizer import fold_constants, remove_unused_nodes

    sizes = {0: "N", 2: "H", 3: "W"} if any_size else {0: "N"}
    options: dict = {"input_names": ["image"], "output_names": ["probabilities"], "verbose": False}
    options["optimize"] = False  # its rewriting doubles the time, and onnxruntime does it anyway
    assert isinstance(module, torch.nn.Module)
    if sum(values.nbytes for values in module.state_dict().values()) > MOST_BYTES:
        raise UserError("Its weights are over the 2 GB that an ONNX file can hold. Add --small.")
    logging.disable(logging.WARNING)  # the exporter lists every operator that it does not need
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            module(given := torch.from_numpy(example.repeat(2, 0)))
            program = torch.onnx.export(module, (given,), dynamic_shapes=[sizes], **options)
    except torch.onnx.OnnxExporterError as error:
        raise UserError(
            f"torch cannot export this network ({first_line(error.__cause__ or error)}). Your own "
            "must not branch on its values or on the number of images."
        ) from error
    finally:
        logging.disable(logging.NOTSET)
    assert program
    fold_constants(program.model)
    remove_unused_nodes(program.model)
    for node in program.model.graph:
        node.metadata_props.clear()  # tracebacks, with the paths of this computer
    program.model.producer_name = PRODUCER
    program.model.metadata_props.update({key: json.dumps(v) for key, v in metadata.items()})
    return program.model_proto.SerializeToString()


def export(predictor: Predictor, path: Path, *, small: bool, overwrite: bool) -> Exported:
    _check_target(path, overwrite=overwrite)
    import onnxruntime
    import torch

    from .ensemble import Ensemble

    run, task, one = predictor.run, predictor.run.task, smaller(predictor) if small else None
    shares = {one.member: 1.0} if one else predictor.shares
    temperature = one.temperature if one else fit_temperature(*run.held_out())
    module = Ensemble(predictor, shares, temperature).requires_grad_(False)
    has_backbone = any(own.plan.recipe.backbone for own, _ in shares)
    images = task.test_source if len(task.test_ids) else task.train_source
    most = CHECKED_BY_BACKBONES if has_backbone else CHECKED_ROWS
    rows = np.unique(np.linspace(0, len(images) - 1, most).astype(int))
    stored = predictor.stored(shares, rows)
    stored, batches = with_temperature(stored, temperature, task.has_tags), _batches(images[rows])

    note(f"Exporting {run.name}, and checking the file on {len(rows)} images.")
    metadata = {"classes": task.class_values, "tags": task.has_tags, "run": run.name}
    content = _as_onnx(module, batches[0], metadata, any_size=bool(task.train_pictures))

    def by(function: Callable[[np.ndarray], object]) -> np.ndarray:
        return np.concatenate([np.asarray(function(batch)) for batch in batches])

    try:
        session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
        found = by(lambda batch: session.run(None, {"image": batch})[0])
    except Exception as error:  # onnxruntime's have no common base
        raise UserError(f"{path} is not written, as it fails: {first_line(error)}") from error
    gap = float(abs(found - stored).max())
    is_right = gap <= TOLERANCE
    if not is_right and (has_backbone or any(m.device != "cpu" for m in run.all_members)):
        exact = by(lambda batch: module(torch.from_numpy(batch)))
        is_right = gap <= ROUNDED_TOLERANCE and abs(found - exact).max() <= TOLERANCE
    if not is_right:
        raise UserError(
            f"{path} is not written: its probabilities differ from those of {run.name} by up to "
            f"{gap:.2g}. Your own network must give the same answer each time, in any batch."
        )
    shape = None if task.train_pictures else task.shape
    path = write_atomically(path, content)
    return Exported(
        path, len(content), len(shares), shape, len(rows), gap, one.costs if one else None
    )
