"""The real client against a loopback server, with a temporary home and dummy credentials."""

import base64
import importlib.util
import io
import json
import os
import shutil
import socket
import sys
import time
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
from fake_kaggle import HANG_UP, CutShort, FakeKaggle
from support import TINY, digits, refusal, write_competition, write_csv

import digit_recognizer as dr
from digit_recognizer.core.files import alone
from digit_recognizer.kaggle import client, sending
from digit_recognizer.store.run import Run
from digit_recognizer.store.writing import write_run

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("kaggle"), reason="needs the extra")

KEY = "dummy0key0123456789"
FILE = "submission.csv"
PENDING = {"status": "PENDING"}
ALLOWANCE = "Your team has used its daily Submission allowance (5) today"


@pytest.fixture(autouse=True)
def kaggle(monkeypatch, tmp_path):
    server, connect = FakeKaggle(), socket.socket.connect

    def guarded(self, address):
        if address != server.server_address:
            pytest.fail(f"a test tried to reach {address}")
        return connect(self, address)

    monkeypatch.setattr(socket.socket, "connect", guarded)
    for name in list(os.environ):
        if name.upper().startswith(("KAGGLE", "XDG_", "VERBOSE")) or "PROXY" in name.upper():
            monkeypatch.delenv(name)
    home = str(tmp_path / "home")
    settings = {"HOME": home, "USERPROFILE": home, "NO_PROXY": "*"}
    settings |= {"KAGGLE_USERNAME": "someone", "KAGGLE_KEY": KEY}
    for name, value in (settings | {"KAGGLE_API_ENVIRONMENT": "LOCALHOST"}).items():
        monkeypatch.setenv(name, value)
    from kagglesdk import kaggle_env

    for environment in kaggle_env.KaggleEnv:
        monkeypatch.setitem(kaggle_env._env_to_endpoint, environment, server.url)
    monkeypatch.setattr(sending, "FIRST_PAUSE", 0.001)
    yield server
    server.shutdown()
    server.server_close()


def zipped(folder):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for file in sorted(Path(folder).iterdir()):
            archive.write(file, file.name)
    return content.getvalue()


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return write_competition(tmp_path_factory.mktemp("files"), key=False)


@pytest.fixture
def hosted(kaggle, files):
    kaggle.archives = dict.fromkeys(["digit-recognizer", "Other-Digits"], zipped(files))


@pytest.fixture
def foreign(files):
    """Kaggle's files in data/, and a submission from another tool."""
    shutil.copytree(files, "data")
    write_csv(FILE, ["ImageId", "Label"], [(row, row % 10) for row in range(1, 61)])


def change_run_data(**changes):
    run = Run(Path("artifacts/tiny"))
    write_run(run.folder, run.plan, replace(run.task, **changes), run.split, "cpu")


@pytest.fixture
def own(trained):
    """The run `tiny` and its submission, as if its data had come with no answer key."""
    Path("data/solution.csv").unlink()
    change_run_data(answers=None)
    digits("predict", "--device", "cpu")


def failure(*words):
    outcome = digits(*words, status=1)
    assert outcome.stdout == ""
    return outcome.stderr.strip().splitlines()[-1]


def contents(folder):
    return {file.name: file.read_bytes() for file in Path(folder).glob("[!.]*")}


@pytest.fixture
def load():
    """What every command does with --data, without the command's own work."""
    return lambda: dr.load("kaggle")


def test_download_unpacks_once_and_restores_a_deleted_file(kaggle, hosted, files, load):
    assert digits("data", "--data", "kaggle", "--json").json["train_rows"] == 300
    assert contents("data") == contents(files)
    load()
    assert kaggle.calls.count("DownloadDataFiles") == 1
    Path("data/test.csv").unlink()
    load()
    assert contents("data") == contents(files)


def test_download_leaves_other_data_alone(kaggle, hosted, load):
    load()
    other = refusal("data", "--data", "kaggle", "--competition", "Other-Digits")
    assert "holds digit-recognizer" in other
    write_csv("data/train.csv", ["label", "pixel0"], [(1, 2)])
    before, calls = contents("data"), list(kaggle.calls)
    assert "train.csv is not from a download" in refusal("data", "--data", "kaggle")
    Path("data/.kaggle-download.json").unlink()
    assert "is not from a download" in refusal("train", "--data", "kaggle")
    assert (contents("data"), kaggle.calls) == (before, calls)


