import os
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
    grid = "model.theta=0,0.5,0.8 seed=0,1 initializer=random solver=mu max_iter=60"
    lab(f"-m dataset=toy model=nsntf {grid} hydra.launcher.n_jobs=1")
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    server = lab.start(f"ui --port {port}")
    link = re.search(r"http://127.0.0.1:\S+", server.stdout.readline())[0]
    origin = link.partition("/?")[0]
    flags = "--disable-quic --disable-background-networking --disable-component-update"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=flags.split())
        page = browser.new_page(viewport={"width": 1500, "height": 720})
        page.route(
            lambda url: not url.startswith(origin) or "/mlflow/assistant" in url,
            lambda route: route.abort(),
        )
        expect.set_options(timeout=30_000)
        page.goto(link)
        page.get_by_role("button", name="Close", exact=True).click()  # A first visit's side panel.
        page.get_by_role("gridcell", name="theta, seed sweep").get_by_role("button").click()
        expect(page.get_by_role("link", name=re.compile("^theta="))).to_have_count(6)

        page.get_by_role("radiogroup").locator("label").nth(1).click()
        page.get_by_placeholder("Search metric charts").fill("relative_error")
        expect(page.locator(".js-plotly-plot")).to_have_count(1)
        expect(page.locator(".js-plotly-plot .scatterlayer .js-line").nth(5)).to_be_attached()
        if screenshot := os.environ.get("NTDLAB_SCREENSHOT"):
            page.get_by_placeholder("Search metric charts").fill("relative_error|psnr|congruence")
            expect(page.locator(".js-plotly-plot")).to_have_count(3)
            page.wait_for_timeout(2000)
            page.screenshot(path=screenshot)

        page.get_by_role("link", name="theta=0.5 seed=1").first.click()
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text("fit.png").click()
        expect(page.locator("img[src^='data:image/png'], img[src^='blob:']").first).to_be_visible()
        browser.close()
    server.terminate()
    assert server.wait(60) == 0
    with socket.socket() as probe:
        assert probe.connect_ex(("127.0.0.1", port)) != 0
