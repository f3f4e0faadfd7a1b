"""A small search page, for the user of this machine."""

import io
import logging
import os
import secrets
from typing import Any

from ..errors import Error, InputError
from ..extras import require
from . import pictures
from .collection import Collection, Match

MAX_UPLOAD_BYTES = 64 << 20
_RESULTS = 30
_THUMBNAIL_SIDE = 320
_NO_SECRET = "Open the whole address that “dvcsh images serve” printed. It is new at each start."
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'",
    # Other sites must not embed the thumbnails.
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def make_app(collection: Collection) -> Any:
    flask = require("flask", "sift")
    app = flask.Flask(__name__, template_folder="static")
    # A site whose name resolves to loopback would otherwise count as this page's own origin.
    app.config.update(TRUSTED_HOSTS=["127.0.0.1", "localhost"], MAX_CONTENT_LENGTH=MAX_UPLOAD_BYTES)
    too_large_message = f"This file is too large. A photo may have at most {MAX_UPLOAD_BYTES >> 20} MB."

    def listed(matches: list[Match]) -> Any:
        return flask.jsonify([match._asdict() for match in matches])

    @app.get("/")
    def page() -> Any:
        return flask.render_template("page.html", max_bytes=MAX_UPLOAD_BYTES, too_large=too_large_message)

    @app.get("/sample")
    def sample() -> Any:
        return listed(collection.sample(_RESULTS))

    @app.get("/similar")
    def similar() -> Any:
        return listed(collection.similar(flask.request.args["path"], _RESULTS))

    @app.post("/search")
    def search() -> Any:
        if not (photo := flask.request.get_data()):
            raise InputError("This file is empty.")
        return listed(collection.search(io.BytesIO(photo), _RESULTS))

    @app.get("/thumbnail")
    def thumbnail() -> Any:
        if not (file := collection.file(flask.request.args["path"])):
            return {"error": _why_missing(collection)}, 404
        encoded = io.BytesIO()
        pictures.read(file, _THUMBNAIL_SIDE).save(encoded, "JPEG", quality=90)
        return flask.Response(encoded.getvalue(), mimetype="image/jpeg")

    @app.errorhandler(Error)
    def failed(error: Error) -> Any:
        if isinstance(error, InputError):
            return {"error": str(error)}, 400
        return {"error": f"The search failed. {error}"}, 500

    @app.errorhandler(413)
    def too_large(_: Exception) -> Any:
        return {"error": too_large_message}, 413

    @app.after_request
    def with_headers(response: Any) -> Any:
        response.headers.update(_HEADERS)
        return response

    return app


def _why_missing(collection: Collection) -> str:
    folder = collection.settings.folder
    if os.path.isdir(folder):
        return "Some photos have changed or gone since they were indexed. Run “dvcsh images index” again."
    return f"The folder {folder} is no longer there. If it has moved, run “dvcsh images index” on its new place."


def make_server(collection: Collection, port: int) -> Any:
    """A server on loopback, with the page's `url`, `serve_forever` and `shutdown`. Port 0 takes a free one."""
    # Load now, so that a fault shows at the start and the first search is quick.
    _ = collection.extractor, collection.index
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    # Every account on the machine can reach loopback, so the page lies under a secret path. A cookie would also go to
    # their servers on its other ports.
    secret = "/" + secrets.token_urlsafe(16)
    refusal = require("flask", "sift").Response(_NO_SECRET, 403, mimetype="text/plain")
    app = require("werkzeug.middleware.dispatcher", "sift").DispatcherMiddleware(
        refusal, {secret: make_app(collection)}
    )
    server = require("werkzeug.serving", "sift").make_server("127.0.0.1", port, app, threaded=True)
    server.url = f"http://127.0.0.1:{server.port}{secret}/"
    return server
