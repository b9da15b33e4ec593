"""What the server refuses. Every request goes to the one that this module starts, on loopback."""

import os
import stat
import subprocess
import sys
from http.client import HTTPConnection
from urllib.parse import urlsplit

import psutil
import pytest
from running_app import App

from prognos.app.folder import LARGEST_UPLOAD

SOCKET = "_nicegui_ws/socket.io/?EIO=4&transport=websocket"
UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "MDEyMzQ1Njc4OWFiY2RlZg==",
}
ROUTES = ["", "download?study=study.toml&name=report.html", "favicon.ico", SOCKET]


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    running = App(tmp_path_factory.mktemp("guard") / "studies")
    yield running
    running.kill()


def ask(app, route, token=None, method="GET", **headers):
    address = urlsplit(app.address)
    connection = HTTPConnection(address.hostname, address.port)
    path = address.path if token is None else token
    connection.request(method, path + route, headers=headers | (UPGRADE if route == SOCKET else {}))
    response = connection.getresponse()
    connection.close()
    return response


def test_it_listens_on_loopback_only(app):
    sockets = psutil.Process(app.process.pid).net_connections()
    assert [own.laddr.ip for own in sockets if own.status == psutil.CONN_LISTEN] == ["127.0.0.1"]


def test_its_own_page_is_let_in(app):
    origin = f"http://{urlsplit(app.address).netloc}"
    page = ask(app, "", Origin=origin)
    assert page.status == 200
    assert "default-src 'self'" in page.headers["Content-Security-Policy"]
    assert "Set-Cookie" not in page.headers
    assert ask(app, SOCKET, Origin=origin).status == 101


@pytest.mark.parametrize("route", ROUTES)
def test_every_route_needs_the_token_the_host_and_the_origin(app, route):
    address = urlsplit(app.address)
    for token in ("/", "/wrong/", address.path[:-2] + "/", "/%FF/"):
        assert ask(app, route, token).status == 403
    for host in ("other.invalid", f"other.invalid:{address.port}", "127.0.0.1:1"):
        assert ask(app, route, Host=host).status == 403
    for origin in ("http://other.invalid", "null", "http://127.0.0.1:1"):
        assert ask(app, route, Origin=origin).status == 403


def test_an_upload_states_a_size_within_the_limit(app):
    too_large = {"Content-Length": str(2 * LARGEST_UPLOAD)}
    assert ask(app, "", method="POST", **too_large).status == 413
    assert ask(app, "", method="POST", **{"Transfer-Encoding": "chunked"}).status == 411


def test_only_what_a_run_wrote_is_a_download(app):
    (app.folder / "study.toml").write_text('version = 1\nout = "."\n')
    (app.folder / "patients.csv").write_text("x\n1\n")
    (app.folder.parent / "outside.toml").write_text("version = 1\n")
    assert ask(app, "?study=study.toml").status == 200
    for name in ("patients.csv", "../outside.toml", "/", "../", str(app.folder / "patients.csv")):
        assert ask(app, f"download?study=study.toml&name={name}").status == 404
    ask(app, "?study=../outside.toml")
    assert "not open" in ask_text(app, "download?study=../outside.toml&name=report.html")


def ask_text(app, route):
    address = urlsplit(app.address)
    connection = HTTPConnection(address.hostname, address.port)
    connection.request("GET", address.path + route)
    return connection.getresponse().read().decode()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such modes")
def test_its_own_files_are_private(app):
    own = app.folder / f".prognos-app-{os.getuid()}"  # a colleague in the folder gets another
    assert stat.S_IMODE(own.stat().st_mode) == 0o700


def test_a_port_that_is_taken_is_refused(app, prognos):
    port = urlsplit(app.address).port
    assert "Leave out --port" in prognos(f"app --no-browser --port {port}", status=2).err


@pytest.mark.slow
def test_the_browser_is_not_given_the_token_where_others_can_read_it(tmp_path, browser):
    command = [sys.executable, "-m", "prognos", "app", str(tmp_path)]
    environment = os.environ | {"BROWSER": "echo"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
        try:
            lines = [server.stdout.readline().strip() for _ in range(3)]
            [argument] = [line for line in lines if line.startswith("file:")]
            address = lines[0].split()[-1]
            assert urlsplit(address).path.strip("/") not in argument
            page = browser.new_page()
            page.goto(argument)
            page.get_by_role("heading", name="What would you like to do?").wait_for()
            assert page.url == address
        finally:
            server.terminate()
    assert server.returncode == 0


def test_the_other_commands_load_none_of_it():
    script = "import sys, prognos.cli.app as cli; cli.main(['--help']); print(list(sys.modules))"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "prognos.cli.app" in loaded
    assert "nicegui" not in loaded
    assert "prognos.app" not in loaded
