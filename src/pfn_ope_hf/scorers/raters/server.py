"""Serves the raters' page. Every address starts with the link's secret."""

import hashlib
import hmac
import json
import logging
import os
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from flask import Flask, Response, abort, request, send_from_directory
from waitress import wasyncore
from waitress.server import create_server

from ...modeling.errors import InputError
from ...storage.atomic import PRIVATE, atomic_path
from ...storage.cache import cache_folder
from .desk import Desk
from .items import read_ratings, to_item
from .task import RatingTask

LINKS = "links-v1"  # the folder in the cache
THREADS, LARGEST_REQUEST, LONGEST_NAME = 32, 100_000, 100  # the second in bytes
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def make_app(desk: Desk, task: RatingTask, secret: str) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = LARGEST_REQUEST

    @app.before_request
    def check_the_secret() -> None:
        if not hmac.compare_digest(request.path.split("/")[1].encode(), secret.encode()):
            abort(404)

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    @app.errorhandler(Exception)
    def explain(error: Exception) -> tuple[dict[str, str], int]:
        """Flask's own handler would log the address, and the secret with it."""
        code = getattr(error, "code", None) or 500
        words = str(error) if isinstance(error, InputError) else getattr(error, "description", type(error).__name__)
        return {"message": words}, code

    @app.get("/<_>/")
    @app.get("/<_>/<any(page.js, page.css):name>")
    def file(_: str, name: str = "index.html") -> Response:
        return send_from_directory(Path(__file__).parent / "static", name)

    @app.post("/<_>/<any(next, rate, skip, undo, leave):action>")
    def act(_: str, action: str) -> dict[str, Any]:
        given = request.get_json(force=True)
        if not (isinstance(given, dict) and (rater := " ".join(str(given.get("rater", "")).split())[:LONGEST_NAME])):
            abort(400, "Give your name first.")
        if action == "leave":
            desk.leave(rater)
            return {}
        message = _act(desk, task, action, rater, given)
        item = desk.item_for(rater)
        return {
            "instructions": task.instructions,
            "item": item and to_item(item, desk.rewards_of(item), task),
            "rated": len(desk.ratings_of(rater)),
            "is_finished": desk.is_finished,
            "message": message,
        }

    return app


def _act(desk: Desk, task: RatingTask, action: str, rater: str, given: dict[str, Any]) -> str:
    """Returns what the rater should be told."""
    if action == "undo":
        return "Your last rating is taken back." if desk.undo(rater) else "You have no rating to take back."
    if action == "next":
        return ""
    if not (asked := desk.find(str(given.get("id")))):
        return "That item has been rated already, or is no longer needed."
    note = str(given.get("note") or "").strip()
    if action == "skip":
        desk.skip(rater, asked, note)
        return "Skipped."
    if not (ratings := read_ratings(given.get("ratings"), desk.rewards_of(asked), task)):
        abort(400, "That rating is not on the scale.")
    desk.rate(rater, asked, ratings, note)
    return "Saved."


@contextmanager
def serving(desk: Desk, task: RatingTask, labels: Path | None, host: str, port: int | None) -> Iterator[str]:
    """Yields the link. For the same labels file it stays the same, so an open page outlives a restart."""
    name = hashlib.sha256(os.fsencode(labels.resolve()) if labels else secrets.token_bytes()).hexdigest()[:16]
    path, last = cache_folder() / LINKS / f"{name}.json", {"secret": secrets.token_urlsafe(24), "port": 0}
    last = json.loads(path.read_bytes()) if path.exists() else last
    secret, listener = str(last["secret"]), _listen(host, port, int(str(last["port"])))
    port = listener.getsockname()[1]
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(path, PRIVATE) as draft:
        draft.write_text(json.dumps({"secret": secret, "port": port}))
    logging.getLogger("waitress").setLevel(logging.CRITICAL)  # its messages quote the address
    channels: dict[Any, Any] = {}
    server: Any = create_server(make_app(desk, task, secret), channels, sockets=[listener], threads=THREADS)
    (thread := threading.Thread(target=server.run, daemon=True)).start()
    shown = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    try:
        yield f"http://{shown}:{port}/{secret}/"
    finally:
        server.task_dispatcher.shutdown()
        server.trigger.pull_trigger(lambda: wasyncore.close_all(channels))
        thread.join()


def _listen(host: str, port: int | None, last_port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    if port is None:
        with suppress(OSError):
            return socket.create_server((host, last_port), family=family)
    try:
        return socket.create_server((host, port or 0), family=family)
    except (OSError, OverflowError) as error:
        raise InputError(
            f"the page cannot be served on {host}, port {port or 0} ({error}). See --host and --port."
        ) from None
