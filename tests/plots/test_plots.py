import gc
import subprocess
import sys
import weakref
from io import BytesIO

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import ntdlab
from ntdlab import plots
from ntdlab.plots.styling import MOST_OPEN


@pytest.fixture(autouse=True)
def headless():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def fitted(x, model, rank, **options):
    return ntdlab.decompose(x, model, rank, solver="mu", init="random", max_iter=3, **options)


def panels(fit):
    """Render a fit's picture, and return its axes by the first line of their titles."""
    figure = fit.plot()
    figure.draw_without_rendering()
    return {ax.get_title("left").split("\n")[0]: ax for ax in figure.axes}


def test_the_style_is_undone():
    before = plt.rcParams["axes.prop_cycle"]
    with plots.style():
        assert plt.rcParams["axes.prop_cycle"].by_key()["color"] == list(plots.PALETTE)
    assert plt.rcParams["axes.prop_cycle"] == before


def test_pyplot_holds_only_the_newest_figures_and_the_users_own():
    own, held = plt.figure(), plots.figure(1, 1)
    dropped = weakref.ref(plots.figure(1, 1))
    for _ in range(3 * MOST_OPEN):
        newest = plots.figure(1, 1)
    gc.collect()
    assert dropped() is None
    assert len(plt.get_fignums()) == MOST_OPEN + 1
    assert plt.gcf() is newest
    assert plt.figure(own.number) is own
    held.savefig(png := BytesIO())
    png.seek(0)
    assert plt.imread(png).shape[:2] == (200, 200)


def test_the_library_loads_without_matplotlib():
    code = "import sys, ntdlab; ntdlab.decompose; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_each_mode_is_drawn_to_suit_its_labels(rng):
    coords = {
        "$site$": [r"$\frac$", "_b", "c"],
        "word": [f"w{n}" for n in range(200)],
        "nm": np.linspace(400, 700, 30),
    }
    values = rng.random((3, 200, 30))
    values[:, 137] *= 50
    fit = fitted(xr.DataArray(values, coords, list(coords)), "ntf", 2)
    axes, normal = panels(fit), fit.normalized()
    bars = [bar.get_width() for bar in axes[r"\$site\$"].patches]
    np.testing.assert_allclose(bars, normal.factors[0].T.ravel())
    assert "w137" in [label.get_text() for label in axes["word"].get_yticklabels()]
    np.testing.assert_allclose(axes["nm"].lines[1].get_xdata(), coords["nm"])
    np.testing.assert_allclose(axes["nm"].lines[1].get_ydata(), normal.factors[2][:, 1])
    np.testing.assert_allclose([bar.get_height() for bar in axes["weights"].patches], normal.core)


def test_a_lone_peak_among_many_rows_stays_visible(rng):
    x = rng.random((100_000, 3))
    x[54_321] = 1000
    fit = fitted(x, "nmf", 1)
    (line,) = panels(fit)["mode 0"].lines
    assert len(line.get_ydata()) <= 1000
    assert line.get_ydata().max() == fit.normalized().factors[0].max()


def test_many_unordered_rows_are_grouped_by_their_largest_component(rng):
    fit = fitted(rng.random((400, 2)) ** 4 @ np.eye(2), "nmf", 2)
    ax, table = panels(fit)["mode 0"], fit.factor_table(0)
    assert not ax.lines
    drawn = ax.collections[0].get_paths()[0].vertices[:, 1]
    np.testing.assert_allclose(
        np.sort(drawn)[-400:][5:-5].mean(),
        np.sort(table[0] / table.sum(axis=1))[5:-5].mean(),
        atol=0.01,
    )


def test_wavelengths_read_as_text_are_drawn_as_a_line(rng):
    fit = fitted(
        pd.DataFrame(rng.random((4, 30)), columns=[str(400 + 5 * n) for n in range(30)]), "nmf", 2
    )
    np.testing.assert_array_equal(panels(fit)["column"].lines[0].get_xdata(), range(400, 550, 5))


def test_pixels_are_maps_with_a_colour_bar(rng):
    cube = xr.DataArray(rng.random((12, 11, 5)), {"y": range(12), "x": range(11)}, ["y", "x", "b"])
    whole = fitted(cube, "ntd", (None, None, 2))
    listed = fitted(cube.stack(pixel=["y", "x"]), "nmf", 2)
    images = whole.normalized().core[:, :, 1], listed.normalized().factors[1][:, 1].reshape(12, 11)
    for fit, image in zip((whole, listed), images, strict=True):
        (mesh,) = panels(fit)["component 1"].collections
        np.testing.assert_allclose(mesh.get_array(), image)
        assert mesh.colorbar is not None
    assert plots.image_grid(images, colorbar=True).axes[0].images[0].colorbar.vmax == np.max(images)


