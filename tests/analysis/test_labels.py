"""Suspects, the noise rate, and reading a review. test_report.py has the review's page."""

import csv
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from staging import staged_run
from support import digits, refusal, write_csv

from digit_recognizer.analysis.evaluation import evaluate
from digit_recognizer.analysis.review import judge_review
from digit_recognizer.analysis.suspects import review_queue, write_suspects
from digit_recognizer.core.errors import UserError
from digit_recognizer.datasets.review_file import COLUMNS, review_stamp
from digit_recognizer.stats.labels import Stratum, noise_rate, rank_labels


def write_review(run, lines, suspects=6):
    stamp = review_stamp(run.fingerprint, suspects)
    return write_csv("review.csv", COLUMNS, [[*line, stamp] for line in lines])


def test_ranking_is_by_the_odds_against_the_label():
    probabilities = np.array([[0.9, 0.1, 0], [0.2, 0.4, 0.4], [0.25, 0.75, 0], [0, 0, 1]])
    assert rank_labels(np.zeros(4, int), probabilities).tolist() == [3, 2, 1, 0]


def test_suspects_are_ranked_and_stay_text_in_a_spreadsheet():
    run = staged_run(classes=["=1+1", "b", "c"], errors=2)
    lines = list(csv.DictReader(write_suspects(evaluate(run)).read_text().splitlines()))
    listed = [(s["rank"], s["row"], s["label"], s["suggested"], s["seeds_agreeing"]) for s in lines]
    assert listed == [("1", "1", "'=1+1", "b", "2"), ("2", "2", "b", "c", "2")]
    assert float(lines[0]["suggested_probability"]) > 0.9 > float(lines[0]["label_probability"])


def test_the_queue_mixes_the_top_suspects_with_a_random_sample_of_all_the_rest():
    rows, is_suspect = review_queue(evaluate(staged_run(rows=1000, errors=300)))
    assert len(set(rows)) == len(rows) == 300
    assert rows[is_suspect].max() < 105 and is_suspect.sum() == 100
    assert 25 < (rows[~is_suspect] < 300).sum() < 65  # lesser suspects get their share, 2 in 9
    assert 35 < is_suspect[:150].sum() < 65


def test_two_hundred_clean_rows_still_allow_almost_two_percent():
    noise = noise_rate([Stratum(100, 100, 15), Stratum(41_900, 200, 0)])
    assert noise.estimate == noise.interval[0] == 15 / 42_000
    clopper_pearson = 1 - 0.025 ** (1 / 200)
    assert noise.interval[1] == pytest.approx((15 + 41_900 * clopper_pearson) / 42_000, rel=0.005)


def test_a_group_that_nobody_reviewed_gives_no_estimate():
    noise = noise_rate([Stratum(10, 10, 4), Stratum(90, 0, 0)])
    assert (noise.estimate, noise.interval) == (None, (0.04, 0.94))


@pytest.mark.parametrize(
    ("rest", "wrong_in_rest", "reviewed", "unclear"),
    [
        (41_900, 40, (100, 200), 0),  # most samples find nothing
        (41_900, 800, (100, 200), 0),
        (41_900, 8_000, (100, 200), 0),
        (400, 40, (100, 200), 0),  # the sample is half of the rows
        (3_900, 200, (20, 40), 0),  # stopped early
        (3_900, 200, (100, 200), 0.5),  # it is the wrong labels that cannot be told
    ],
)
def test_the_interval_covers_the_true_rate(rest, wrong_in_rest, reviewed, unclear):
    random, groups = np.random.default_rng(1), [(100, 30), (rest, wrong_in_rest)]
    truth, rate_of = (30 + wrong_in_rest) / (100 + rest), cache(noise_rate)

    def simulated(rows, wrong, seen):
        found = random.hypergeometric(wrong, rows - wrong, seen)
        undecided = found - round(found * (1 - unclear))
        return Stratum(rows, seen, found - undecided, undecided)

    rates = [
        rate_of(tuple(simulated(*group, n) for group, n in zip(groups, reviewed, strict=True)))
        for _ in range(2_000)
    ]
    low, high = np.array([rate.interval for rate in rates]).T
    assert ((low <= truth) & (truth <= high)).mean() > 0.94  # 95%, less two standard errors
    assert np.mean(high - low) < 0.25
    if not unclear:
        assert np.mean([rate.estimate for rate in rates]) == pytest.approx(truth, rel=0.12)


