import pytest

from tests.support.browser import chromium, watched_page


@pytest.fixture(scope="module")  # It holds an event loop, beside which no async test can run.
def browser(servers):
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    with watched_page(browser) as opened:
        yield opened
