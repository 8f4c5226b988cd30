"""One model from fastai or AutoGluon on a picture competition, from its files to its predictions.

python benchmarks/peers.py fastai|autogluon DATA OUTPUT.json

Run it in an environment that has the peer; it imports nothing of this project. DATA holds a
training table whose first column names the file and whose last is the label, and solution.csv.
benchmarks/pictures.py scores OUTPUT.json.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path
from typing import Any

import pandas as pd

Predicted = tuple[list[str], Any]  # the classes, and rows × classes of probabilities


def pictures_of(table: Path) -> pd.DataFrame:
    files = {file.stem: str(file) for file in table.parent.glob("*/*")}
    rows = pd.read_csv(table, dtype=str)
    paths = [files[Path(name).stem] for name in rows.iloc[:, 0]]
    return pd.DataFrame({"id": rows.iloc[:, 0], "image": paths, "label": rows.iloc[:, -1]})


def fastai(train: pd.DataFrame, test: pd.DataFrame, folder: str) -> Predicted:
    from fastai.vision import all as vision

    loaders = vision.ImageDataLoaders.from_df(
        train, "/", fn_col="image", label_col="label", seed=0, item_tfms=vision.Resize(224)
    )
    learner = vision.vision_learner(loaders, "convnext_tiny.fb_in22k", path=folder)
    with learner.no_bar():
        learner.fine_tune(1)
        probabilities, _ = learner.get_preds(dl=loaders.test_dl(test))
    return list(loaders.vocab), probabilities.numpy()


def autogluon(train: pd.DataFrame, test: pd.DataFrame, folder: str) -> Predicted:
    from autogluon.multimodal import MultiModalPredictor

    predictor = MultiModalPredictor("label", presets="medium_quality", path=f"{folder}/model")
    predictor.fit(train[["image", "label"]], time_limit=600)
    probabilities = predictor.predict_proba(test[["image"]])
    return list(map(str, probabilities.columns)), probabilities.to_numpy()


if __name__ == "__main__":
    peers = {"fastai": fastai, "autogluon": autogluon}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("peer", choices=peers)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    start, data = time.perf_counter(), arguments.data.resolve()
    training_rows = pictures_of(next(data.glob("train*.csv")))
    test_rows = pictures_of(data / "solution.csv").drop(columns="label")
    with tempfile.TemporaryDirectory() as scratch:
        classes, predicted = peers[arguments.peer](training_rows, test_rows, scratch)
    result = {"ids": list(test_rows["id"]), "classes": classes, "probabilities": predicted.tolist()}
    arguments.output.write_text(json.dumps(result | {"seconds": time.perf_counter() - start}))
