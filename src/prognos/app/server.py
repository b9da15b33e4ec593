"""Serves the app on this machine's loopback address, until it is interrupted."""

from __future__ import annotations

import asyncio
import io
import os
import secrets
import socket
import tempfile
import threading
import webbrowser
import zipfile
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import uvicorn
from fastapi import FastAPI, HTTPException
from nicegui import app, ui
from starlette.responses import FileResponse, Response

from prognos.app.folder import Folder
from prognos.app.guard import Guard
from prognos.app.screens import start
from prognos.app.widgets import mark
from prognos.errors import PrognosError
from prognos.study.swap import is_inside

if TYPE_CHECKING:
    from prognos.app.session import Session

LOOPBACK = "127.0.0.1"
SECONDS_TO_RECONNECT = 30  # as a tab's connection may rest while the machine is busy
# A file that misses its drop zone would otherwise replace the page.
_KEEP_THE_PAGE = """<script>
for (const name of ["dragover", "drop"]) addEventListener(name, event => event.preventDefault());
</script>"""


def serve(root: Path, port: int, opens_browser: bool, announce: Callable[[str], object]) -> None:
    """`announce` gets the address once it answers. With port 0, any free one is taken."""
    folder, token = Folder(root.expanduser().resolve()), secrets.token_urlsafe(24)
    with _listening(port) as listener:
        folder.prepare()
        _keep_temporary_files_in(folder)
        port = listener.getsockname()[1]
        address, outer = f"http://{LOOPBACK}:{port}/{token}/", FastAPI(openapi_url=None)
        _add_routes(folder)
        ui.run_with(
            outer,
            mount_path=f"/{token}",
            title="prognos",
            favicon=mark(),
            language="en-US",
            tailwind=False,
            binding_refresh_interval=None,
            reconnect_timeout=SECONDS_TO_RECONNECT,
            gzip_middleware_factory=None,
            show_welcome_message=False,
        )
        app.on_startup(lambda: announce(address))
        if opens_browser:
            app.on_startup(lambda: _open_in_browser(address, folder))
        guarded = Guard(outer, token, port)
        config = uvicorn.Config(
            guarded, log_level="warning", proxy_headers=False, timeout_graceful_shutdown=2
        )
        with suppress(KeyboardInterrupt):  # which is how it is meant to end
            uvicorn.Server(config).run([listener])


def _keep_temporary_files_in(folder: Folder) -> None:
    """Uploads, and the arrays that workers share, are patient data."""
    place = folder.own("temporary")
    place.mkdir(exist_ok=True)
    tempfile.tempdir = os.environ["JOBLIB_TEMP_FOLDER"] = str(place)


def _listening(port: int) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, port))
    except (OSError, OverflowError):
        raise PrognosError(
            f"Cannot listen on port {port}: it is taken, or not allowed.",
            remedy="Leave out --port to take any that is free.",
        ) from None


def _open_in_browser(address: str, folder: Folder) -> None:
    """By way of a private file, as other users can read the arguments of a process."""
    page = folder.own("open.html")
    page.write_text(f'<meta http-equiv="refresh" content="0; url={address}">', encoding="utf-8")
    threading.Thread(target=webbrowser.open, args=[page.as_uri()], daemon=True).start()


async def _shell() -> Any:
    """The first screen needs no pandas, so the rest is loaded while the user looks at it."""
    return await asyncio.to_thread(import_module, "prognos.app.shell")


def _add_routes(folder: Folder) -> None:
    sessions: dict[str, Session] = {}
    app.colors(primary="#005a8c", negative="#b3261e")
    ui.add_css((files("prognos.app") / "app.css").read_text("utf-8"), shared=True)
    ui.add_head_html(_KEEP_THE_PAGE, shared=True)

    def opened(study: str) -> Session:
        if study not in sessions:
            raise HTTPException(404, "That study is not open.")
        return sessions[study]

    @ui.page("/", response_timeout=SECONDS_TO_RECONNECT)
    async def _page(study: str = "", screen: str = "", item: str = "", run: str = "") -> None:
        is_open = study in sessions and sessions[study].path.exists()
        if not is_open and study not in folder.studies():
            start.draw(folder)
            ui.timer(0, _shell, once=True)
            return
        shell = await _shell()
        if study not in sessions:
            sessions[study] = shell.Session(folder, folder.root / study)
        shell.draw(sessions[study], screen, item, starts_run=bool(run))

    @app.get("/figure")
    def _figure(study: str, analysis: str, block: int) -> Response:
        shown = opened(study).output.results.get(analysis)
        if not (content := shown and shown.figure(block)):
            raise HTTPException(404, "There is no such figure.")
        policy = {
            "content-security-policy": "sandbox; default-src 'none'; style-src 'unsafe-inline'"
        }
        return Response(content, media_type="image/svg+xml", headers=policy)

    @app.get("/download")
    def _download(study: str, name: str) -> Response:
        return _written(opened(study), name)


def _written(session: Session, name: str) -> Response:
    """A file that the last run wrote or, for a name that ends in /, a folder of them as a zip."""
    output, root = session.output, session.folder.root
    inside = f"{name.removesuffix('/')}/"
    paths = {
        own: output.place / own
        for own in output.files
        if output.place and (own == name or own.startswith(inside))
    }
    paths = {own: path for own, path in paths.items() if path.is_file() and is_inside(path, root)}
    if not paths:
        raise HTTPException(404, "The last run wrote no such file.")
    if name in paths:
        return FileResponse(paths[name], filename=paths[name].name)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for own, path in paths.items():
            archive.write(path, own)
    headers = {"content-disposition": f'attachment; filename="{quote(inside[:-1])}.zip"'}
    return Response(content.getvalue(), media_type="application/zip", headers=headers)
