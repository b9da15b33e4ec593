"""`prognos app`."""

from pathlib import Path

from prognos.cli.options import new_command

command = new_command(
    "app",
    """
    prognos app
    prognos app my-studies
    prognos app --port 8765 --no-browser
    """,
)


@command.default
def app(folder: str = ".", /, *, port: int = 0, no_browser: bool = False) -> None:
    """Open prognos in your browser. It runs on this machine until you press Ctrl+C.

    Parameters
    ----------
    folder
        Where the studies, their data and their results are kept. The default is this one.
    port
        The port to listen on. The default is any that is free.
    no_browser
        Only print the address.
    """
    from prognos.app.server import serve

    def announce(address: str) -> None:
        print(f"prognos is running at {address}", flush=True)
        print("Keep that address to yourself. Press Ctrl+C here to stop.", flush=True)

    serve(Path(folder), port, not no_browser, announce)
