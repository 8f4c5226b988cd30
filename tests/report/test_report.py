"""report.html, as text and in a browser."""

import csv
import html
import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from staging import staged_run
from support import digits

from digit_recognizer import write_report
from digit_recognizer.analysis.blending import blend
from digit_recognizer.analysis.evaluation import evaluate
from digit_recognizer.analysis.review import judge_review
from digit_recognizer.analysis.suspects import review_queue
from digit_recognizer.report.cards import cards
from digit_recognizer.store.run import Run

BROWSERS = ("chromium", "chromium-browser", "google-chrome", "chrome")


def page_text(run):
    return write_report(run).read_text("utf-8")


def test_evaluate_cv_writes_the_report_without_torch(trained):
    script = (
        "import sys; from digit_recognizer.cli import digits;"
        "words = 'evaluate-cv --no-tta --margin 0.2 --write-submission';"
        "digits(words.split(), standalone_mode=False);"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
    run = Run(Path("artifacts/tiny"))
    text = (run.folder / "report.html").read_text("utf-8")
    order = "verdicts intervals curves confusion calibration errors labels reproduce review"
    assert re.findall(r'<section id="(\w+)"', text) == order.split()
    assert f"{run.oof_accuracy.value:.2%}" in text and "on the answer key" in text
    assert (
        run.command in html.unescape(text)
        and "--run tiny --no-tta --margin 0.2 --write-submission<" in text
    )
    assert "upload is <code>submission_cv.csv<" in text and ">without test-time" in text
    assert run.record["versions"]["torch"] in text
    suspects = (run.folder / "suspects.csv").read_text().splitlines()
    assert len(suspects) == 1 + run.oof_accuracy.errors

    assert "upload is <code>submission_cv.csv<" in page_text(run)  # which writes none
    Path("submission_cv.csv").write_text("another run's")
    (copy,) = run.folder.glob("submissions/*.csv")
    assert f"upload is <code>{copy}<" in page_text(run)
    copy.with_suffix(".json").write_text('{"members": 3, "tta": false}')  # as before a second seed
    assert "no file to upload yet" in page_text(run)


def test_the_card_on_seeds_says_what_holds_against_each():
    judged = evaluate(staged_run())
    tie = replace(judged.against_seeds[0], interval_90=(0, 0))
    win = replace(tie, p=0.001, difference=0.1)
    for against, kind, headline, detail in (
        ([win, win], "better", "Averaging 2 seeds helps", "clearly better than each seed"),
        ([win, tie], "mixed", "better than 1 of them", "than seed 0, and as good as seed 1"),
        ([win, tie, win, win], "mixed", "better than 3 of them", "than seeds 0, 2 and 3, and as"),
    ):
        card = cards(replace(judged, tta=None, against_seeds=against), 0, None)[0]
        assert card.kind == kind and headline in card.headline and detail in card.detail


def test_the_card_on_tta_claims_no_mirror():
    card = cards(evaluate(staged_run()), 0, None)[0]
    assert "Test-time augmentation" in card.headline and "mirror" not in card.detail


def test_a_figure_of_two_classes_does_not_call_their_f1_micro():
    judged = evaluate(staged_run(classes="ab").judged_by("f1"))
    assert judged.plot()["cv_verdicts"].axes[0].get_xlabel().startswith("gain in F1\n")


def test_a_perfect_run_of_one_seed_has_a_report():
    text = page_text(staged_run(errors=0, seeds=1))
    assert "With one seed there is nothing" in text and "None: every prediction" in text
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


def test_a_file_that_cannot_be_written_stops_neither_the_judging_nor_the_others(undrawn):
    # Permissions would not stop root, but a folder in the file's place stops everyone.
    (staged_run().folder / "suspects.csv").mkdir()
    outcome = digits("evaluate-cv", "--run", "staged", "--json")
    assert outcome.json["suspects_file"] is None and outcome.json["oof_errors"] == 6
    assert "No list of suspects was written" in outcome.stderr
    assert Path(outcome.json["report"]).is_file()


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
    # The page drops a press that comes too soon, so each look at the clock takes `pace` ms.
    context.add_init_script("pace = 1000; now = 0; Date.now = () => (now += pace);")

    def open_report(run, page=None):
        page = page or context.new_page()
        address = write_report(run).resolve().as_uri()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda r: r.is_navigation_request() or problems.append(r.url))
        page.goto(address)
        return page

    yield open_report
    context.close()
    assert not problems


def click(page, selector):
    """Without the mouse, which takes several frames to find a button."""
    page.dispatch_event(selector, "click")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(str(key))


def saved_review(page):
    with page.expect_download() as download:
        click(page, "#review-save")
    download.value.save_as("review.csv")
    return list(csv.DictReader(Path("review.csv").read_text("utf-8-sig").splitlines()))


