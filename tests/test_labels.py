"""Whatever has labels is matched by them, and the result carries them on."""

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.sparse
import xarray as xr

import ntdlab

NAMES = ["weak", "strong", "middle"]
SHORT = {"solver": "mu", "max_iter": 3, "tol": 0}


@pytest.fixture
def known(rng):
    return pd.DataFrame(rng.random((8, 3)) ** 3, [f"g{n}" for n in range(8)], NAMES)


@pytest.fixture
def table(rng, known):
    amounts = rng.random((6, 3)) * [1, 100, 10]
    return pd.DataFrame(amounts @ known.T.to_numpy(), list("abcdef"), known.index)


@pytest.mark.parametrize("form", [lambda t: t, lambda t: t.T, xr.DataArray])
def test_a_start_is_matched_by_label_and_keeps_its_names_and_order(table, known, form, tmp_path):
    spare = pd.concat([known, known.rename("other {}".format)]).iloc[::-1]
    fit = ntdlab.decompose(table, "nmf", 3, init={1: form(spare)}, frozen=[1])
    assert fit.relative_error < 1e-4
    fit.save(tmp_path / "fit.npz")
    again = ntdlab.decompose(table, "nmf", 3, init=fit, frozen=[1])
    for each in (fit, ntdlab.load(tmp_path / "fit.npz"), again):
        found = each.factor_table(1)
        assert found.columns.tolist() == each.factor_table(0).columns.tolist() == NAMES
        np.testing.assert_allclose(found / found.sum(), known / known.sum(), rtol=1e-6)
    for each in (fit.amounts(0), fit.distinctive(1), fit.transform(table)):
        assert each.columns.tolist() == NAMES
    legends = [ax.get_legend() for ax in fit.plot().axes if ax.get_legend()]
    assert [text.get_text() for text in legends[0].get_texts()] == NAMES


def test_the_factors_of_a_start_are_paired_by_name(table, known, rng):
    amounts = pd.DataFrame(rng.random((6, 3)), table.index, NAMES)
    plain = ntdlab.decompose(table, "nmf", 3, init=(None, [amounts.values, known.values]), **SHORT)
    fit = ntdlab.decompose(table, "nmf", 3, init=(None, [amounts, known.iloc[::-1, ::-1]]), **SHORT)
    np.testing.assert_allclose(fit.reconstruct(), plain.reconstruct())


def test_labels_that_cannot_be_matched_are_refused(table, known):
    with pytest.raises(ValueError, match=r"init's factor 1 differ along 'column'.*'g7'"):
        ntdlab.decompose(table, "nmf", 3, init={1: known.rename({"g7": "x"})})
    with pytest.raises(ValueError, match="'g0' is repeated"):
        ntdlab.decompose(table, "nmf", 3, init={1: known.rename({"g7": "g0"})})
    fit = ntdlab.decompose(table, "nmf", 3, init={1: known.reset_index(drop=True)}, **SHORT)
    with pytest.raises(ValueError, match="frozen factor 1 differ"):
        ntdlab.decompose(table.rename(columns={"g7": "x"}), "nmf", 3, init=fit, frozen=[1])


def test_a_dictionary_is_matched_by_label_and_names_its_atoms(known, tmp_path):
    shares = np.array([0.5, 0, 0.25])
    x = pd.DataFrame(np.outer([1, 2], known @ shares), columns=known.index)
    fit = ntdlab.decompose(x, "nmf", 1, structure={1: ntdlab.Dictionary(known.iloc[::-1])})
    fit.save(tmp_path / "fit.npz")
    found = ntdlab.load(tmp_path / "fit.npz").atom_table(1)[0]
    assert (found / found.sum()).to_dict() == pytest.approx(
        {"weak": 2 / 3, "strong": 0, "middle": 1 / 3}, abs=1e-3
    )


def test_cosmic_signatures_in_another_order(shared):
    counts, cosmic = (
        ntdlab.read(shared / "signatures" / name) for name in ("sig_example.csv", "cosmic_v3.2.txt")
    )
    chosen = cosmic[["SBS1", "SBS2", "SBS3", "SBS5", "SBS13"]].sample(frac=1, random_state=0)
    fit = ntdlab.decompose(counts, "nmf", 5, init={0: chosen}, frozen=[0], tol=1e-10)
    exposures = [scipy.optimize.nnls(chosen.loc[counts.index], counts[c])[0] for c in counts]
    np.testing.assert_allclose(fit.factors[1] * fit.core, exposures, atol=0.5)


