"""Suspects, the noise rate, and reading a review. test_report.py has the review's page."""

import csv
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from staging import staged_run
from support import digits, refusal, write_csv

from digit_recognizer.analysis.evaluation import evaluate
from digit_recognizer.analysis.review import data_name, judge_review, kept_review
from digit_recognizer.analysis.suspects import review_queue, write_suspects
from digit_recognizer.core.errors import UserError
from digit_recognizer.datasets.review_file import COLUMNS, review_stamp
from digit_recognizer.report.publishing import review_of
from digit_recognizer.stats.labels import Stratum, noise_rate, rank_labels
from digit_recognizer.store.writing import write_run

pytestmark = pytest.mark.usefixtures("undrawn")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """For the tests that only read it."""
    return staged_run(tmp_path_factory.mktemp("staged"))


def write_review(run, lines, suspects=6):
    stamp = review_stamp(data_name(run), suspects)
    return write_csv("review.csv", COLUMNS, [[*line, stamp] for line in lines])


def whole(lines, answer=lambda row: ""):
    """With a line for each other row of a staged run, as the page saves it."""
    rest = sorted(set(range(1, 61)) - {line[0] for line in lines})
    return [*lines, *((r, answer(r), "", "suspect" if r <= 6 else "random") for r in rest)]


def its_label(row):
    return (row - 1) % 10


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
    queue = review_queue(evaluate(staged_run(rows=1000, errors=300)))
    rows = np.array([entry.row for entry in queue])
    is_suspect = np.array([entry.group == "suspect" for entry in queue])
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
    ]
    outcome = digits(
        "evaluate-cv", "--run", "staged", "--review", write_review(run, whole(lines)), "--json"
    )
    review = outcome.json["review"]
    assert review["strata"] == {
        "suspect": {"rows": 6, "reviewed": 6, "wrong": 1, "undecided": 4},
        "random": {"rows": 54, "reviewed": 2, "wrong": 1, "undecided": 0},
    }
    assert [review[key] for key in ("confirmed", "unclear", "seen_once")] == [2, 3, 1]
    assert review["noise_rate"] is None  # row 5 has yet to be decided
    assert review["ceiling_interval"] == [1 - end for end in review["noise_interval"][::-1]]
    assert "still to come for 1 image" in outcome.stderr and "52 images to go" in outcome.stderr
    assert "Next: continue the review in" in outcome.stderr
    assert (run.folder / "corrections.csv").read_text() == "row,label,corrected\n1,0,7\n12,1,4\n"
    assert "2 labels confirmed wrong so far" in Path(outcome.json["report"]).read_text("utf-8")

    lines[4] = (5, 7, 4, "suspect")
    decided = judge_review(run, write_review(run, whole(lines)))
    assert decided.noise.estimate == pytest.approx((1 + 54 / 2) / 60)
    assert "best estimate is 46.67%" in str(decided) and "tells nothing" in str(decided)


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        (whole([(1, 7, "", "suspect")], its_label), "second look is still to come for 1 image"),
        (whole([], lambda row: "cannot tell"), "Too few images are decided"),
    ],
)
def test_what_is_undecided_does_not_read_as_no_wrong_labels(run, lines, said):
    review = judge_review(run, write_review(run, lines))
    assert review.noise.estimate is None and said in str(review)
    assert "0 labels" not in str(review) and "%" not in str(review)


def test_a_filtered_file_confirms_its_rows_and_gives_no_rate(run):
    lines = [(row, 9, 9, "suspect" if row <= 6 else "random") for row in (1, 2, 11, 12, 13)]
    review = judge_review(run, write_review(run, lines))
    assert (review.noise.estimate, review.noise.interval) == (None, (5 / 60, 1))
    assert len(review.confirmed) == 5 and "lacks 55 lines" in str(review)


def test_a_review_stays_with_the_data_and_a_shorter_one_does_not_replace_it(capsys):
    run = staged_run()
    judged, lines = evaluate(run), [(1, 7, 7, "suspect"), (2, "cannot tell", "", "suspect")]
    given = review_of(judged, write_review(run, whole(lines, its_label)))
    assert review_of(judged, write_review(run, whole(lines))).reviewed == 2
    assert "has more answers than review.csv" in capsys.readouterr().err
    Path("review.csv").unlink()

    other = evaluate(staged_run("other", errors=20, seeds=3))
    assert review_of(other, None).file == given.file
    assert review_queue(other, given.file) == given.file.entries

    def with_data(name, **changes):
        task = replace(run.task, **changes)
        return write_run(Path("artifacts", name), run.plan, task, run.split, "cpu")

    new_test = with_data("new", test_images=run.task.train_images[:1], test_ids=np.array(["1"]))
    assert new_test.fingerprint != run.fingerprint and kept_review(new_test).file == given.file
    assert kept_review(with_data("relabelled", labels=run.labels[::-1])) is None


def test_a_review_of_every_row_is_exact(run):
    review = judge_review(run, write_review(run, whole([(1, 1, 1, "suspect")], its_label)))
    assert review.noise.interval == (1 / 60, 1 / 60)
    assert "tells nothing" not in str(review)


def test_a_review_that_a_spreadsheet_saved_again_reads_the_same():
    run = staged_run(classes=["007", "0.5", "true", "=x"])
    stamp = review_stamp(run.fingerprint, 6)  # as earlier versions wrote it
    Path("saved.csv").write_text(
        "\ufeffMy review;;;;;\r\nGroup;Row;Answer;Second answer;Review;Notes\r\n;;;;;\r\n"
        f"suspect;4,0;7;7;{stamp};\r\nsuspect;1;0,5;0,5;{stamp};odd\r\n"
        f"suspect;2;TRUE;TRUE;{stamp};\r\nsuspect;3;=x;'=x;{stamp};\r\n",
        encoding="utf-8",
    )
    corrected = [(c.row, c.corrected) for c in judge_review(run, "saved.csv").confirmed]
    assert corrected == [(1, "0.5"), (2, "true"), (3, "=x"), (4, "007")]
    assert review_of(evaluate(run), "saved.csv").confirmed == kept_review(run).confirmed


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
def test_a_damaged_review_is_refused(run, lines, message):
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