def test_a_constrained_fit_shows_its_components_true_sizes(rng):
    fit = ntdlab.decompose(
        rng.random((9, 8)), "nmf", 3, constraints={0: ntdlab.Simplex(axis=1)}, max_iter=9
    )
    sizes = [
        np.linalg.norm(w * np.outer(a, b))
        for w, a, b in zip(fit.core, *(f.T for f in fit.factors), strict=True)
    ]
    drawn = [bar.get_height() for bar in panels(fit)["weights"].patches]
    np.testing.assert_allclose(drawn, sorted(sizes, reverse=True))


def test_a_high_rank_is_a_heat_map_along_dates(rng):
    fit = fitted(pd.DataFrame(rng.random((60, 55)), pd.date_range("2020", periods=60)), "nmf", 50)
    (mesh,) = panels(fit)["row"].collections
    np.testing.assert_allclose(mesh.get_array(), fit.normalized().factors[0].T)


def test_a_whole_mode_shows_the_core(rng):
    fit = fitted(rng.random((12, 4, 5)), "ntd", (None, 2, None))
    drawn = [line.get_ydata() for line in panels(fit)["mode 0"].lines]
    np.testing.assert_allclose(drawn, fit.normalized().core.sum(2).T)


@pytest.mark.parametrize(("model", "loss"), [("nsntd", "ls"), ("tt", "kl"), ("triple", "ls")])
def test_the_convergence_is_drawn_by_phase(rng, model, loss):
    x = rng.random((4, 5, 6))
    fit = ntdlab.decompose(x, model, 2, loss=loss, solver="mu", init="kim_choi", max_iter=3, tol=0)
    init, solve = panels(fit)["convergence (status: max_iter)"].lines
    assert (init.get_label(), solve.get_label()) == ("init", "solve")
    column = "relative_error" if loss == "ls" else "loss"
    np.testing.assert_allclose(solve.get_ydata(), fit.history[column][-3:])


def test_a_phase_that_comes_again_is_not_joined_to_its_first_time(rng):
    fit = ntdlab.decompose(rng.random((4, 5, 6)), "ntf", 2, restarts=3, max_iter=3, tol=0)
    ax = panels(fit)["convergence (status: max_iter)"]
    assert len(ax.lines) == 6
    assert all((np.diff(line.get_xdata()) == 1).all() for line in ax.lines)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["init", "solve"]


@pytest.mark.parametrize("mode", [0, 2])
@pytest.mark.parametrize(("model", "rank"), [("ntf", 3), ("ntd", (2, 3, 4)), ("ntd", (2, None, 4))])
def test_the_basis_images_add_up_to_the_samples(rng, model, rank, mode):
    fit = fitted(rng.random((4, 5, 6)), model, rank)
    images = plots.basis_images(fit, sample_mode=mode)
    samples = np.einsum("sr,rij->sij", fit.normalized().factors[mode], images)
    np.testing.assert_allclose(samples, np.moveaxis(fit.reconstruct(), mode, 0))


def test_the_basis_images_of_nmf_need_a_shape(rng):
    fit = fitted(rng.random((20, 6)), "nmf", 3)
    samples = plots.basis_images(fit, (4, 5)).reshape(3, 20).T @ fit.normalized().factors[1].T
    np.testing.assert_allclose(samples, fit.reconstruct())
    for shape in (None, (4, 4)):
        with pytest.raises(ValueError, match="20 pixels"):
            plots.basis_images(fit, shape)
    with pytest.raises(ValueError, match="tensor train"):
        plots.basis_images(fitted(rng.random((3, 3, 3)), "tt", 2))


def test_a_grid_runs_row_by_row_with_each_image_at_its_own_peak():
    images = np.array([[[1, 2]], [[0, 0]], [[-1, 3]]])
    figure = plots.image_grid(images, 2, row_labels=["a", "$b"])
    gap = np.nan
    expected = [[0.5, 1, gap, 0, 0], [gap] * 5, [0, 1, gap, gap, gap]]
    np.testing.assert_array_equal(figure.axes[0].images[0].get_array().filled(gap), expected)
    assert plots.image_grid(images, limits=(0, 9)).axes[0].images[0].get_array().max() == 3
    with pytest.raises(ValueError, match="count, height, width"):
        plots.image_grid(images[0])
    with pytest.raises(ValueError, match="2 rows of images but 1"):
        plots.image_grid(images, 2, row_labels=["a"])
