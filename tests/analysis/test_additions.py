"""--extra, --pseudo, --relabel and --refit: what trains, what is scored, and that nothing leaks."""

import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from photos import photo, put, write_album
from scipy import stats
from support import (
    TINY,
    TINY_SETTINGS,
    digits,
    numbers,
    real_digits,
    refusal,
    write_competition,
    write_csv,
    written_at,
)

import digit_recognizer as dr
from digit_recognizer.core.plan import ALL_ROWS, MemberId
from digit_recognizer.datasets import extra
from digit_recognizer.engine import additions
from digit_recognizer.engine.inference import Predictor

pytestmark = pytest.mark.usefixtures("undrawn")

CV = ["train-cv", *TINY, "--folds", 3]
STILL = dict.fromkeys(["rotate", "zoom", "shift", "shear", "elastic", "focus"], 0)
PIXELS = [f"pixel{i}" for i in range(784)]


def write_rows(path, pixels, labels, header=("label", *PIXELS)):
    return write_csv(path, header, [[y, *x] for y, x in zip(labels, pixels.tolist(), strict=True)])


def digits_from(start, stop):
    return tuple(array[start:stop] for array in real_digits())


def prepared(**options):
    return dr.prepare("data", ["quick"], [*TINY_SETTINGS.items()], folds=3, **options)


def memorise(**options):
    settings = TINY_SETTINGS | STILL | {"epochs": 25, "tta": "none"}
    return dr.cross_validate("data", "quick", folds=2, seeds=1, jobs=1, **settings | options)


def chance_of(run):
    return stats.binomtest(run.oof_accuracy.correct, len(run.labels), 0.1, "greater").pvalue


@pytest.fixture
def random_labels():
    """150 digits with random labels, and a faintly noisy copy of each."""
    generator, pixels = np.random.default_rng(0), real_digits()[0][:150]
    noisy = (pixels + generator.integers(-1, 2, pixels.shape)).clip(0, 255)
    return pixels, noisy, generator.integers(10, size=150)


def use_everywhere(split, folds, copies):
    return np.ones((folds + 1, len(copies) - len(split.folds)), bool)


@pytest.mark.parametrize("is_naive", [False, True])
def test_extra_copies_of_training_rows_leave_random_labels_at_chance(
    random_labels, monkeypatch, is_naive
):
    pixels, noisy, labels = random_labels
    write_competition("data", pixels, labels, test_rows=0)
    write_rows("more.csv", np.vstack([pixels, noisy]), np.tile(labels, 2))
    if is_naive:
        monkeypatch.setattr(additions, "_apart", use_everywhere)
    run = memorise(extra="more.csv")
    assert (
        run.plan.added.rows["extra"] == pytest.approx(150 if is_naive else 75, abs=2)
        and len(run.labels) == 150
    )
    assert chance_of(run) < 1e-9 if is_naive else chance_of(run) > 0.01


@pytest.mark.parametrize("naive", ["", "copies stay", "all members"])
def test_pseudo_labels_leave_random_labels_at_chance(random_labels, monkeypatch, naive):
    """Labelling fold by fold is enough, even if the copies of held-out rows were not found."""
    pixels, noisy, labels = random_labels
    write_competition("data", np.vstack([pixels, noisy]), np.tile(labels, 2), test_rows=150)
    monkeypatch.setattr(additions, "CONFIDENT", 0)  # or it would be sure of no row
    if naive:
        monkeypatch.setattr(additions, "_apart", use_everywhere)
    if naive == "all members":
        of_all = Predictor.test_probabilities
        monkeypatch.setattr(
            Predictor, "test_probabilities", lambda own, task, fold: of_all(own, task)
        )
    run = memorise(pseudo=memorise())
    assert run.plan.added.rows["pseudo"] == pytest.approx(150 if naive else 75, abs=2)
    assert chance_of(run) < 1e-9 if naive == "all members" else chance_of(run) > 0.01