def test_masks_and_weights_are_matched_by_label(table, rng):
    weights = pd.DataFrame(rng.random(table.shape), table.index, table.columns)
    by_gene = weights.iloc[0]
    masked = np.ma.masked_greater(weights.to_numpy(), 0.8)
    for given, plain in [
        (pd.concat([weights, weights.rename(str.upper)]).iloc[::-1, ::-1], weights.to_numpy()),
        (by_gene.iloc[::-1], by_gene.to_numpy()[None]),
        (xr.DataArray(by_gene.to_numpy(), dims="column"), by_gene.to_numpy()[None]),
        (masked, masked.filled(0)),
    ]:
        losses = [ntdlab.decompose(table, "nmf", 2, mask=m, **SHORT).loss for m in (given, plain)]
        assert losses[0] == pytest.approx(losses[1])


@pytest.mark.parametrize("sparse", [False, True])
def test_features_that_new_samples_lack_are_missing(table, known, sparse):
    fit = ntdlab.decompose(table, "nmf", 3, init={1: known}, frozen=[1])
    new = table.drop(columns=["g2", "g5"]).assign(novel=1e6).iloc[:, ::-1].copy()
    new.loc["a", "g0"], mask = 1e6, np.ones(new.shape, bool)
    mask[0, -1] = False  # by position in the new data
    with pytest.warns(UserWarning, match=r"lacks 2 of the 8 .*'g2', 'g5'.*'novel'"):
        found = fit.transform(new.astype(pd.SparseDtype(float, 0)) if sparse else new, mask=mask)
    np.testing.assert_allclose(found, fit.transform(table), rtol=1e-2, atol=1e-3)
    with pytest.raises(ValueError, match="labels of the new data differ"):
        fit.transform(table.rename(columns=str.upper))


@pytest.mark.parametrize(
    ("model", "rank"), [("ntf", 2), ("ntd", (2, None, 3)), ("tt", (2, 2)), ("triple", 2)]
)
def test_a_dataset_holds_the_whole_model(rng, tmp_path, model, rank):
    x = xr.DataArray(rng.random((3, 4, 5)), {"site": list("abc")}, ["site", "nm", "day"])
    fit = ntdlab.decompose(x, model, rank, **SHORT)
    fit.to_xarray().to_netcdf(tmp_path / "fit.nc", engine="scipy")
    parts = xr.load_dataset(tmp_path / "fit.nc", engine="scipy")
    arrays = list(parts.data_vars.values())
    found = xr.dot(*arrays, dim=[dim for dim in parts.dims if dim not in x.dims])
    xr.testing.assert_allclose(found.transpose(*x.dims), x.copy(data=fit.reconstruct()))


def test_anndata_in_and_out(table, tmp_path):
    anndata = pytest.importorskip("anndata")
    adata = anndata.AnnData(-table, layers={"counts": scipy.sparse.csr_matrix(table)})
    some = adata[1:, ::-1][:, 1:]
    fit = ntdlab.decompose(some, "nmf", 3, layer="counts")
    assert fit.factor_table("var").index.equals(some.var_names)
    fit.annotate(adata)
    adata.write_h5ad(tmp_path / "x.h5ad")
    adata = anndata.read_h5ad(tmp_path / "x.h5ad")
    usage, programmes = adata.obsm["X_nmf"], adata.varm["nmf"]
    np.testing.assert_allclose((usage @ programmes.T)[1:, :-1], fit.reconstruct()[:, ::-1])
    np.testing.assert_allclose(programmes.sum(axis=0), 1)
    assert np.isnan(usage[0]).all() and not programmes[-1].any()
    assert adata.uns["nmf"]["params"]["model"] == "nmf"

    (turned := ntdlab.decompose(table.T, "nmf", 2, **SHORT)).annotate(adata, key="t")
    np.testing.assert_allclose(adata.varm["t"] @ adata.obsm["X_t"].T, turned.reconstruct())
    np.testing.assert_allclose(fit.transform(some), fit.transform(table.iloc[1:, :-1]), atol=1e-6)
    assert ntdlab.NMF(2).fit_transform(anndata.AnnData(table)).shape == (6, 2)
    with pytest.raises(ValueError, match=r"no 'spliced'.*\['counts'\]"):
        ntdlab.decompose(adata, "nmf", 2, layer="spliced")


def test_a_plain_mask_follows_its_data_into_the_fits_order(table):
    fit, turned = ntdlab.decompose(table, "nmf", 1, **SHORT), table.iloc[::-1]
    mask = np.ones(table.shape, bool)
    mask[0, 0] = False
    changed = (fit.impute(turned, mask) != table).stack()
    assert changed[changed].index.tolist() == [("f", "g0")]


def test_a_labelled_core_is_matched_along_its_whole_modes(rng):
    x = xr.DataArray(rng.random((3, 4)), {"site": list("abc")}, ["site", "nm"])
    parts = ntdlab.decompose(x, "ntd", (None, 2), **SHORT).to_xarray()
    start = {"core": parts.core[::-1], 1: parts.nm_factor}
    fit = ntdlab.decompose(x, "ntd", (None, 2), init=start, frozen=["core"], **SHORT)
    np.testing.assert_allclose(fit.core, parts.core)
