"""Opens pages in Chromium, and fails a test whose page logs an error or asks for anything."""

import contextlib
import json
import re
import shutil

from playwright.sync_api import sync_playwright

DEADLINE_MS = 60_000
DATA = re.compile(r'(?<=<script id="data" type="application/json">).*?(?=</script>)')


@contextlib.contextmanager
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert path, "these tests need Chromium on PATH; scripts/test installs it"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


@contextlib.contextmanager
def opened(browser, path, fragment="", **options):
    options = {"viewport": {"width": 1280, "height": 800}, "offline": True, **options}
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"], **options) as context:
        context.set_default_timeout(DEADLINE_MS)
        page = context.new_page()
        problems, requests = [], []
        page.on("console", lambda message: message.type in ("error", "warning") and problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("dialog", lambda dialog: (problems.append(f"dialog: {dialog.message}"), dialog.dismiss()))
        context.on("request", lambda request: requests.append(request.url.partition("#")[0]))
        page.goto(path.as_uri() + fragment)
        yield page
        assert problems == []
        assert set(requests) <= {path.as_uri()}


def data_of(path):
    return json.loads(DATA.search(path.read_text(encoding="utf-8"))[0])


def with_data(path, data, destination):
    """A copy of the page that shows other data."""
    text = json.dumps(data).replace("<", "\\u003c")
    destination.write_text(DATA.sub(lambda _: text, path.read_text(encoding="utf-8"), count=1), encoding="utf-8")
    return destination
