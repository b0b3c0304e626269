"""The web application of the review page. It answers only its own page, on this computer."""

import threading
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import Any

from flask import Flask, Response, abort, jsonify, render_template, request

from topicap.data.images import open_image
from topicap.data.review_history import State
from topicap.io.digests import digest
from topicap.io.errors import InputError
from topicap.review.session import Conflict, Search, Session

HOST = "127.0.0.1"
PICTURE_SIDE = 1280
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def create_app(session: Session) -> Flask:
    app = Flask(__name__, template_folder=".")
    # Another site can point a name of its own at this address, so only these names are answered.
    app.config.update(TRUSTED_HOSTS=[HOST, "localhost"], MAX_CONTENT_LENGTH=2_000_000)
    sheet_id = digest(str(session.sheet.path))[:12]
    lock = threading.Lock()

    @app.before_request
    def refuse_other_sites() -> None:
        is_foreign = request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        if is_foreign or request.origin not in (None, f"http://{request.host}"):
            abort(403, "Requests from other sites are refused. Paste the address into the address bar.")
        if request.view_args and request.view_args.pop("sheet", sheet_id) != sheet_id:
            raise InputError("Another sheet is now under review at this address. Reload the page.")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    @app.errorhandler(InputError)
    def show_error(error: InputError) -> tuple[Response, int]:
        return jsonify(error=str(error), caption=error.shown if isinstance(error, Conflict) else None), 409

    def answer(work: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        with lock:
            session.refresh()
            return work() | {"progress": session.progress()}

    @app.get("/")
    def page() -> str:
        name = session.sheet.path.name.encode(errors="replace").decode()
        return render_template("page.html", name=name, sheet_id=sheet_id)

    @app.post("/<sheet>/list")
    def list_captions() -> dict[str, Any]:
        search, show, start = _search(), _field("show", str), max(0, _field("start", int))
        return answer(
            lambda: session.page(search, show, start) | {"matches": len(session.matches(search, show))}
        )

    @app.post("/<sheet>/progress")
    def progress() -> dict[str, Any]:
        return answer(dict)

    @app.post("/<sheet>/accept")
    def accept() -> dict[str, Any]:
        key, seen, text = _field("key", str), _field("state", list), _field("text", str | None)
        if len(seen) != len(State._fields):
            abort(400)
        return answer(lambda: session.accept(key, State(*seen), text))

    @app.post("/<sheet>/replace")
    def replace() -> dict[str, Any]:
        return answer(lambda: session.replace(_search(), _field("show", str), _field("replacement", str)))

    @app.post("/<sheet>/undo")
    def undo() -> dict[str, Any]:
        return answer(lambda: session.undo(_field("change", str)))

    @app.get("/<sheet>/picture")
    def picture() -> Response:
        """Return the picture as the model sees it. It is encoded anew, so no other file's bytes can leave."""
        with lock:
            path = session.picture(request.args.get("key", ""))
        if path is None:
            abort(404)
        image, encoded = open_image(Path(path), PICTURE_SIDE // 2), BytesIO()
        image.thumbnail((PICTURE_SIDE, PICTURE_SIDE))
        image.save(encoded, "JPEG", quality=85)
        return Response(
            encoded.getvalue(), mimetype="image/jpeg", headers={"Cache-Control": "private, max-age=60"}
        )

    return app


def _field(name: str, kind: Any) -> Any:
    """Return a value of the request's JSON object, or refuse the request if it has another type."""
    body = request.get_json()
    if not isinstance(body, dict) or not isinstance(body.get(name), kind):
        abort(400)
    return body.get(name)


def _search() -> Search:
    return Search(_field("search", str), _field("match_case", bool), _field("whole_words", bool))
