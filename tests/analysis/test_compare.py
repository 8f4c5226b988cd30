import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from staging import staged_run
from support import TINY, digits, real_digits, refusal, write_competition, write_csv

import digit_recognizer as dr
from digit_recognizer.engine.inference import Predictor


def train(name, *words):
    digits("train-cv", *TINY, "--folds", 3, "--run", name, *words)
    return dr.open_run(name)


def test_a_crippled_recipe_is_worse_and_another_seed_is_not(trained):
    frozen = train("frozen", "--set", "lr=0", "--set", "muon_lr=0")
    train("again", "--seed", 1)
    result = digits("compare", "tiny", "frozen", "again", "--json").json
    worse, same = result["comparisons"]
    assert (worse["verdict"], same["verdict"]) == ("worse", "inconclusive")
    assert worse["test"] == "seed-aware" and worse["p"] == pytest.approx(2 * worse["unadjusted_p"])
    means = [np.mean([a.value for a in dr.evaluate(n).by_seed]) for n in ("tiny", "frozen")]
    assert worse["difference"] == pytest.approx(means[1] - means[0])
    assert worse["seconds_b"] == frozen.seconds > 0
    assert [Path(f).stem for f in result["figures"]] == ["compare_intervals", "compare_flips"]

    train("halves", "--folds", 2)
    train("again", "--seed", 1)
    ranking = digits("compare", "--json").json
    marks = {run["name"]: run["tied_with_best"] for run in ranking["ranking"]}
    assert marks == {"tiny": True, "again": True, "frozen": False}
    last = ranking["comparisons"][-1]
    assert round(last["p"] / last["unadjusted_p"]) in (2, 3)  # three pairs, of which two are shown
    assert ranking["left_out"] == ["halves: it has 2 folds and again has 3"]


def test_runs_that_cannot_be_paired_are_refused_with_the_reason(trained):
    train("halves", "--folds", 2, "--seeds", 1)
    write_competition("other", *(array[400:760] for array in real_digits()))
    train("foreign", "--data", "other", "--seeds", 1)
    digits("train", *TINY, "--run", "single")
    for other, reason in {"halves": "2 folds", "foreign": "other data", "single": "single"}.items():
        assert reason in refusal("compare", "tiny", other)
        assert reason in refusal("blend", "tiny", other)
    assert "--truth" in refusal("compare", "tiny", "data/solution.csv")


def test_with_one_seed_the_verdict_is_about_those_models(trained):
    train("lone", "--seeds", 1, "--seed", 5)
    judgement = dr.compare("tiny", "lone")
    assert judgement.comparisons[0].test == "exact McNemar"
    assert "these very models" in repr(judgement)


def test_submissions_are_matched_by_id():
    header, truth = ["ImageId", "Label"], {i: i % 10 for i in range(1, 201)}
    a = truth | dict.fromkeys(range(1, 120, 10), 0)
    b = truth | dict.fromkeys([1, 2, 3, 4], 0)
    write_csv("key.csv", header, truth.items())
    write_csv("a.csv", header, sorted(a.items(), key=str))
    write_csv("b.csv", ["id", "label"], reversed(b.items()))
    (found,) = digits("compare", "a.csv", "b.csv", "--truth", "key.csv", "--json").json[
        "comparisons"
    ]
    assert (found["fixed"], found["broken"], found["difference"]) == (11, 3, 0.04)
    assert found["p"] == pytest.approx(stats.binomtest(3, 14).pvalue)
    write_csv("short.csv", header, list(a.items())[:-1])
    assert "id 200 is missing" in refusal("compare", "a.csv", "short.csv", "--truth", "key.csv")
    assert "gone.csv" in refusal("compare", "a.csv", "gone.csv", "--truth", "key.csv")


def test_a_run_equals_its_own_submission_on_the_test_rows(trained):
    digits("predict")
    judgement = dr.compare("submission.csv", "tiny", truth="data/solution.csv")
    assert (judgement.comparisons[0].fixed, judgement.comparisons[0].broken) == (0, 0)
    np.testing.assert_equal(judgement.rows.images, dr.load().test_images)


