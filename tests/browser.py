"""The `page` fixture: a real Chromium that can reach only this machine."""

import os
import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=60_000)
OFFLINE_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


@pytest.fixture
def page(need):
    """`page.errors` lists script and console errors, and `page.blocked_urls` remote requests."""
    names = os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome"
    path = need(next(filter(None, map(shutil.which, names)), None), "Chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=OFFLINE_FLAGS)
        page = browser.new_page(viewport={"width": 1500, "height": 1100})
        page.errors, page.blocked_urls = [], []

        def block_remote_request(route):
            if urlsplit(route.request.url).hostname in (None, "127.0.0.1"):
                route.continue_()
            else:
                page.blocked_urls.append(route.request.url)
                route.abort()

        page.route("**/*", block_remote_request)
        page.on(
            "console", lambda message: message.type == "error" and page.errors.append(message.text)
        )
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        yield page
        browser.close()
