import os
import re
import shutil
import socket
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from ntdlab.experiments.tracking import ui
from ntdlab.experiments.tracking.tracker import Tracker
from playwright.sync_api import expect, sync_playwright


def test_a_taken_port_is_refused(lab):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "is taken" in lab(f"ui --port {taken.getsockname()[1]}", status=1)


def test_a_server_s_password_is_not_printed(capsys, monkeypatch):
    monkeypatch.setattr(Tracker, "search", lambda tracker, condition: {})
    ui.serve(Tracker("https://me:hunter2@127.0.0.1:1", "ntdlab", Path(), "1", 0), None)
    assert "https://127.0.0.1:1/#/experiments/1" in capsys.readouterr().out


@contextmanager
def browsing(lab):
    """Start `ntdlab ui`, and yield a browser's page that has followed the printed link."""
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("chromium is not on PATH")
    Path("mlflow.py").write_text("raise SystemExit('the folder is not to be imported from')")
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    server = lab.start(f"ui --port {port}", [Path(sys.executable).with_name("ntdlab")])
    link = re.search(r"http://127.0.0.1:\S+", server.stdout.readline())[0]
    origin = link.partition("/?")[0]
    flags = "--disable-quic --disable-background-networking --disable-component-update"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=flags.split())
        page = browser.new_page(viewport={"width": 1500, "height": 720}, base_url=origin)
        page.route(lambda url: not url.startswith(origin), lambda route: route.abort())
        page.set_default_timeout(90_000)
        expect.set_options(timeout=90_000)
        for path in "/", "/?token=guess", "/api/2.0/mlflow/experiments/get?experiment_id=1":
            assert page.request.get(path).status == 403
        page.goto(link)
        expect(page.get_by_role("gridcell").first).to_be_visible()
        assert page.request.get("/ajax-api/3.0/mlflow/assistant/config").status == 404
        expect(page.get_by_text("Welcome to MLflow Assistant")).to_have_count(0)
        yield page
        browser.close()
    server.terminate()
    assert server.wait(60) == 0
    with socket.socket() as probe:
        assert probe.connect_ex(("127.0.0.1", port)) != 0


@pytest.mark.slow
def test_a_sweep_shows_its_curves_its_best_job_and_its_failures(lab):
    """Set NTDLAB_SCREENSHOT to a file's absolute path to renew the picture in the docs."""
    grid = "model.theta=0,0.5,0.8 dataset.noise=0.3,-1 initializer=random solver=mu max_iter=60"
    lab(f"-m dataset=toy model=nsntf {grid} hydra.launcher.n_jobs=1", status=1)
    with browsing(lab) as page:
        page.get_by_role("gridcell", name="noise sweep").get_by_role("button").click()
        expect(page.get_by_role("link", name=re.compile("^theta="))).to_have_count(6)

        page.get_by_role("radiogroup").locator("label").nth(1).click()
        page.get_by_placeholder("Search metric charts").fill("relative_error|psnr|sparseness_0")
        expect(page.locator(".js-plotly-plot")).to_have_count(3)
        for chart in page.locator(".js-plotly-plot").all():
            expect(chart.locator(".scatterlayer .js-line").nth(2)).to_be_attached()
        if screenshot := os.environ.get("NTDLAB_SCREENSHOT"):
            page.screenshot(path=screenshot)

        page.get_by_role("link", name="noise sweep").first.click()
        expect(page.get_by_text("3 of 6 jobs finished")).to_be_visible()
        page.get_by_text("Show more").first.click()
        expect(page.get_by_text("Best by relative_error")).to_be_visible()
        expect(page.get_by_text("noise is a standard deviation")).to_have_count(3)

        page.goto(f"/#/experiments/1/runs/{lab.runs('sweeps')[0].children()[0].run_id}")
        expect(page.locator("code", has_text="ntdlab dataset=toy").last).to_contain_text("repeat=")
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text("fit.png").click()
        expect(page.locator("img[src^='data:image/png'], img[src^='blob:']").first).to_be_visible()


@pytest.mark.slow
def test_a_figure_is_on_the_first_page_and_shows_its_verdict_picture_and_tables(lab):
    lab("experiment=fig3 quick=true hydra.launcher.n_jobs=1")
    tracker = Tracker.connect(Path.cwd() / "results", "ntdlab")
    for number in range(ui.FIRST_PAGE):
        tracker.start(f"later job {number}", {"depth": "1"}, time.time())
    with browsing(lab) as page:
        page.get_by_role("link", name=re.compile("^fig3")).click()
        expect(page.get_by_text(re.compile("the toy signal: 1 "))).to_be_visible()
        page.get_by_text("Show more").first.click()
        expect(page.get_by_role("cell", name="Only nsNTF recovers").first).to_be_visible()
        expect(page.locator("img[src$='fig3.small.png']")).to_have_js_property("naturalWidth", 760)
        if screenshot := os.environ.get("NTDLAB_SCREENSHOT"):
            page.screenshot(path=screenshot.replace(".png", "-figure.png"))
        fits = page.get_by_role("link", name="All 6 fits").get_attribute("href")

        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text("fig3_scores.csv").click()
        expect(page.get_by_role("columnheader", name="congruence")).to_be_visible()

        page.goto(f"/{fits}")
        page.get_by_role("gridcell", name="fig3").get_by_role("button").click()
        expect(page.get_by_role("link", name=re.compile("NTF, seed"))).to_have_count(6)