@pytest.mark.parametrize("is_naive", [False, True])
def test_test_rows_appended_to_the_training_file_are_not_scored(trained, monkeypatch, is_naive):
    teacher = dr.open_run("tiny")
    said = Predictor(teacher).test_probabilities().argmax(1)
    pixels, labels = digits_from(0, 360)
    write_rows("data/train.csv", pixels, np.r_[labels[:300], said])
    if is_naive:
        monkeypatch.setattr(extra, "HARMLESS", 1)
    result = digits(*CV, "--run", "appended", "--json")
    assert result.json["oof_rows"] == (360 if is_naive else 300)
    if not is_naive:
        assert "60 training rows are test images" in result.stderr
        np.testing.assert_array_equal(dr.open_run("appended").oof, teacher.oof)
        assert "scored on memory" in refusal("predict", "--run", "appended")


def test_a_few_test_rows_in_the_training_file_train_unscored_and_others_keep_their_ids():
    pixels, labels = digits_from(0, 700)
    write_competition("data", pixels, labels, test_rows=600)
    rows = np.r_[100:104, 0:100]
    write_rows("data/train.csv", pixels[rows], labels[rows])
    training = prepared()
    assert training.task.ids.tolist() == [str(row) for row in range(5, 105)]
    assert len(training.job(training.missing(training.checked_places())[0]).train[1]) == 66 + 4
    assert dr.write_submission(dr.train(training).best).rows == 600


def test_extra_rows_train_and_are_judged_against_the_run_without(trained):
    write_rows("more.csv", *digits_from(400, 1600))
    before = written_at()
    result = digits(*CV, "--extra", "more.csv", "--run", "more", "--json").json
    (comparison,) = result["comparisons"]
    assert (comparison["a"], comparison["verdict"], comparison["rows"]) == ("tiny", "better", 300)
    assert result["added_rows"]["extra"] > 1190 and written_at() == before
    again = written_at("more")
    digits(*shlex.split(dr.open_run("more").command)[1:])
    assert written_at("more") == again
    assert "--extra" in refusal(*CV, "--run", "more")


def test_the_run_without_is_trained_if_there_is_none_and_later_stages_take_the_other():
    write_competition("data")
    write_rows("more.csv", *digits_from(400, 500))
    result = digits(*CV, "--seeds", 1, "--extra", "more.csv", "--run", "more", "--json").json
    assert not dr.open_run(result["comparisons"][0]["a"]).plan.added.digest
    assert dr.open_run().name == "more"


def test_extra_classes_are_matched_by_name(capsys):
    pixels, labels = digits_from(0, 500)
    names = np.array(
        ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
    )
    write_competition("data", pixels[:300], names[labels[:300]], test_rows=0)
    chosen = np.flatnonzero(np.isin(labels, [2, 5, 7]) & (np.arange(500) >= 300))
    spelt = np.where(labels[chosen] == 7, "other", np.char.upper(names[labels[chosen]]))
    training = prepared(extra=write_rows("more.csv", pixels[chosen], spelt))
    taught = training.task.names(training.additions.labels(training.task, 0)[300:])
    assert taught.tolist() == names[labels[chosen][labels[chosen] != 7]].tolist()
    assert "other classes (other) are left out" in capsys.readouterr().err
    write_rows("more.csv", pixels[chosen], labels[chosen])
    assert "matched by name" in refusal(*CV, "--extra", "more.csv")


def test_extra_data_may_have_one_class_and_another_size():
    write_competition("data")
    pixels, labels = digits_from(400, 700)
    large = pixels[labels == 3].reshape(-1, 28, 28).repeat(2, 1).repeat(2, 2).reshape(-1, 56 * 56)
    write_rows("more.csv", large, [3] * len(large), ["label", *(f"p{i}" for i in range(56 * 56))])
    (more,) = prepared(extra="more.csv").additions.more
    assert (more.labels == 3).all()
    assert np.abs(more.images.reshape(-1, 784) - pixels[labels == 3].astype(int)).mean() < 8


@pytest.mark.parametrize("noise", [0, 1])
def test_extra_data_that_holds_the_test_images_is_refused(noise):
    write_competition("data")
    pixels, labels = digits_from(300, 900)
    write_rows("more.csv", (pixels.astype(int) + noise * (pixels > 0)).clip(0, 255), labels)
    assert "of the 60 test images" in refusal(*CV, "--extra", "more.csv")
    assert not dr.runs().runs