def test_a_sweep_trains_each_combination_and_compares_them():
    write_competition("data")
    settings = ["lr=0.01", "lr=0.02", "layers=4p,4p"]
    words = [word for setting in settings for word in ("--set", setting)]
    result = digits("train-cv", *TINY, *words, "--folds", 2, "--json").json
    recipes = [dr.open_run(name).plan.recipe for name in result["runs"]]
    expected = [(layers, lr) for layers in ("8p,16p,dense32", "4p,4p") for lr in (0.01, 0.02)]
    assert [(recipe.layers, recipe.lr) for recipe in recipes] == expected
    assert [c["b"] for c in result["comparisons"]] == result["runs"][1:]


def test_an_equal_blend_is_the_average_and_every_stage_takes_it(trained):
    parts = [dr.open_run("tiny"), train("wider", "--set", "shift=0", "--seeds", 3)]
    oof = np.mean([part.oof for part in parts], 0)
    test = np.mean([Predictor(part).test_probabilities(tta=True) for part in parts], 0)
    result = digits("blend", "tiny", "wider", "--run", "both", "--weights", "equal", "--json").json
    assert [(c["a"], c["b"]) for c in result["comparisons"]] == [
        ("tiny", "both"),
        ("wider", "both"),
    ]
    assert "another run" in refusal("blend", "tiny", "wider", "--run", "tiny")
    assert "each of them once" in refusal("blend", "tiny", "tiny")
    nested = dr.blend("both", "tiny", weights="equal")
    np.testing.assert_allclose(nested.oof, (oof + parts[0].oof) / 2, atol=1e-6)

    for part in parts:
        shutil.rmtree(part.folder)
    blend = dr.open_run("both")
    np.testing.assert_allclose(blend.oof, oof, atol=1e-6)
    np.testing.assert_allclose(Predictor(blend).test_probabilities(tta=True), test, atol=1e-6)
    judged = digits("evaluate-cv", "--run", "both", "--write-submission", "--json").json
    assert (judged["members"], judged["oof_accuracy"]) == (15, result["oof_accuracy"])


def test_a_blend_is_judged_against_each_parts_whole_ensemble(trained):
    train("again", "--seed", 1)
    for found in digits("blend", "tiny", "again", "--json").json["comparisons"]:
        assert found["test"] == "exact McNemar"
        assert found["difference"] == (found["fixed"] - found["broken"]) / 300


def test_a_sweep_goes_on_past_a_run_that_diverges():
    write_competition("data")
    rates = [word for lr in (0.01, 0.02, 1e30) for word in ("--set", f"lr={lr}")]
    said = digits("train-cv", *TINY, "--folds", 2, *rates, "--verbose").stdout
    assert "turned NaN" in said and "lr=0.02" in said and "seed-aware" in said
    assert dr.open_run().plan.recipe.lr < 1
    assert "NaN in epoch 1" in refusal("train-cv", *TINY, *rates[-2:])


def test_a_margin_from_python_is_a_positive_fraction(trained):
    with pytest.raises(dr.UserError, match="margin=-1"):
        dr.evaluate("tiny", margin=-1)
    with pytest.raises(dr.UserError, match="margin=5"):
        dr.compare("tiny", "tiny", margin=5)


def test_true_labels_are_not_taken_for_predictions(trained):
    digits("evaluate-cv", "--export")
    oof = pd.read_csv("artifacts/tiny/oof_probabilities.csv")
    oof[["id", "label"]].to_csv("key.csv", index=False)
    oof[["id", "label"]].assign(mine=oof.label[::-1].values).to_csv("both.csv", index=False)
    for name in ("artifacts/tiny/oof_probabilities.csv", "both.csv"):
        assert "may hold the true labels" in refusal("compare", name, name, "--truth", "key.csv")
    oof[["id", "label"]].assign(confidence=oof.p_0).to_csv("sure.csv", index=False)
    digits("compare", "sure.csv", "key.csv", "--truth", "key.csv")


