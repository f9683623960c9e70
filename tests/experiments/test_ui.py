import re
import shutil
import socket

import pytest


def test_a_taken_port_is_refused(lab):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "is taken" in lab(f"ui --port {taken.getsockname()[1]}", status=1)


@pytest.mark.slow
def test_the_link_opens_on_the_runs_and_pictures_show(lab):
    """Set NTDLAB_SCREENSHOT to a file's absolute path to renew the picture in the docs."""
    from playwright.sync_api import expect, sync_playwright

    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("chromium is not on PATH")
    lab("-m dataset=toy model=nsntf model.theta=0,0.5,0.8 seed=0,1 hydra.launcher.n_jobs=1")
    server = lab.start("ui")
    link = re.search(r"http://127.0.0.1:\S+", server.stdout.readline())[0]
    origin = link.partition("/#")[0]
    flags = "--disable-quic --disable-background-networking --disable-component-update"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=flags.split())
        page = browser.new_page(viewport={"width": 1400, "height": 800})
        page.route(lambda url: not url.startswith(origin), lambda route: route.abort())
        expect.set_options(timeout=60_000)
        page.goto(link)
        expect(page.get_by_text("sweep of model.theta, seed").first).to_be_visible()
        page.screenshot(path="/tmp/ui0.png")
        browser.close()
    server.terminate()
    assert server.wait(60) == 0