def test_a_damaged_download_leaves_nothing(kaggle, hosted):
    archive = bytearray(kaggle.archives["digit-recognizer"])
    archive[-5000] ^= 1  # in the last file, so the others are unpacked by then
    kaggle.archives["digit-recognizer"] = bytes(archive)
    assert "not a whole zip" in failure("data", "--data", "kaggle")
    assert not Path("data").exists()


def test_mistakes_in_naming_a_download(kaggle):
    assert "add --data kaggle" in refusal("eda", "--competition", "other")
    assert "give the name" in refusal("data", "--data", "kaggle", "--competition", "../up")
    assert "Kaggle has no typo" in refusal("data", "--data", "kaggle", "--competition", "typo")
    kaggle.faults["DownloadDataFiles"] = 403, {}
    assert "competitions/digit-recognizer/rules" in refusal("data", "--data", "kaggle")
    denied = refusal("data", "--data", "kaggle", "--competition", "typo")
    assert denied.index("correct --competition") < denied.index("typo/rules")


def test_a_download_that_breaks_off_says_so_and_goes_on(kaggle, hosted, files, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    answers = [(200, CutShort(kaggle.archives["digit-recognizer"]))]
    kaggle.faults["digit-recognizer.zip"] = lambda _: answers and answers.pop()
    assert "broke off" in digits("data", "--data", "kaggle").stderr
    assert contents("data") == contents(files)


def test_from_download_to_recorded_score(kaggle, hosted):
    source = "--data", "kaggle", "--competition", "Other-Digits"
    trained = digits("train-cv", *TINY, *source, "--folds", 2, "--seeds", 1, "--run", "mine")
    digits("predict", "--device", "cpu")
    assert set(kaggle.calls) == {"DownloadDataFiles", "Other-Digits.zip"}
    shutil.rmtree("data")  # the run alone must know its competition
    kaggle.scorings[:0] = [PENDING, PENDING]

    printed = digits("submit", FILE, "-m", "first try").stdout
    (made,) = kaggle.submissions
    assert (made["competitionName"], made["submissionDescription"]) == ("Other-Digits", "first try")
    assert made["content"] == Path(FILE).read_bytes()
    oof = Run(Path("artifacts/mine")).oof_accuracy
    assert str(oof) in trained.stdout
    public_line, oof_line, caveat = printed.splitlines()[1:]
    assert "Public score   95.000% (95% interval 86.299 to 98.285)" in public_line  # Wilson's
    assert f"OOF estimate   {oof}" in oof_line
    assert "all 60 test rows are public" in caveat

    calls = list(kaggle.calls)
    result = digits("submit", FILE, "--json", "--public-share", 1 / 3).json
    assert kaggle.calls == calls
    assert (result["run"], result["uploaded"], result["public_rows"]) == ("mine", False, 20)
    assert result["public_interval"] == pytest.approx([0.7639, 0.9911], abs=1e-4)
    assert result["oof_accuracy"] == oof.value
    (record,) = Path("artifacts/mine/submissions").glob("*.json")
    record = json.loads(record.read_text())
    assert record["members"] == 2
    assert [(s["ref"], s["public_score"]) for s in record["kaggle"]] == [(101, 0.95)]


def resave(change=lambda rows: rows):
    """As a spreadsheet might: sorted otherwise, with a BOM, semicolons and CRLF."""
    header, *rows = Path(FILE).read_text().replace(",", ";").splitlines()
    Path("saved.csv").write_bytes("\r\n".join([header, *change(rows)[::-1]]).encode("utf-8-sig"))
    return "saved.csv"


def test_a_resaved_file_is_traced_and_sent_as_plain_csv(kaggle, own):
    assert digits("submit", resave(), "--json").json["run"] == "tiny"
    assert not digits("submit", FILE, "--json").json["uploaded"]
    (made,) = kaggle.submissions
    assert sorted(made["content"].splitlines()) == sorted(Path(FILE).read_bytes().splitlines())


def test_a_run_elsewhere_is_named_by_flag(own):
    shutil.move("artifacts/tiny", "moved")
    assert digits("submit", FILE, "--run", "moved", "--json").json["run"] == "moved"
    write_csv("other.csv", ["ImageId", "Label"], [(row, row % 10) for row in range(1, 61)])
    assert "did not write" in refusal("submit", "other.csv", "--run", "moved")


def test_practice_files_are_refused(kaggle, trained, files):
    digits("predict", "--device", "cpu")
    assert "practice data" in refusal("submit", FILE)
    assert "practice data" in refusal("submit", resave(), "--data", files)
    edited = resave(lambda rows: [f"1;{(int(rows[0][-1]) + 1) % 10}", *rows[1:]])
    assert "nearly repeats" in refusal("submit", edited, "--data", files)
    shutil.rmtree("artifacts")
    assert "answer key" in refusal("submit", FILE)
    assert "practice data (demo" in refusal("submit", FILE, "--data", "demo")
    assert kaggle.calls == []


def test_a_run_that_trained_on_the_test_images_is_refused(kaggle, own):
    change_run_data(test_images=Run(Path("artifacts/tiny")).task.train_images[:60])
    assert "60 of the 60 test images are also training" in refusal("submit", FILE)
    assert kaggle.calls == []


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [("ImageId", "id", "header"), ("60,0\n", "", "60 is missing"), ("60,0", "60,0.5", "'0.5'")],
)
def test_a_malformed_file_is_never_sent(kaggle, foreign, old, new, cause):
    Path(FILE).write_text(Path(FILE).read_text().replace(old, new))
    assert cause in refusal("submit", FILE)
    assert kaggle.calls == []