def test_extra_rows_of_a_held_out_writer_leave_that_fold():
    pixels, labels = digits_from(0, 400)
    writers = np.arange(400) % 10
    header, table = ("label", "writer_id", *PIXELS), np.c_[writers, pixels]
    write_rows("data/train.csv", table[:300], labels[:300], header)
    training = prepared(extra=write_rows("more.csv", table[300:], labels[300:], header))
    fold_of = training.placer.split.folds[:10]
    (more,) = training.additions.more
    np.testing.assert_array_equal(more.is_used[:3], fold_of[writers[300:]] != np.c_[:3])


@pytest.mark.parametrize(
    "settings", [{}, {"tune": "all", "epochs": 1}, {"backbone": "none", "epochs": 1}]
)
def test_photos_take_extra_rows_pseudo_labels_and_a_refit(backbone, monkeypatch, settings):
    write_album()
    for row in range(100, 109):
        put(f"more/{['cat', 'dog', 'sea lion'][row % 3]}/{row}.jpg", photo(row, row % 3))
    monkeypatch.setattr(additions, "CONFIDENT", 0)
    options = {"backbone": backbone, "size": 32, "folds": 2, "seeds": 1} | settings
    teacher = dr.cross_validate("data", **options)
    run = dr.cross_validate("data", extra="more", pseudo=teacher, refit=True, **options)
    assert run.plan.added.rows == {"extra": 9, "pseudo": 9} and len(run.oof) == 36
    assert dr.write_submission(run).members == 3 and not np.array_equal(run.oof, teacher.oof)


def test_pseudo_labels_are_the_confident_ones_of_each_folds_members(trained, monkeypatch):
    monkeypatch.setattr(additions, "CONFIDENT", 0.6)
    teacher, training = dr.open_run("tiny"), prepared(pseudo="tiny")
    (more,) = training.additions.more
    rows = [teacher.task.test_images.tolist().index(image) for image in more.images.tolist()]
    for fold in range(3):
        own = np.mean([teacher.members[MemberId(fold, seed)].test for seed in range(2)], 0)
        np.testing.assert_array_equal(more.labels[fold], own.argmax(1)[rows])
        is_used = np.isin(range(60), np.array(rows)[more.is_used[fold]])
        assert 0 < is_used.sum() < 60 and own.max(1)[is_used].mean() > own.max(1)[~is_used].mean()
    (comparison,) = dr.train(training).against_plain.comparisons
    assert comparison.name.endswith("vs tiny") and comparison.rows == 300


def test_a_teacher_on_other_folds_is_refused(trained):
    assert "Give --folds 3" in refusal("train-cv", *TINY, "--folds", 2, "--pseudo", "tiny")


def test_corrected_labels_train_and_the_datas_own_score(trained):
    plain = dr.open_run("tiny")
    said = plain.oof.argmax(1)
    write_csv("said.csv", ["id", "label"], enumerate(said, 1))
    result = digits(*CV, "--relabel", "said.csv", "--run", "said")
    run = dr.open_run("said")
    assert run.oof_accuracy.correct == np.sum(run.oof.argmax(1) == plain.labels)
    assert f"By the corrected ones it has {np.mean(run.oof.argmax(1) == said):.3%}" in result.stdout
    assert "scored by the data's own labels" in result.stdout
    edited = replace(plain.task, labels=said)
    by_hand = dr.cross_validate(edited, "quick", folds=3, jobs=1, **TINY_SETTINGS)
    np.testing.assert_array_equal(run.oof, by_hand.oof)


@pytest.mark.parametrize(
    "text",
    [
        "id,label\n3,{new}\n",
        "Corrections\n\nLabel;ID\n{new}.0;3\n\n",
        "3,{new}\n",
        "row,label,corrected\n3,{old},{new}\n",
        ",id,label,new_label\n0,3,{old},{new}\n",
    ],
)
def test_corrections_as_people_save_them(text):
    old = dr.load(write_competition("data")).labels
    Path("fix.csv").write_text(text.format(old=old[2], new=(old[2] + 1) % 10))
    corrected = prepared(relabel="fix.csv").task.corrected
    assert np.flatnonzero(corrected != old).tolist() == [2] and corrected[2] == (old[2] + 1) % 10


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,label\n0,1\n", "ids run from 1 to 300"),
        ("id,label\n3,1\n3,2\n", "line 3: the id 3 again"),
        ("id,label\n3,cat\n", "'cat' is none of the classes"),
        ("id,label\n3,{old}\n", "changes no label"),
        ("row,label,corrected\n3,{other},{new}\n", "made for other data"),
        ("row,label,corrected\n", "no rows"),
        (",label\n3,{new}\n", "may count from 0"),
    ],
)
def test_corrections_that_cannot_be_right(text, cause):
    old = dr.load(write_competition("data")).labels[2]
    Path("fix.csv").write_text(text.format(old=old, new=(old + 1) % 10, other=(old + 2) % 10))
    assert cause in refusal(*CV, "--relabel", "fix.csv")