def test_the_review_from_key_press_to_noise_rate(opened):
    run = staged_run(rows=20)
    page, queue = opened(run), [entry.row for entry in review_queue(evaluate(run))]
    row_of = {
        item["picture"]: item["row"] - 1
        for item in page.evaluate("JSON.parse(document.getElementById('review-data').text).items")
    }
    # Row 0 is mislabelled, a finger slips on row 1, and row 2 is unreadable.
    first, second = {0: 7, 1: 8, 2: "Space"}, {0: 7}

    def answer(answers):
        picture, text = page.evaluate(
            "[document.getElementById('review-picture').src, document.body.innerText]"
        )
        views.append(re.sub(r"\d+ of 20", "", text))
        press(page, answers.get(row_of[picture], row_of[picture] % 10))
        return row_of[picture]

    assert page.locator("main img").count() and not page.locator("main img:visible").count()
    click(page, ".open-review")
    press(page, 5, "x", "Backspace")
    views = []
    assert [answer(first) for _ in queue] == queue
    assert len(set(views)) == 1 and "label" not in views[0]  # all have the same text round them

    again = []
    while page.inner_text("#review-round") == "Second look":
        again.append(answer(second))
    assert set(again) > {0, 1} and 2 not in again and len(again) <= 4

    assert len(saved := saved_review(page)) == 20 and str(Path.cwd()) in page.inner_text(
        "#review-done"
    )
    write_report(run, review="review.csv")
    review = judge_review(run, "review.csv")
    assert [vars(fix) for fix in review.confirmed] == [{"row": 1, "label": "0", "corrected": "7"}]
    assert review.noise.interval == (1 / 20, 2 / 20)

    page.evaluate("localStorage.clear()")  # as in another browser
    opened(staged_run("later", rows=20, errors=9), page)
    assert "1 label confirmed wrong" in page.inner_text("#verdicts")
    assert page.locator("main img:visible").count() > 9 and saved_review(page) == saved


def test_no_answer_is_lost_or_given_unseen(opened):
    run = staged_run()
    page, other_tab = opened(run), opened(run)
    rows = ",".join(str(entry.row + 1) for entry in review_queue(evaluate(run)))
    earlier = [f"data-{run.fingerprint}-suspects-6:{rows}", '[{"round":1,"index":0,"answer":9}]']
    page.evaluate(f"localStorage.setItem(...{json.dumps(earlier)})")
    page.reload()
    for tab in (page, other_tab):
        click(tab, ".open-review")
    press(page, 1, 2)
    other_tab.wait_for_selector("text=4 of 60")
    press(other_tab, 3)
    page.wait_for_selector("text=5 of 60")

    page.evaluate("pace = 0; now += 1000")
    press(page, 4, 4)
    page.dblclick("#review-classes button")
    page.evaluate("pace = 1000")
    page.go_back()
    assert page.inner_text(".open-review") == "Continue your review (6 of 60 answered)"

    opened(staged_run("more", errors=30, seeds=3), page)  # it has other suspects
    saved = saved_review(page)
    assert [line["answer"] for line in saved[:7]] == [*"912340", ""]
    assert ",".join(line["row"] for line in saved) == rows
    assert judge_review(run, "review.csv").strata["suspect"].rows == 6


def test_long_labels_are_typed_and_a_review_can_finish_early(opened):
    classes = ["cat", "cattle", 'say "a, b"', "=1+1", "cannot tell", "猫;"]
    run = staged_run(classes=classes, shape=(3, 6, 9))
    page, queue = opened(run), [entry.row for entry in review_queue(evaluate(run))]
    click(page, ".open-review")
    press(page, "Enter")  # nothing is chosen yet
    for text in ("CAT", "catt", 'say "', "=", "can", "猫"):
        page.keyboard.type(text)
        press(page, "Enter")
    click(page, "#review-stop")
    assert page.inner_text("#review-round") == "Second look"
    while page.is_visible("#review-picture"):
        press(page, "ArrowDown", "ArrowDown", "Enter")
    answers = [line["answer"] for line in saved_review(page)[:7]]
    assert answers == ["cat", "cattle", 'say "a, b"', "'=1+1", "cannot tell #5", "猫 #6", ""]
    review = judge_review(run, "review.csv")
    assert (review.reviewed, review.unanswered, review.seen_once) == (6, 54, 0)
    assert len(review.confirmed) == (run.labels[queue[1]] != 1)
    click(page, "#review-resume")
    assert page.inner_text("#review-count") == "7 of 60"
    for screen in ("Finished", "Second look"):  # each undo shows what it took back
        click(page, "#review-undo")
        assert page.inner_text("#review-round") == screen


def test_users_text_stays_text_and_fits_a_phone(opened):
    classes = ["</script><b id=x>", "<!--<script>", "{{ 7 * 7 }}", "w" * 90, *"abcdefghijklmnopqrs"]
    page = opened(staged_run("<script>", classes))
    page.set_viewport_size({"width": 360, "height": 740})
    click(page, "#labels summary")
    assert page.inner_text("h1") == "<script>" and classes[0] in page.inner_text("#labels")
    assert '--run "<script>"' in page.inner_text("#reproduce")
    assert page.evaluate("[...document.querySelectorAll('main img')].every(i => i.naturalWidth)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    click(page, ".open-review")
    assert page.locator("#review-classes button").all_inner_texts()[:3] == classes[:3]
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert not page.locator("#x").count()
