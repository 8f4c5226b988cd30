"""Writes the files that docs/day-two.md brings to the digits, into the working directory.

python benchmarks/day_two.py MNIST_FOLDER REVIEW_CSV

It needs data/, and folds.csv from `digits data --folds-to folds.csv`. REVIEW_CSV is Northcutt,
Athalye and Mueller's review of MNIST's test labels, as benchmarks/label_ranking.py takes it.
"""

import sys

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import digit_recognizer as dr
from digit_recognizer.core.pictures import keys_of
from digit_recognizer.core.split import rows_of

if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    task = dr.load("data")

    pixels, labels = load_digits(return_X_y=True)  # UCI's 8×8 digits, from 0 to 16
    extra = pd.DataFrame((pixels * 255 / 16).round().astype(int)).add_prefix("pixel")
    extra.assign(label=labels).to_csv("optdigits.csv", index=False)

    wrong = pd.read_csv(sys.argv[2]).query("confirmed_error == 1")
    images = dr.load(sys.argv[1]).test_images[wrong.test_index.to_numpy()]
    ids = rows_of(keys_of(images), task.train_keys) + 1
    corrections = pd.DataFrame({"id": ids, "label": wrong.suggested_label})
    corrections[ids > 0].to_csv("corrections.csv", index=False)

    tool = make_pipeline(PCA(40, random_state=0), KNeighborsClassifier(10, weights="distance"))
    train, test = (np.reshape(own, (len(own), -1)) for own in (task.train_images, task.test_images))
    folds = PredefinedSplit((table := pd.read_csv("folds.csv")).fold)
    oof = cross_val_predict(tool, train, task.labels, cv=folds, method="predict_proba")
    table.join(pd.DataFrame(oof, columns=task.classes)).to_csv("knn_oof.csv", index=False)
    given = tool.fit(train, task.labels).predict_proba(test)
    pd.DataFrame(given, task.test_ids, task.classes).to_csv("knn_test.csv", index_label="id")
