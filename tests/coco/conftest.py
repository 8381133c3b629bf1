import webbrowser

import matplotlib as mpl
import pytest


@pytest.fixture(autouse=True)
def no_browser(monkeypatch):
    monkeypatch.setattr(webbrowser, "open", lambda *_: pytest.fail("a test opened a browser"))
    with mpl.rc_context():  # cocopp resets these
        yield
