import pytest
from running_app import App, User


@pytest.fixture
def app(tmp_path):
    """Afterwards, it must have reported no error."""
    running = App(tmp_path / "studies")
    yield running
    running.kill()
    assert "Traceback" not in running.errors.read_text(), running.errors.read_text()


@pytest.fixture
def user(browser, app):
    """Afterwards, the page must have had no error, and have asked only the app for anything."""
    person = User(browser, app)
    yield person
    person.page.close()
    assert person.complaints == []
    own = ("http://127.0.0.1:", "ws://127.0.0.1:", "data:")
    assert [address for address in person.requests if not address.startswith(own)] == []