def test_only_the_same_other_answer_twice_confirms_a_wrong_label():
    run = staged_run()
    lines = [
        (1, 7, 7, "suspect"),
        (2, 7, 1, "suspect"),  # a slip, put right
        (3, 7, 8, "suspect"),
        (4, 7, "cannot tell", "suspect"),
        (5, 7, "", "suspect"),
        (6, "cannot tell", "", "suspect"),
        (11, 0, 5, "random"),  # an agreement that came round too
        (12, 4, 4, "random"),
        (13, "", "", "random"),
    ]
    outcome = digits(
        "evaluate-cv", "--run", "staged", "--review", write_review(run, lines), "--json"
    )
    review = outcome.json["review"]
    assert review["strata"] == {
        "suspect": {"rows": 6, "reviewed": 6, "wrong": 1, "undecided": 4},
        "random": {"rows": 54, "reviewed": 2, "wrong": 1, "undecided": 0},
    }
    assert [review[key] for key in ("confirmed", "unclear", "seen_once")] == [2, 3, 1]
    assert review["noise_rate"] == pytest.approx((1 + 54 / 2) / 60)
    assert review["ceiling_interval"] == [1 - end for end in review["noise_interval"][::-1]]
    assert "tells nothing" in outcome.stderr and "unfinished, with 2 images" in outcome.stderr
    assert (run.folder / "corrections.csv").read_text() == "row,label,corrected\n1,0,7\n12,1,4\n"
    assert "2 labels confirmed wrong" in Path(outcome.json["report"]).read_text("utf-8")


def test_a_review_of_every_row_is_exact():
    run = staged_run()
    lines = [(r + 1, r % 10, "", "suspect" if r < 6 else "random") for r in range(1, 60)]
    review = judge_review(run, write_review(run, [(1, 1, 1, "suspect"), *lines]))
    assert review.noise.interval == (1 / 60, 1 / 60)
    assert "tells nothing" not in str(review)


def test_a_review_that_a_spreadsheet_saved_again_reads_the_same():
    run = staged_run(classes=["007", "0.5", "true", "=x"])
    stamp = review_stamp(run.fingerprint, 6)
    Path("saved.csv").write_text(
        "\ufeffMy review;;;;;\r\nGroup;Row;Answer;Second answer;Review;Notes\r\n;;;;;\r\n"
        f"suspect;4,0;7;7;{stamp};\r\nsuspect;1;0,5;0,5;{stamp};odd\r\n"
        f"suspect;2;TRUE;TRUE;{stamp};\r\nsuspect;3;=x;'=x;{stamp};\r\n",
        encoding="utf-8",
    )
    corrected = [(c.row, c.corrected) for c in judge_review(run, "saved.csv").confirmed]
    assert corrected == [(1, "0.5"), (2, "true"), (3, "=x"), (4, "007")]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([(1, "seven", "", "suspect")], "line 2: the answer 'seven' is not one of the classes"),
        ([(61, 1, "", "random")], "line 2: the row is '61'"),
        ([("1.000", 1, "", "random")], "thousands separator"),
        ([(1, 1, "", "suspect")] * 2, "line 3: row 1 again"),
        ([(1, 1, "", "mine")], "line 2: the group was changed"),
        ([(1, "", 1, "suspect")], "a second answer without a first"),
        ([(1, "", "", "suspect")], "no image has an answer"),
        ([(row, 1, "", "suspect") for row in range(1, 8)], "more `suspect` rows"),
    ],
)
def test_a_damaged_review_is_refused(lines, message):
    run = staged_run()
    with pytest.raises(UserError, match=message):
        judge_review(run, write_review(run, lines))


def test_the_wrong_file_is_refused_before_anything_is_written():
    run, other = staged_run(), staged_run("other", rows=62)
    for file, message in (
        (write_review(other, [(1, 1, 1, "suspect")]), "a review of other data"),
        (write_suspects(evaluate(other)), "not a review, as it has no column `answer`"),
        ("absent.csv", "cannot be read"),
    ):
        assert message in refusal("evaluate-cv", "--run", "staged", "--review", file)
    assert not (run.folder / "report.html").exists()
