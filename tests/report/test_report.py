"""report.html, as text and in a browser."""

import csv
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from staging import staged_run
from support import digits

from digit_recognizer import write_report
from digit_recognizer.analysis.blending import blend
from digit_recognizer.analysis.evaluation import evaluate
from digit_recognizer.analysis.review import judge_review
from digit_recognizer.analysis.suspects import review_queue
from digit_recognizer.store.run import Run

BROWSERS = ("chromium", "chromium-browser", "google-chrome", "chrome")


def page_text(run):
    return write_report(run).read_text("utf-8")


def test_evaluate_cv_writes_the_report_without_torch(trained):
    script = (
        "import sys; from digit_recognizer.cli import digits;"
        "digits(['evaluate-cv', '--no-tta', '--margin', '0.2'], standalone_mode=False);"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
    run = Run(Path("artifacts/tiny"))
    text = (run.folder / "report.html").read_text("utf-8")
    order = "verdicts intervals curves confusion calibration errors labels reproduce review"
    assert re.findall(r'<section id="(\w+)"', text) == order.split()
    assert f"{run.oof_accuracy.value:.2%}" in text and "on the answer key" in text
    assert run.command in text and "evaluate-cv --run tiny --no-tta --margin 0.2<" in text
    assert run.record["versions"]["torch"] in text
    suspects = (run.folder / "suspects.csv").read_text().splitlines()
    assert len(suspects) == 1 + run.oof_accuracy.errors


def test_a_perfect_run_of_one_seed_has_a_report():
    text = page_text(staged_run(errors=0, seeds=1))
    assert "One seed makes no ensemble" in text and "None: every out-of-fold prediction" in text
    assert not re.search(r"\b(nan|inf)\b", re.sub(r"base64,[^\"]*", "", text))


def test_a_blend_reports_how_each_part_was_trained():
    parts = [staged_run("first"), staged_run("second", errors=3, seeds=1)]
    text = page_text(blend(parts, asked="equal"))
    assert "A blend of first, second" in text and "each of 6 models" in text
    assert all(part.command in text for part in parts) and "digits blend first second" in text


@pytest.mark.parametrize("shape", [(3, 128, 128), (2, 1, 3000)])
def test_the_report_stays_small_whatever_the_data(shape):
    classes = [f"{i} {'語' * 300}" for i in range(300)]
    run = staged_run(classes=classes, rows=600, errors=400, shape=shape)
    assert write_report(run).stat().st_size < 3_000_000


def test_a_run_folder_that_cannot_be_written_is_still_judged():
    # Permissions would not stop root, but a folder in the file's place stops everyone.
    (staged_run().folder / "suspects.csv").mkdir()
    outcome = digits("evaluate-cv", "--run", "staged", "--json")
    assert outcome.json["report"] is None and outcome.json["oof_errors"] == 6
    assert "No report was written" in outcome.stderr


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    program = next(filter(None, map(shutil.which, BROWSERS)), None)
    if not program:
        pytest.skip(f"no browser: none of {', '.join(BROWSERS)} is on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def opened(browser):
    """Opens a run's report, offline. A script error, or a request for anything, fails the test."""
    context, problems = browser.new_context(offline=True), []

    def open_report(run):
        page = context.new_page()
        address = write_report(run).resolve().as_uri()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda r: r.is_navigation_request() or problems.append(r.url))
        page.goto(address)
        return page

    yield open_report
    context.close()
    assert not problems


def press(page, *keys):
    for key in keys:
        page.keyboard.press(str(key))


def saved_review(page):
    with page.expect_download() as download:
        page.click("#review-save")
    download.value.save_as("review.csv")
    return list(csv.DictReader(Path("review.csv").read_text("utf-8-sig").splitlines()))


def test_the_review_from_key_press_to_noise_rate(opened):
    run = staged_run(rows=20)
    page, queue = opened(run), review_queue(evaluate(run))[0].tolist()
    row_of = {
        item["picture"]: item["row"] - 1
        for item in page.evaluate("JSON.parse(document.getElementById('review-data').text).items")
    }
    # Row 0 is mislabelled, a finger slips on row 1, and row 2 is unreadable.
    first, second = {0: 7, 1: 8, 2: "Space"}, {0: 7}

    def answer(answers):
        row = row_of[page.get_attribute("#review-picture", "src")]
        press(page, answers.get(row, row % 10))
        return row

    page.click(".open-review")
    press(page, 5, "x", "Backspace")
    views, shown = set(), []
    for number in range(1, 21):
        views.add(page.inner_text("body").replace(f"{number} of 20", ""))
        shown.append(answer(first))
        if number == 10:
            page.reload()
            page.click(".open-review")
    assert shown == queue
    assert len(views) == 1 and "label" not in views.pop()  # every image has the same text round it

    again = []
    while page.inner_text("#review-round") == "Second look":
        again.append(answer(second))
    assert set(again) > {0, 1} and 2 not in again and len(again) <= 4

    assert len(saved_review(page)) == 20
    review = digits("evaluate-cv", "--run", "staged", "--review", "review.csv", "--json").json
    assert review["review"]["corrections"] == [{"row": 1, "label": "0", "corrected": "7"}]
    assert review["review"]["noise_interval"] == [1 / 20, 2 / 20]


def test_long_labels_are_typed_and_a_review_can_finish_early(opened):
    classes = ["cat", "cattle", 'say "a, b"', "=1+1", "cannot tell", "猫;"]
    run = staged_run(classes=classes, shape=(3, 6, 9))
    page, queue = opened(run), review_queue(evaluate(run))[0]
    page.click(".open-review")
    press(page, "Enter")  # nothing is chosen yet
    for text in ("CAT", "catt", 'say "', "=", "can", "猫"):
        page.keyboard.type(text)
        press(page, "Enter")
    page.click("#review-stop")
    assert page.inner_text("#review-round") == "Second look"
    while page.is_visible("#review-picture"):
        press(page, "ArrowDown", "ArrowDown", "Enter")
    answers = [line["answer"] for line in saved_review(page)[:7]]
    assert answers == ["cat", "cattle", 'say "a, b"', "'=1+1", "cannot tell #5", "猫 #6", ""]
    review = judge_review(run, "review.csv")
    assert (review.reviewed, review.unanswered, review.seen_once) == (6, 54, 0)
    assert len(review.confirmed) == (run.labels[queue[1]] != 1)
    page.click("#review-resume")
    assert page.inner_text("#review-count") == "7 of 60"


def test_users_text_stays_text_and_fits_a_phone(opened):
    classes = ["</script><b id=x>", "<!--<script>", "{{ 7 * 7 }}", "w" * 90, *"abcdefghijklmnopqrs"]
    page = opened(staged_run("<script>", classes))
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.inner_text("h1") == "<script>" and classes[0] in page.inner_text("#labels")
    assert "--run '<script>'" in page.inner_text("#reproduce")
    assert page.evaluate("[...document.querySelectorAll('main img')].every(i => i.naturalWidth)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.click(".open-review")
    assert page.locator("#review-classes button").all_inner_texts()[:3] == classes[:3]
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert not page.locator("#x").count()