def test_a_tables_own_ids_name_its_rows():
    pixels, labels = digits_from(0, 100)
    write_rows(
        "data/train.csv", np.c_[np.arange(100)[::-1], pixels], labels, ("label", "id", *PIXELS)
    )
    write_csv("fix.csv", ["id", "label"], [(0, (labels[99] + 1) % 10)])
    assert np.flatnonzero(prepared(relabel="fix.csv").task.corrected != labels).tolist() == [99]
    digits("data", "--folds-to", "folds.csv")
    assert pd.read_csv("folds.csv").id.tolist() == list(range(100))[::-1]


def test_a_refit_extends_the_run_and_makes_half_of_the_submission(trained):
    before, oof = written_at(), dr.open_run("tiny").oof
    training = prepared(run="tiny", refit=True)
    queue = training.missing(training.checked_places())
    assert [len(training.job(missing).train[1]) for missing in queue] == [300, 300]
    run = dr.train(training).best
    assert written_at() == before and np.array_equal(run.oof, oof)
    refits, others = (
        np.mean(
            [m.test for name, m in run.members.items() if (name.fold == ALL_ROWS) == is_refit], 0
        )
        for is_refit in (True, False)
    )
    np.testing.assert_allclose(
        Predictor(run).test_probabilities(), (refits + others) / 2, atol=1e-6
    )
    judged = digits("evaluate-cv", "--write-submission", "--no-tta", "--json")
    assert "that of the other models" in judged.stderr and judged.json["members"] == 8
    key = run.task.answers.astype(int)
    gain = np.mean((refits + others).argmax(1) == key) - np.mean(others.argmax(1) == key)
    assert judged.json["refit_on_test"]["difference"] == pytest.approx(gain)
    kept = numbers("tiny")
    digits(*CV, "--run", "tiny")
    np.testing.assert_equal(numbers("tiny"), kept)


def test_extra_rows_are_searched_again_for_a_later_test_file():
    write_competition("data", *digits_from(0, 300), test_rows=0)
    write_rows("more.csv", *digits_from(300, 500))
    digits(*CV, "--seeds", 1, "--extra", "more.csv", "--run", "more")
    command, before = shlex.split(dr.open_run("more").command)[1:], written_at("more")
    write_competition("data")
    assert "may hold these new test images" in refusal("predict")
    assert "of the 60 test images" in refusal(*command)
    write_competition("data", *(array[np.r_[:300, 600:660]] for array in real_digits()))
    digits(*command)
    assert written_at("more") == before and dr.write_submission("more").rows == 60


def test_more_seeds_are_not_credited_to_an_addition(trained, monkeypatch):
    monkeypatch.setattr(additions, "CONFIDENT", 2)  # so that nothing is added
    result = digits(*CV, "--seeds", 1, "--pseudo", "tiny", "--json")
    (comparison,) = result.json["comparisons"]
    assert (comparison["a"], comparison["fixed"], comparison["broken"]) == ("tiny", 0, 0)
    assert "so none is added" in result.stderr


@pytest.mark.parametrize(("given", "rows"), [("more", 12), ("more/7", 12), ("more/a_test.csv", 5)])
def test_extra_data_is_what_was_named(given, rows):
    write_competition("data")
    for row in range(12):
        put(f"more/7/{row}.png", photo(row))
    if given.endswith("csv"):
        write_rows(given, digits_from(400, 405)[0], [7] * 5)
    (more,) = prepared(extra=given).additions.more
    assert more.labels[0].tolist() == [7] * rows


def test_extra_data_with_nothing_new_changes_nothing(trained):
    result = digits(*CV, "--extra", "data/train.csv", "--json")
    assert "300 rows are training rows" in result.stderr
    np.testing.assert_array_equal(dr.open_run().oof, dr.open_run("tiny").oof)
