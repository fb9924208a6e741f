"""Downloads a recipe's files with Pooch, which keeps a file only once it is whole and has the pinned hash."""

import logging
import time
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pooch
import requests
from tqdm import tqdm
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from ...modeling.errors import InputError
from .recipe import Recipe

GITHUB = "https://raw.githubusercontent.com"
RETRIES = 3  # Pooch waits one second before the first, two before the second, and so on
TIMEOUT = 60  # seconds of silence from the server
CHUNK_BYTES = 2**16
LONGEST_WAIT = 600  # seconds that a server may ask for


class _LongWait(Exception):
    """Not a `ValueError`, after which Pooch would try again at once."""


class _PatientDownloader(pooch.HTTPDownloader):
    """Waits as long as a Retry-After says, before Pooch tries again."""

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        try:
            return super().__call__(*arguments, **named)
        except requests.HTTPError as error:
            header = None if error.response is None else error.response.headers.get("Retry-After")
            with suppress(InvalidHeader):
                if (wait := Retry().parse_retry_after(header or "0")) > LONGEST_WAIT:
                    raise _LongWait(f"{wait / 60:.0f} minutes") from None
                time.sleep(wait)
            raise


def download(recipe: Recipe, downloads: Path, mirror: str | None) -> dict[str, Path]:
    """Where each file lies. One that `downloads` already holds is checked, and fetched again only if it differs."""
    pinned = f"{recipe.repository}/{recipe.commit}"
    urls = {path: f"{(mirror or GITHUB).rstrip('/')}/{pinned}/{quote(path)}" for path in recipe.files}
    store = pooch.Pooch(downloads / pinned, base_url="", registry=recipe.files, urls=urls, retry_if_failed=RETRIES)
    downloader = _PatientDownloader(chunk_size=CHUNK_BYTES, timeout=TIMEOUT)
    pooch.get_logger().setLevel(logging.WARNING)  # or it prints a line for each file
    found = {}
    with tqdm(urls.items(), desc=recipe.name, unit="file", leave=False, disable=None) as progress:
        for path, url in progress:
            try:
                found[path] = Path(store.fetch(path, downloader=downloader))
            except (requests.RequestException, ValueError, _LongWait) as error:
                raise InputError(f"{recipe.name} was not built: {url} {_explain(error)}") from None
    return found


def _explain(error: Exception) -> str:
    elsewhere = "Give a --mirror that has the pinned file, or name the other tables."
    if isinstance(error, _LongWait):
        return f"is not served for {error}. Run the command again then; what is downloaded is kept."
    if not isinstance(error, requests.RequestException):  # Pooch reports a wrong hash as a plain ValueError
        return f"has changed: its SHA-256 is not the pinned one. {elsewhere}"
    status = None if error.response is None else error.response.status_code
    if status in (404, 410):
        return f"is missing (HTTP {status}). {elsewhere}"
    reason = type(error).__name__ if status is None else f"HTTP {status}"
    return f"could not be downloaded ({reason}). Run the command again later; what is downloaded is kept."
