"""What Windows needs, tested on every system as far as it can be."""

import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import digits, refusal

import bootstrap
from digit_recognizer.cli import command
from digit_recognizer.core.errors import UserError
from digit_recognizer.core.files import write_atomically
from digit_recognizer.core.shell import command_line
from digit_recognizer.store.workspace import folder_for

WORDS = ["--set", "layers=8p,16p", "my data", "it's", "a&b|c", "(1);#", "<x>", "@a", "~", "50%"]


def test_commands_have_only_the_quotes_that_cmd_knows():
    printed = command_line("digits", "--data", str(Path("my data", "a.csv")), "--set", "lr=1e-05")
    assert printed == 'digits --data "my data/a.csv" --set lr=1e-05'


@pytest.mark.parametrize("shell", ["cmd /c", "powershell -NoProfile -File", "sh"])
def test_a_printed_command_gives_a_shell_the_same_words(shell):
    program, *flags = shell.split()
    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    words = WORDS[:-1] if program == "cmd" else [*WORDS, "$HOME", "`a`"]  # a batch file drops a %
    Path("echo.py").write_text("import sys; print(sys.argv[1:])")
    script = Path("pasted.bat" if program == "cmd" else "pasted.ps1")
    script.write_text(command_line(Path(sys.executable).name, "echo.py", *words))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    printed = subprocess.check_output([program, *flags, script], env=os.environ | {"PATH": path})
    assert printed.decode().splitlines()[-1] == str(words)


def test_signs_are_spelt_in_ascii_in_a_pipe(monkeypatch):
    pipe = io.TextIOWrapper(io.BytesIO(), "cp1252")
    with monkeypatch.context() as patched:
        for name in ("stdout", "__stdout__"):
            patched.setattr(sys, name, pipe)
        command._spell_plainly_in_pipes()
        print("数字: 5 × 2 ±1…")
        assert pipe.buffer.getvalue().decode().strip() == "数字: 5 x 2 +/-1..."


@pytest.mark.parametrize(
    "name", ["a:b", "a?", 'a"', "NUL", "com1.txt", "a.", "a ", "a\0", "数" * 90]
)
def test_a_run_name_that_some_system_refuses_is_refused_on_all(name):
    with pytest.raises(UserError, match="--run"):
        folder_for(name)


def test_a_run_that_has_such_a_name_already_can_be_renamed():
    (old := Path("artifacts", "数" * 40)).mkdir(parents=True)
    (old / "run.json").touch()
    digits("runs", "rename", old.name, "数字 2.1")
    assert Path("artifacts/数字 2.1/run.json").exists()


@pytest.fixture
def open_in_excel(monkeypatch):
    """submission.csv can be read, but neither written nor replaced."""
    file = write_atomically(Path("submission.csv"), b"")
    if sys.platform == "win32":
        import _winapi

        share_reading, existing = 1, _winapi.OPEN_EXISTING
        held = _winapi.CreateFile(str(file), _winapi.GENERIC_READ, share_reading, 0, existing, 0, 0)
        yield file
        _winapi.CloseHandle(held)
        return
    usual_open, usual_replace = Path.open, Path.replace

    def opened(path, mode="r", *args, **kwargs):
        if path == file and mode not in ("r", "rb"):
            raise PermissionError(13, "Permission denied", str(path))
        return usual_open(path, mode, *args, **kwargs)

    def replaced(path, target):
        if target == file:
            raise PermissionError(13, "Access is denied", str(path), 5, str(target))
        return usual_replace(path, target)

    monkeypatch.setattr(Path, "open", opened)
    monkeypatch.setattr(Path, "replace", replaced)
    yield file


def test_a_file_that_is_open_in_excel_loses_no_submission(trained, open_in_excel):
    with pytest.raises(UserError, match="such as Excel, close it"):
        write_atomically(open_in_excel, b"new")
    assert "close it" in refusal("predict", "--device", "cpu", "--output", open_in_excel)
    assert "open in another program" in digits("predict", "--device", "cpu").stderr
    assert len(Path("submission-2.csv").read_bytes().splitlines()) == 61
    assert not list(Path().glob(".*.partial"))


@pytest.mark.parametrize(
    ("platform", "answer", "has_cuda"),
    [
        ("win32", b"6.1\r\n12.0\r\n", True),
        ("win32", b"7.5\r\n", True),
        ("win32", b"6.1\r\n", False),
        ("win32", b'Field "compute_cap" is not a valid field to query.', False),
        ("win32", None, False),
        ("linux", b"8.6\n", False),  # PyPI's own build has it
    ],
)
def test_bootstrap_installs_the_torch_that_suits_the_card(monkeypatch, platform, answer, has_cuda):
    installs = []
    with monkeypatch.context() as patched:
        patched.setattr(bootstrap, "ENVIRONMENT", Path())
        patched.setattr(bootstrap, "run", lambda *words: installs.append(words[-1]))
        patched.setattr("venv.create", lambda *_, **__: None)
        patched.setattr("shutil.which", lambda name: answer and name)
        patched.setattr("subprocess.run", lambda w, **_: subprocess.CompletedProcess(w, 0, answer))
        patched.setattr(sys, "platform", platform)
        bootstrap.install(".[dev]")
    assert installs == [bootstrap.CUDA_BUILDS] * has_cuda + [".[dev]"]