def restage(name, wrong_by_seed, wrong_with_tta=()):
    """Each seed is unsure, and wrong, on its rows: the ensemble errs where all of them do."""
    run = staged_run(name, rows=1000, errors=0, seeds=len(wrong_by_seed))

    def probabilities(wrong):
        right = np.where(np.isin(np.arange(1000), wrong), 0.4, 0.9)[:, None]
        return np.float32(right * np.eye(10)[run.labels] + (1 - right) * np.eye(10)[run.labels - 1])

    for member, trained in run.members.items():
        plain, moved = (
            probabilities(w)[run.folds == member.fold]
            for w in (wrong_by_seed[member.repeat], wrong_with_tta)
        )
        run.save(member, replace(trained, oof=plain, oof_tta=moved), {})
    return dr.open_run(name)


@pytest.mark.parametrize("with_a_single_seed", [False, True])
def test_a_ranking_is_by_what_it_tests(with_a_single_seed):
    restage("diverse", [range(200), range(190, 390)])
    restage("steady", [range(500, 580)] * 2)
    if with_a_single_seed:
        restage("single", [range(700, 740)])
    judgement = dr.compare()
    assert judgement.sides[0].name == ("diverse" if with_a_single_seed else "steady")
    for found in judgement.comparisons:
        assert found.verdict == "worse" and found.fixed - found.broken == round(
            1000 * found.difference
        )


def test_whether_tta_is_used_does_not_depend_on_the_number_of_seeds():
    for seeds in (1, 2, 6):
        tta = dr.evaluate(restage(f"of{seeds}", [range(10)] * seeds, [500, 501])).comparisons[0]
        assert (tta.verdict, tta.p) == ("better", pytest.approx(stats.binomtest(2, 12).pvalue))


def test_later_stages_take_the_best_of_a_sweep():
    write_competition("data")
    swept = digits("train-cv", *TINY, "--folds", 2, "--set", "lr=0.01", "--set", "lr=0", "--json")
    assert swept.json["best"] == swept.json["runs"][0] and "scored best" in swept.stderr
    later = digits("predict", "--json")
    assert later.json["run"] == swept.json["best"] and "best of the last sweep" in later.stderr


def test_a_run_with_added_copies_is_judged_on_the_rows_that_both_have(trained):
    pixels, labels = (array[:300] for array in real_digits())
    write_competition(
        "more", np.vstack([np.roll(pixels, 1, 1), pixels]), np.tile(labels, 2), test_rows=0
    )
    judgement = dr.compare("tiny", train("augmented", "--data", "more"))
    assert 280 < judgement.comparisons[0].rows <= 300 and "hold out alike" in str(judgement)
    assert "not blended" in refusal("blend", "tiny", "augmented")


def run_with_errors(name, by_seed, rows=4000):
    """Each seed has the hardest rows wrong, as many as given, and 20 of its own."""
    run = staged_run(name, rows=rows, errors=0)
    for member, trained in run.members.items():
        own = np.random.default_rng([*name.encode(), member.repeat]).choice(rows, 20)
        is_wrong = np.isin(np.arange(rows), [*range(by_seed[member.repeat]), *own])
        oof = np.where(
            is_wrong[run.folds == member.fold, None], np.roll(trained.oof, 1, 1), trained.oof
        )
        run.save(member, replace(trained, oof=oof, oof_tta=oof), {})


def test_a_run_is_not_starred_for_having_seeds_that_differ_much():
    for name, errors in {"best": (200, 204), "close": (206, 202), "erratic": (330, 700)}.items():
        run_with_errors(name, errors)
    result = digits("compare", "--json").json
    assert result["comparisons"][-1]["verdict"] == "inconclusive"
    marks = {run["name"]: run["tied_with_best"] for run in result["ranking"]}
    assert marks == {"best": True, "close": True, "erratic": False}
    best, close, _ = result["ranking"]
    assert close["oof_score"] - 0.001 < result["corrected_score"] < best["oof_score"]


def test_a_key_may_have_one_class():
    for name, labels in (("key", "aaaa"), ("first", "aaab"), ("second", "aaaa")):
        write_csv(f"{name}.csv", ["id", "label"], enumerate(labels, 1))
    (comparison,) = dr.compare("first.csv", "second.csv", truth="key.csv").comparisons
    assert (comparison.fixed, comparison.broken) == (1, 0)