def test_another_tools_file_needs_data_to_be_checked_against(kaggle, foreign, hosted):
    shutil.rmtree("data")
    assert "--data kaggle" in refusal("submit", FILE)
    assert "no run here wrote this file" in digits("submit", FILE, "--data", "kaggle").stdout
    digits("submit", FILE, "--competition", "class")
    assert [s["competitionName"] for s in kaggle.submissions] == ["digit-recognizer", "class"]


@pytest.mark.parametrize(
    ("call", "fault", "status", "words"),
    [
        ("StartSubmissionUpload", (401, {}), 2, "rejected the credentials"),
        ("StartSubmissionUpload", (403, {}), 2, "Accept its rules"),
        ("StartSubmissionUpload", (503, b"<html>"), 1, "no submission was spent"),
        ("StartSubmissionUpload", (200, b"<html>"), 1, "no submission was spent"),
        ("StartSubmissionUpload", HANG_UP, 1, "Check the network"),
        ("Upload", (500, {}), 1, "The upload failed"),
        ("Upload", HANG_UP, 1, "The upload failed"),
        ("CreateSubmission", (400, {"code": 400, "message": ALLOWANCE}), 1, "is spent"),
        ("CreateSubmission", (400, {"error": {"message": ALLOWANCE}}), 1, "is spent"),
        ("CreateSubmission", (200, {"code": 400, "message": ALLOWANCE}), 1, "is spent"),
        ("CreateSubmission", (400, {"message": "Notebooks only"}), 1, "Notebooks only"),
    ],
)
def test_a_failure_that_spent_nothing_can_be_retried(kaggle, foreign, call, fault, status, words):
    kaggle.faults[call] = fault
    outcome = digits("submit", FILE, status=status)
    assert words in outcome.stderr
    assert (outcome.stdout, kaggle.submissions, kaggle.calls.count(call)) == ("", [], 1)
    kaggle.faults.clear()
    assert digits("submit", FILE, "--json").json["uploaded"]


def test_a_silent_server_does_not_hang_the_command(kaggle, foreign, monkeypatch):
    monkeypatch.setattr(client, "SECONDS_OF_SILENCE", 0.1)
    kaggle.faults["StartSubmissionUpload"] = lambda _: time.sleep(1) or HANG_UP
    assert "ReadTimeout" in failure("submit", FILE)


def test_a_scoring_error_is_reported_and_not_resent(kaggle, foreign):
    kaggle.scorings = [{"status": "ERROR", "errorDescription": "Evaluation Exception: bad id"}]
    for _ in range(2):
        assert "could not score submission.csv (submission 101): Eval" in failure("submit", FILE)
    assert len(kaggle.submissions) == 1


def test_only_again_spends_a_second_submission(kaggle, foreign):
    digits("submit", FILE)
    assert "Nothing was uploaded" in digits("submit", FILE, "-m", "other words").stdout
    shutil.rmtree("artifacts")  # Kaggle's own list still knows
    assert digits("submit", FILE, "--json").json["ref"] == 101
    assert digits("submit", FILE, "--again", "--json").json["ref"] == 102


