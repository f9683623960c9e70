import hashlib
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook
from scipy.stats import gaussian_kde

from ntdlab.datasets import (
    basins,
    density_tensor,
    label_grains,
    match_proportions,
    read_workbook,
    sundell,
    synthetic_basin,
)

AGE = [[10.5, 200, 31], [12, 210, 35], [11, None, 33], [15, None, None]]
RATIO = [[0.1, 0.5, -0.9], [0.2, 0.6, 0.8], [0.3, None, 0.7], [0.4, None, None]]
EXPECTED = np.array([AGE, RATIO], float).T
NAMES = ["North", "Mid", "South"]


def save(path, **sheets):
    book = Workbook()  # its first sheet stays empty, as in many real files
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def labelled(labels, rows):
    return [[label, *row] for label, row in zip(labels, rows, strict=True)]


LAYOUTS = {
    "bare": lambda rows: rows,
    "header": lambda rows: [NAMES, *rows],
    "title": lambda rows: [["Zircons"], [], *rows],
    "title, units, note": lambda rows: [["Zircons"], [], NAMES, ["Ma"] * 3, *rows, [], ["ICP-MS"]],
    "numbered sinks": lambda rows: [[101, 102, 103], *rows],
    "empty rows and columns": lambda rows: [[None, *r] for r in [*rows[:2], [], *rows[2:]]],
    "grain names": lambda rows: [["Grain", *NAMES], *labelled("abcd", rows), ["Mean", 1, 2, 3]],
    "grain numbers": lambda rows: [[None, *NAMES], *labelled(range(1, 5), rows)],
    "remarks": lambda rows: [[*NAMES, "Remark"], *[[*row, "checked"] for row in rows]],
    "text": lambda rows: [["n.d." if c is None else f" {c} " for c in row] for row in rows],
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_layouts_read_alike(tmp_path, layout):
    path = save(tmp_path / "a.xlsx", Age=layout(AGE), Ratio=layout(RATIO), Notes=[["By the river"]])
    grains = read_workbook(path)
    np.testing.assert_array_equal(grains, EXPECTED)
    assert grains.feature.values.tolist() == ["Age", "Ratio"]


def test_sheets_are_aligned_by_name_and_despite_spacers(tmp_path):
    age = [["Grain", *NAMES], *labelled("abcd", AGE)]
    ratio = [["Grain", "south ", "MID", "North"], *labelled("dcba", np.flip(RATIO).tolist())]
    grains = read_workbook(save(tmp_path / "a.xlsx", Age=age, Ratio=ratio))
    np.testing.assert_array_equal(grains, EXPECTED)
    assert grains.sink.values.tolist() == NAMES
    path = save(tmp_path / "b.xlsx", Age=AGE, Ratio=[RATIO[0], [], *RATIO[1:]])
    np.testing.assert_array_equal(read_workbook(path), EXPECTED)
    np.testing.assert_array_equal(read_workbook(path, ["age"], header=True), EXPECTED[:, 1:, :1])


@pytest.mark.parametrize(
    ("ratio", "message"),
    [
        ([*RATIO, ["<0.1"]], "cell A5: '<0.1'"),
        ([[0.1, "bdl", 0.2], *RATIO[1:]], "cell B1: 'bdl'"),
        ([NAMES, ["1,5", "2,5", "3,5"]], "cell A2: '1,5'"),
        ([row[:2] for row in RATIO], "has 2 sinks"),
        ([["North", "Mid", "East"], *RATIO], "names its sinks"),
    ],
)
def test_doubtful_sheets_are_refused(tmp_path, ratio, message):
    with pytest.raises(ValueError, match=message):
        read_workbook(save(tmp_path / "a.xlsx", Age=[NAMES, *AGE], Ratio=ratio))


def test_another_format_is_refused(tmp_path):
    (path := tmp_path / "a.xlsx").write_text("1,2")
    with pytest.raises(ValueError, match=r"not an \.xlsx"):
        read_workbook(path)


def test_densities_equal_scipys(rng):
    grains = rng.normal(size=(1, 50, 1))
    result = density_tensor(grains, keep=1)
    grid = result.value.values[0]
    peer = gaussian_kde(grains.ravel(), result.bandwidth.item() / grains.std(ddof=1))
    np.testing.assert_allclose(result[0, 0], peer(grid) * (grid[1] - grid[0]), atol=1e-12)


def test_fibres_sum_to_one_despite_long_tails_ties_and_tiny_sinks(rng):
    grains = rng.lognormal(0, 4, (4, 60, 2))
    grains[0, 2:], grains[1], grains[3, :, 1] = np.nan, 5.0, np.nan
    expected = [[1, 1], [1, 1], [1, 1], [1, np.nan]]
    np.testing.assert_allclose(density_tensor(grains).values.sum(axis=2), expected, atol=1e-3)
    with pytest.raises(ValueError, match="does not vary"):
        density_tensor(np.ones((2, 5, 1)))


def test_sundell_equals_the_reference(shared):
    basin, expected = sundell(shared / "sediment"), np.load(shared / "sediment" / "expected.npz")
    ours = {
        "densities": basin.densities,
        "grids": basin.densities.value,
        "bandwidths": basin.densities.bandwidth,
        "true_sources": basin.sources,
        "true_proportions": basin.proportions,
    }
    for name, values in ours.items():
        np.testing.assert_allclose(values, expected[name], rtol=1e-10, atol=1e-15)
    # The sheet "Grain ID" names each grain's row in its source's column.
    rows = pd.read_excel(shared / "sediment" / "sinks.xlsx", "Grain ID", header=1).to_numpy(int)
    rows = rows.T.reshape(20, -1)
    ages = pd.read_excel(shared / "sediment" / "sources.xlsx", "Age", header=None).to_numpy()
    traced = ages[rows[rows > 0] - 1, basin.labels.ravel()]
    np.testing.assert_allclose(traced, basin.grains.sel(feature="Age").values.ravel(), atol=0.01)


def test_sinks_of_unequal_size(shared):
    grains = read_workbook(shared / "sediment" / "lee2021.xlsx")
    assert grains.count("grain")[:4, 0].values.tolist() == [60, 59, 21, 44]
    densities = density_tensor(grains)
    np.testing.assert_allclose(densities.values.sum(axis=2), np.ones((12, 9)), atol=1e-5)
    assert (label_grains(grains, densities, densities[:3])[2, 21:] == -1).all()


def test_the_synthetic_basin_mixes_its_sources():
    basin = synthetic_basin()
    assert basin.synthetic and basin.densities.synthetic and basin.densities.shape == (20, 7, 64)
    unmixed = np.linalg.lstsq(
        basin.sources.values.reshape(3, -1).T, basin.densities.values.reshape(20, -1).T
    )[0].T
    assert np.abs(unmixed - basin.proportions).mean() < 0.03
    labels = label_grains(basin.grains.values, basin.densities, basin.sources)
    assert np.mean(labels == basin.labels) > 0.95
    twins = basin.sources.values[[0, 0, 0]]
    by_prior = label_grains(basin.grains, basin.densities, twins, basin.proportions)
    assert (by_prior == basin.proportions.argmax(axis=1)[:, None]).all()


def test_proportions_are_matched_at_any_rank():
    true = np.array([[0.7, 0.2, 0.1], [0.3, 0.7, 0.0]])
    match = match_proportions(true[:, [2, 0, 1]] + 0.01, true)
    assert match.order.tolist() == [1, 2, 0] and match.error == pytest.approx(0.01)
    fewer = match_proportions(true[:, [1, 0]], true)
    assert fewer.order.tolist() == [1, 0, -1] and fewer.error == pytest.approx(0.1 / 6)
    assert match_proportions(true[:, ::-1], true[:, :2]).order.tolist() == [2, 1, 0]


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A folder with two small workbooks, which `sundell` fetches from a loopback server."""
    (folder := tmp_path / "served").mkdir()
    counts = [["", "Source 1", "Source 2"], ["Sink 1", 1, 2], ["Sink 2", 3, 0]]
    ages = [[5, 7], [9, 6], [8, 4]]
    save(folder / "the sinks.xlsx", Age=ages, **{"Source proportions": counts})
    save(folder / "the sources.xlsx", Age=ages)
    files = {
        path.name[4:]: (path.name, hashlib.sha256(path.read_bytes()).hexdigest())
        for path in sorted(folder.iterdir())
    }
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    monkeypatch.setattr(basins, "_SUNDELL_URL", f"http://127.0.0.1:{server.server_port}/")
    monkeypatch.setattr(basins, "_SUNDELL_FILES", files)
    monkeypatch.setenv("NTDLAB_DATA", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield folder
    server.shutdown()
    server.server_close()


def test_sundell_downloads_once_or_takes_a_path(served):
    assert sundell().labels.tolist() == [[0, 1, 1], [0, 0, 0]]
    (served / "the sources.xlsx").unlink()
    assert sundell().sources.shape == (2, 1, 64)
    assert sundell(served / "the sinks.xlsx").sources is None


def test_a_failed_download_says_what_to_do(served, tmp_path):
    (served / "the sinks.xlsx").write_text("changed")
    with pytest.raises(OSError, match=r"give that folder as the path.*SHA256"):
        sundell()
    assert not list((tmp_path / "cache").rglob("*.xlsx"))
    (served / "the sinks.xlsx").unlink()
    with pytest.raises(OSError, match=r"give that folder as the path.*404"):
        sundell()
