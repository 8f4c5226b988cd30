"""The official client, kept quiet, given a time limit, and with its failures put into words."""

import contextlib
import io
import os
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.errors import UserError
from ..core.progress import note
from . import DEFAULT_COMPETITION, KaggleError

SECONDS_OF_SILENCE = 120
_INSTALL = 'In the clone, run: pip install -e ".[kaggle]"'
_SIGN_IN = (
    "Run `kaggle auth login --force`, or make a token at https://www.kaggle.com/settings/api "
    "and set KAGGLE_API_TOKEN."
)


class NotAcceptedError(KaggleError):
    """Kaggle answered with a clear no, so the request had no effect."""


class _NotFoundError(UserError):
    pass


@dataclass(frozen=True)
class Scoring:
    status: str = "pending"  # or "complete" or "error"
    public_score: str = ""  # as Kaggle spells it
    error: str = ""


@contextlib.contextmanager
def _silenced() -> Iterator[None]:
    """The client's words are dropped: with VERBOSE set, they include the Authorization header."""
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        yield


class Client:
    def __init__(self, slug: str) -> None:
        self.slug, self.page = slug, f"https://www.kaggle.com/competitions/{slug}"
        self._secrets: set[str] = set()
        try:
            with self._calling():  # the import itself signs in, and may use the network
                from kaggle.api.kaggle_api_extended import KaggleApi

                self._api: Any = KaggleApi()
                # Its own retries of a request would sleep for minutes, past any deadline.
                self._api.with_retry = lambda call: call
                self._api.authenticate()
        except ImportError as error:
            raise UserError(
                f"Kaggle's client is an extra, and is missing or incomplete "
                f"(no module {error.name}). {_INSTALL}"
            ) from None
        except SystemExit:
            raise UserError(f"No Kaggle credentials, or only expired ones. {_SIGN_IN}") from None
        if not hasattr(self._api, "get_submission"):
            raise UserError(f"The installed Kaggle client is too old. {_INSTALL}")
        settings = self._api.config_values
        self._secrets |= {str(settings[name]) for name in settings if re.search("key|token", name)}

    def download(self, folder: Path) -> None:
        with self._calling():
            self._api.competition_download_files(self.slug, str(folder), quiet=True)

    def upload(self, file: Path, message: str, before_spending: Callable[[], None]) -> int:
        """The new submission's number. Until `before_spending` is called, none can be made."""
        with self._calling(before_spending):
            answer = self._api.competition_submit(str(file), message, self.slug, quiet=True)
        if answer.ref:
            return answer.ref
        if "Could not submit" in answer.message:  # the client does not raise on a failed upload
            raise NotAcceptedError(
                "The upload failed, and no submission was spent. "
                "Check the network, and run the same command again."
            )
        raise KaggleError(f"Kaggle gave no submission number ({self._safe(answer.message)}).")

    def listed(self, name_ending: str) -> list[int]:
        """The numbers of the user's recent submissions with such a file name, newest first."""
        with self._calling():
            recent = self._api.competition_submissions(self.slug, page_size=100) or []
        return [s.ref for s in recent if s and (s.file_name or "").endswith(name_ending)]

    def scoring(self, ref: int) -> Scoring:
        try:
            with self._calling():
                found = self._api.get_submission(ref)
        except _NotFoundError:
            return Scoring()  # a new submission takes a moment to appear
        error = self._safe(found.error_description or "")
        return Scoring(found.status.name.lower(), found.public_score or "", error)

    @contextlib.contextmanager
    def _calling(self, before_spending: Callable[[], None] = lambda: None) -> Iterator[None]:
        from unittest.mock import patch

        from requests import HTTPError, RequestException
        from requests.adapters import HTTPAdapter, Retry

        send, stderr = HTTPAdapter.send, sys.stderr

        # The client sets no timeout, and uploads and submits in one call: hence this hook.
        def watched_send(adapter: Any, request: Any, **options: Any) -> Any:
            self._secrets.update(request.headers.get("Authorization", "").split()[1:])
            if request.url.endswith("/CreateSubmission"):
                before_spending()
            if "Range" in request.headers:
                with contextlib.redirect_stderr(stderr):
                    note("The download broke off. Trying again from where it stopped.")
            adapter.max_retries = Retry(0, read=False)  # or an upload is tried 11 times, unseen
            options["timeout"] = SECONDS_OF_SILENCE
            return send(adapter, request, **options)

        # An exception's own text can quote a header or a signed address, so it is never shown.
        try:
            with _silenced(), patch.object(HTTPAdapter, "send", watched_send):
                yield
        except UserError, ImportError:
            raise
        except HTTPError as error:
            raise self._refusal(error.response) from None
        except RequestException as error:
            raise KaggleError(
                f"No usable answer from Kaggle ({type(error).__name__}). "
                "Check the network, and run the same command again."
            ) from None
        except OSError as error:
            raise KaggleError(
                f"Kaggle's client could not use a file ({error.strerror}). It needs free space "
                "and a writable folder for its settings, which KAGGLE_CONFIG_DIR can name."
            ) from None
        except Exception as error:
            raise KaggleError(
                f"Kaggle's client failed ({type(error).__name__}). Check the credentials for "
                "stray characters, or upgrade it: pip install -U kaggle"
            ) from None

    def _refusal(self, response: Any) -> Exception:
        status, reason = response.status_code, ""
        with contextlib.suppress(ValueError, AttributeError, TypeError):
            body = response.json()
            details = body["error"] if isinstance(body.get("error"), dict) else body
            reason = self._safe(str(details.get("message") or body.get("message") or ""))
            status = status if status >= 400 else int(body.get("code"))  # an error inside a 200
        said = f"HTTP {status}: {reason}" if reason else f"HTTP {status}"
        if status == 401:
            return UserError(f"Kaggle rejected the credentials ({said}). {self._sign_in_anew()}")
        if status < 500 and re.search("allowance|daily|per day|submission limit", reason.lower()):
            return NotAcceptedError(
                f"The allowance of submissions to {self.slug} is spent ({said}). "
                "Nothing was submitted; run the same command when it is renewed."
            )
        if status == 403:  # also the answer to a name that no competition has
            misspelt = (
                f"If {self.page} is no competition's page, correct --competition. Otherwise: "
            )
            return UserError(
                f"Kaggle denies access to {self.slug} ({said}). "
                f"{'' if self.slug == DEFAULT_COMPETITION else misspelt}Accept its rules at "
                f"{self.page}/rules, which only the website can do, and run the command again."
            )
        if status == 404:
            return _NotFoundError(f"Kaggle has no {self.slug} ({said}). Check --competition.")
        if status < 500 and status != 408:
            return NotAcceptedError(f"Kaggle refused the request ({said}). See {self.page}")
        return KaggleError(f"Kaggle's service failed ({said}). Run the same command later.")

    def _sign_in_anew(self) -> str:
        """Names all that the client would go on using in place of a new login."""
        files = [Path(self._api.config), *Path.home().glob(".kaggle/access_token*")]
        variables = [name for name in ("KAGGLE_API_TOKEN", "KAGGLE_KEY") if name in os.environ]
        old = [f"unset {name}" for name in variables] + [f"delete {f}" for f in files if f.exists()]
        first = f"First {' and '.join(old)}, or a new login will be ignored. " if old else ""
        return first + _SIGN_IN

    def _safe(self, text: str) -> str:
        """The service's words on one line, less any credential that they quote."""
        for secret in sorted(filter(None, self._secrets), key=len, reverse=True):
            text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", "[hidden]", text)
        return " ".join(text.split())[:300]