def test_waiting_goes_on_after_a_timeout_and_after_ctrl_c(kaggle, foreign, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    kaggle.scorings.insert(0, PENDING)
    assert "has no score after 0 s" in failure("submit", FILE, "--timeout", 0)
    with monkeypatch.context() as patched:
        patched.setattr(client.Client, "scoring", interrupt)
        assert "Stopped" in failure("submit", FILE)
    hiccups = [(404, {}), (502, b""), HANG_UP]
    kaggle.faults["GetSubmission"] = lambda _: hiccups and hiccups.pop()
    assert digits("submit", FILE, "--json").json["public_score"] == 0.95
    assert (hiccups, len(kaggle.submissions)) == ([], 1)


@pytest.mark.parametrize("lost", [HANG_UP, (502, b""), (200, {"message": "Thanks"})])
def test_a_submission_whose_answer_was_lost_is_found(kaggle, foreign, lost):
    kaggle.faults["CreateSubmission"] = lambda r: (
        kaggle.usual_answer("CreateSubmission", r) and lost
    )
    assert "may have been made" in failure("submit", FILE)
    kaggle.faults = {"ListSubmissions": (500, {})}
    assert "list cannot be read" in failure("submit", FILE)
    kaggle.faults.clear()
    assert digits("submit", FILE, "--json").json["ref"] == 101
    assert len(kaggle.submissions) == 1


def test_an_unconfirmed_submission_is_not_taken_for_an_earlier_one(kaggle, foreign):
    digits("submit", FILE)
    kaggle.faults["CreateSubmission"] = HANG_UP
    failure("submit", FILE, "--again")
    kaggle.faults.clear()
    assert "Kaggle does not list it" in failure("submit", FILE)
    assert digits("submit", FILE, "--again", "--json").json["ref"] == 102


def test_two_commands_do_not_send_one_file_at_once(kaggle, foreign):
    digits("submit", FILE)
    (ledger,) = Path("artifacts/.kaggle/sent").rglob("*.json")
    with alone(ledger.with_suffix(".lock"), "testing"):
        assert "Another command" in refusal("submit", FILE, "--again")


@pytest.mark.parametrize(("text", "value"), [("", None), ("12.5", 12.5)])
def test_a_score_that_is_no_accuracy_gets_no_interval(kaggle, foreign, text, value):
    kaggle.scorings = [{"status": "COMPLETE", "publicScore": text}]
    assert (text or "not published") in digits("submit", FILE).stdout
    result = digits("submit", FILE, "--json").json
    assert (result["public_score"], result["public_interval"]) == (value, None)


def test_no_credentials(kaggle, foreign, monkeypatch):
    monkeypatch.delenv("KAGGLE_KEY")
    monkeypatch.setattr("builtins.exit", sys.exit)  # the client's exit() also closes stdin
    outcome = digits("submit", FILE, status=2)
    assert (outcome.stdout, kaggle.calls) == ("", [])
    assert outcome.stderr.startswith("No Kaggle credentials")


def test_rejected_credentials_are_named_as_they_would_win_over_a_login(
    kaggle, foreign, monkeypatch
):
    from kaggle.api.kaggle_api_extended import KaggleApi

    kaggle.faults["StartSubmissionUpload"] = 401, {}
    monkeypatch.setattr(KaggleApi, "config", str(old := Path("kaggle.json").resolve()))
    assert "First unset KAGGLE_KEY, or a new login" in refusal("submit", FILE)
    monkeypatch.delenv("KAGGLE_KEY")
    old.write_text(json.dumps({"username": "someone", "key": KEY}))
    assert f"First delete {old}, or a new login" in refusal("submit", FILE)


def test_no_client(foreign, monkeypatch):
    monkeypatch.setitem(sys.modules, "kaggle.api.kaggle_api_extended", None)
    assert '".[kaggle]"' in refusal("submit", FILE)


@pytest.mark.parametrize("variable", ["KAGGLE_KEY", "KAGGLE_API_TOKEN"])
def test_no_credential_is_printed_or_stored(kaggle, own, monkeypatch, variable):
    from kaggle.api.kaggle_api_extended import KaggleApi

    monkeypatch.setattr(KaggleApi, "args", ["--local", "--verbose"])  # it prints every header
    monkeypatch.delenv("KAGGLE_KEY")
    monkeypatch.setenv(variable, KEY)
    basic = base64.b64encode(f"someone:{KEY}".encode()).decode()
    quoted = f"bad {KEY}" + (f" in Basic {basic}" if variable == "KAGGLE_KEY" else "")
    kaggle.faults["CreateSubmission"] = 401, {"message": quoted}
    outcomes = [digits("submit", FILE, status=2)]
    kaggle.faults.clear()
    kaggle.scorings.insert(0, {"status": "ERROR", "errorDescription": quoted})
    outcomes += [digits("submit", FILE, status=1), digits("submit", FILE, "--again")]
    assert all("bad [hidden]" in outcome.stderr for outcome in outcomes[:2])
    written = b"".join(file.read_bytes() for file in Path().rglob("*") if file.is_file())
    for secret in (KEY, basic, "Authorization"):
        assert secret not in str(outcomes)
        assert secret.encode() not in written
