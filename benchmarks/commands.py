"""Time and memory of all but training, through each interface. Use an idle machine.

python benchmarks/commands.py DATA

It times the demo, DATA, and DATA's rows ten times over (each copy rolled by other pixels). The runs
have 5 × 2 members of a tiny network, as judging does not depend on the network's size.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from pipeline import DIGITS, FOLDERS, measured

import digit_recognizer as dr

ROOT = Path(__file__).resolve().parents[1]
TINY = "--recipe quick --epochs 1 --set layers=dense32 --set size=12 --set batch_size=512"


def ten_times(data: str, folder: Path) -> str:
    if not (folder / "test.csv").exists():
        source, texts = dr.load(data), np.array([str(value) for value in range(256)], object)
        pixels = [f"pixel{i}" for i in range(source.train_images[0].size)]
        folder.mkdir(parents=True, exist_ok=True)
        for name, images in (("train", source.train_images), ("test", source.test_images)):
            with (folder / f"{name}.csv").open("w") as file:
                print(*["label"] * (name == "train"), *pixels, sep=",", file=file)
                for copy in range(10):
                    rows = np.roll(images, divmod(copy, 4), (2, 3)).reshape(len(images), -1)
                    rows = np.c_[source.labels, rows] if name == "train" else rows
                    file.writelines(",".join(texts[row]) + "\n" for row in rows)
    return str(folder.resolve())


def prepare(data: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if not (picture := folder / "digit.png").exists():
        words = ["train-cv", "--data", data, "--run", "tiny", *TINY.split()]
        subprocess.run([sys.executable, *DIGITS, *words], cwd=folder, check=True)
        Image.fromarray(255 - dr.load("demo").train_images[0, 0]).resize((280, 280)).save(picture)


def calls(data: str) -> dict[str, list[str]]:
    submission = ["--write-submission", "--no-tta"]
    python = {
        "dr.load": f"dr.load({data!r})",
        "dr.evaluate": "print(dr.evaluate())",
        "dr.write_submission": "dr.write_submission(tta=False)",
    }
    return {
        "digits --help": [*DIGITS, "--help"],
        "digits data": [*DIGITS, "data", "--data", data],
        "digits eda": [*DIGITS, "eda", "--data", data],
        "digits evaluate-cv --write-submission": [*DIGITS, "evaluate-cv", *submission],
        "digits compare": [*DIGITS, "compare", "tiny", "tiny"],
        "digits predict IMAGE": [*DIGITS, "predict", "digit.png"],
        "predict.py": [str(ROOT / "predict.py")],
    } | {name: ["-c", f"import digit_recognizer as dr; {code}"] for name, code in python.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="a folder of Kaggle's files")
    full = parser.parse_args().data.resolve()
    sizes = ["demo", str(full), ten_times(str(full), FOLDERS / f"{full.name}-x10")]
    places = {data: FOLDERS / f"{Path(data).name}-commands" for data in sizes}
    for data, place in places.items():
        prepare(data, place)
    print("| Command | Demo | Full size | Ten times |")
    for name in calls("demo"):
        costs = [measured(place, *calls(data)[name]) for data, place in places.items()]
        cells = [f"{cost['seconds']:.1f} s, {cost['gigabytes']:.1f} GB" for cost in costs]
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
