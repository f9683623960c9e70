"""Each field's own formats, written by that field's library."""

import sys

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import tifffile
import xarray as xr
from PIL import Image

import ntdlab
from ntdlab.io import OptionError, taking_notes
from ntdlab.storage.labels import unlabel
from ntdlab.storage.slabs import Slabs

STORED = np.arange(24, dtype=np.uint16).reshape(2, 3, 4)
STORED[0, 1, 2] = 65535
PACKING = {"_FillValue": 65535, "scale_factor": 0.5, "add_offset": 10.0}
VALUES = np.where(STORED == 65535, np.nan, STORED * 0.5 + 10)
CUBE = xr.DataArray(
    VALUES,
    {"day": pd.date_range("2024-01-01", periods=2), "site": list("abc"), "nm": [4.5, 5, 6, 7]},
    name="level",
)


def write_cube(path):
    encoding = {"level": {**PACKING, "dtype": "uint16"}}
    if path.suffix == ".zarr":
        pytest.importorskip("zarr")
        CUBE.to_dataset().to_zarr(
            path, encoding=encoding, zarr_format=int(path.stem[1]), consolidated=False
        )
    else:
        pytest.importorskip("netCDF4")
        CUBE.to_dataset().to_netcdf(path, engine="netcdf4", group="run", encoding=encoding)
    return path


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("name", ["x.nc", "x.h5", "v2.zarr", "v3.zarr"])
def test_packed_cubes_come_back_with_their_gaps_and_coordinates(tmp_path, name, lazy):
    x = ntdlab.read(write_cube(tmp_path / name), lazy=lazy)
    assert isinstance(unlabel(x)[0], Slabs) == lazy
    fit = ntdlab.decompose(x, "ntf", 1, max_iter=3, tol=0, solver="mu")
    plain = ntdlab.decompose(VALUES, "ntf", 1, max_iter=3, tol=0, solver="mu")
    assert (fit.n_missing, fit.loss) == (1, pytest.approx(plain.loss))
    xr.testing.assert_equal(x.load(), CUBE)


def test_cells_never_written_or_out_of_range_are_gaps(tmp_path):
    netcdf = pytest.importorskip("netCDF4")
    with netcdf.Dataset(path := tmp_path / "x.nc", "w", format="NETCDF3_CLASSIC") as file:
        file.createDimension("a", 2), file.createDimension("b", 300)
        variable = file.createVariable("x", "f4", ("a", "b"))
        variable.valid_max = np.float32(100)
        variable[0] = np.arange(300)
    with netcdf.Dataset(path) as file:
        np.testing.assert_array_equal(ntdlab.read(path), file["x"][:].filled(np.nan))
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(ValueError, match="truncated"):
        ntdlab.read(path)


@pytest.fixture(params=["h5py", "zarr", "netCDF4", "xarray", "undecoded", "dask", "list"])
def container(request, tmp_path):
    """VALUES, with its gap hidden in one way or another."""
    masked = np.ma.masked_array(np.nan_to_num(VALUES), np.isnan(VALUES))
    if request.param == "h5py":
        with h5py.File(tmp_path / "x.h5", "w") as file:
            file.create_dataset("x", data=STORED).attrs.update(PACKING)
            np.testing.assert_array_equal(ntdlab.read(file.filename), VALUES)
            yield file["x"]
    elif request.param == "zarr":
        (array := pytest.importorskip("zarr").array(STORED)).attrs.update(PACKING)
        yield array
    elif request.param == "netCDF4":
        with pytest.importorskip("netCDF4").Dataset(write_cube(tmp_path / "x.nc")) as file:
            yield file["run/level"]
    elif request.param == "xarray":
        with xr.open_dataarray(write_cube(tmp_path / "x.nc"), group="run") as array:
            yield array
    elif request.param == "dask":
        yield pytest.importorskip("dask.array").from_array(masked, chunks=2)
    else:
        yield list(masked) if request.param == "list" else xr.DataArray(STORED, attrs=PACKING)


def test_every_mask_survives(container):
    options = {"max_iter": 3, "tol": 0, "solver": "mu"}
    fit, plain = (ntdlab.decompose(x, "ntf", 1, **options) for x in (container, VALUES))
    assert (fit.n_missing, fit.loss) == (1, pytest.approx(plain.loss))


def test_dask_with_sparse_chunks():
    dense = np.nan_to_num(VALUES[0])
    x = pytest.importorskip("dask.array").from_array(dense, 2).map_blocks(scipy.sparse.csr_matrix)
    np.testing.assert_array_equal(unlabel(x)[0].toarray(), dense)


@pytest.mark.parametrize("suffix", [".h5ad", ".zarr"])
@pytest.mark.filterwarnings("ignore")
def test_anndata_files_keep_names_and_stay_sparse(tmp_path, rng, suffix):
    anndata, counts = pytest.importorskip("anndata"), rng.poisson(1, (3, 3)).astype(float)
    adata = anndata.AnnData(scipy.sparse.csr_matrix(counts), layers={"twice": 2 * counts})
    adata.obs_names, adata.var_names = ["c1", "c2", "c3"], ["TP53", "é", "ACTB"]
    adata.raw = adata.copy()
    adata = adata[:, :2].copy()
    getattr(adata, f"write_{suffix[1:]}")(path := tmp_path / f"x{suffix}")
    for layer, values in ((None, counts[:, :2]), ("twice", 2 * counts[:, :2]), ("raw", counts)):
        x = ntdlab.read(path, variable=layer)
        assert hasattr(x.data, "nnz") == (layer != "twice")
        np.testing.assert_array_equal(x.as_numpy(), values)
        assert list(x.indexes["var"]) == ["TP53", "é", "ACTB"][: values.shape[1]]
        assert list(x.indexes["obs"]) == ["c1", "c2", "c3"]


def test_an_encoding_type_in_bytes_does_not_transpose(tmp_path):
    matrix = scipy.sparse.csr_array([[0, 1.0], [0, 0]])
    with h5py.File(tmp_path / "x.h5ad", "w") as file:
        group = file.create_group("X")
        group.update(data=matrix.data, indices=matrix.indices, indptr=matrix.indptr)
        group.attrs.update({"shape": (2, 2), "encoding-type": np.bytes_("csr_matrix")})
    assert ntdlab.read(tmp_path / "x.h5ad").toarray().tolist() == [[0, 1], [0, 0]]


def test_a_10x_folder(tmp_path):
    scipy.io.mmwrite(tmp_path / "matrix.mtx", scipy.sparse.coo_array([[1, 0], [0, 2], [3, 4]]))
    (tmp_path / "barcodes.tsv").write_text("AA-1\nCC-1\n")
    rows = ["e1\tNA\tGene Expression", "e2\tNA\tGene Expression", "e3\tCD3\tAntibody Capture"]
    (tmp_path / "features.tsv").write_text("\n".join(rows))
    with pytest.warns(UserWarning, match="left out 'Antibody Capture'"):
        genes = ntdlab.read(tmp_path).as_numpy().to_pandas()
    assert genes.to_dict() == {"NA": {"AA-1": 1, "CC-1": 0}, "NA-1": {"AA-1": 0, "CC-1": 2}}
    assert ntdlab.read(tmp_path, variable="Antibody Capture").data.todense().tolist() == [[3], [4]]


@pytest.mark.parametrize(
    ("dtype", "shape", "options"),
    [
        ("uint16", (5, 6, 3), {"photometric": "rgb"}),
        ("uint8", (5, 6, 4), {"photometric": "rgb"}),
        ("float32", (5, 6, 7), {"photometric": "minisblack", "planarconfig": "contig"}),
        ("int8", (5, 6), {}),
        ("uint32", (5, 6), {}),
    ],
)
def test_tiff_bands_keep_their_values(tmp_path, rng, dtype, shape, options):
    pixels = rng.integers(-(2**31), 2**31, shape).astype(dtype)
    tifffile.imwrite(tmp_path / "x.tif", pixels, **options)
    np.testing.assert_array_equal(ntdlab.read(tmp_path / "x.tif"), pixels, strict=True)
    np.testing.assert_array_equal(ntdlab.read(tmp_path)[..., 0], pixels, strict=True)


def test_tiff_stacks_and_gaps(tmp_path):
    pages = [Image.fromarray(page) for page in STORED]
    pages[0].save(path := tmp_path / "x.tif", save_all=True, append_images=pages[1:])
    np.testing.assert_array_equal(ntdlab.read(path), np.moveaxis(STORED, 0, -1))
    tifffile.imwrite(path, np.stack([STORED] * 5), imagej=True, metadata={"axes": "TZYX"})
    assert dict(ntdlab.read(path).sizes) == {"row": 3, "column": 4, "time": 5, "depth": 2}
    tifffile.imwrite(path, STORED[0], extratags=[(42113, "s", 0, "65535")])  # GDAL's "no data"
    np.testing.assert_array_equal(ntdlab.read(path), (VALUES[0] - 10) * 2)


def test_deep_png_and_netpbm_keep_their_values(tmp_path, rng):
    pixels = rng.integers(0, 4096, (2, 4, 3), dtype=np.uint16)
    files = {
        "x.png": (pytest.importorskip("imagecodecs").png_encode(pixels), pixels),
        "x.ppm": (b"P6\n4 2\n4095\n" + pixels.astype(">u2").tobytes(), pixels),
        "x.pgm": (b"P5\n4 2\n4095\n" + pixels[..., 0].astype(">u2").tobytes(), pixels[..., 0]),
        "plain.pgm": (b"P2\n2 2\n15\n0 3\n7 15\n", [[0, 3], [7, 15]]),
    }
    for name, (content, expected) in files.items():
        (tmp_path / name).write_bytes(content)
        np.testing.assert_array_equal(ntdlab.read(tmp_path / name), expected)


@pytest.mark.parametrize("interleave", ["bsq", "bil", "bip"])
def test_envi(tmp_path, interleave):
    fields = {"wavelength": [4, 5, 6, 7], "data ignore value": 65535, "bbl": [1, 1, 1, 0]}
    pytest.importorskip("spectral.io.envi").save_image(
        str(tmp_path / "x.hdr"), STORED, interleave=interleave, ext=".dat", metadata=fields
    )
    with pytest.warns(UserWarning, match="marked as bad"):
        assert ntdlab.read(tmp_path / "x.hdr", lazy=True).band.values.tolist() == [4, 5, 6]
    np.testing.assert_array_equal(ntdlab.read(tmp_path / "x.dat", bad_bands=True), VALUES * 2 - 20)


def test_nifti_is_scaled(tmp_path):
    image = pytest.importorskip("nibabel").Nifti1Image(STORED, np.eye(4))
    image.header.set_slope_inter(0.5, 10)
    image.to_filename(path := tmp_path / "x.nii.gz")
    for lazy in (False, True):
        np.testing.assert_array_equal(ntdlab.read(path, lazy=lazy), STORED * 0.5 + 10)


def test_audio_keeps_its_whole_band(tmp_path):
    soundfile = pytest.importorskip("soundfile")
    for name, rate, pitch in (("a.wav", 8000, 880), ("b.aiff", 11025, 5000)):
        soundfile.write(tmp_path / name, np.sin(2 * np.pi * pitch * np.arange(rate) / rate), rate)
    assert ntdlab.read(tmp_path / "a.wav").sum("time").idxmax() == 880
    assert ntdlab.read(tmp_path).sum("time").idxmax("frequency").values.tolist() == [880, 5000]
    with pytest.warns(UserWarning, match="above max_frequency=600"):
        ntdlab.datasets.spectrogram(tmp_path / "a.wav")


def test_a_folder_of_tables_is_stacked_by_label(tmp_path):
    (tmp_path / "s10.csv").write_text(",240,245,250\n310,5,7,6\n320,8,9,1\n")
    (tmp_path / "s2.txt").write_text("Gain:\t7\n\n\t255\t250\t245\n300\t1\t3\t2\n310\t4\t6\t5\n")
    (tmp_path / "README.txt").write_text("Two samples.")
    Image.new("L", (2, 2)).save(tmp_path / "plot.png")
    with pytest.warns(UserWarning, match=r"left out 'plot\.png', 'README\.txt'"):
        x = ntdlab.read(tmp_path)
    labels = [["s2", "s10"], [300, 310, 320], [240, 245, 250, 255]]
    assert [x[mode].values.tolist() for mode in x.dims] == labels
    np.testing.assert_array_equal(x.sel(row=310), [[np.nan, 5, 6, 4], [5, 7, 6, np.nan]])
    assert x.isnull().sum() == 12

    Image.new("L", (2, 2)).save(tmp_path / "other.png")
    with pytest.raises(OptionError, match=r"2 tables, 2 images.*pattern="):
        ntdlab.read(tmp_path)
    (tmp_path / "sites.csv").write_text("id,lat,lon\nx,1,2\ny,3,4\n")
    with taking_notes():
        assert ntdlab.read(tmp_path, pattern="*.png").shape == (2, 2, 2)
        with pytest.raises(OptionError, match=r"sites\.csv shares no label"):
            ntdlab.read(tmp_path, pattern="s*")


def test_a_folder_of_spectra_or_of_long_tables(tmp_path):
    (tmp_path / "a.csv").write_text("nm,first\n400,1\n410,2\n")
    (tmp_path / "b.csv").write_text("nm,second\n410,3\n420,4\n")
    with pytest.raises(OptionError, match=r"a\.csv: its first column"):
        ntdlab.read(tmp_path)
    x = ntdlab.read(tmp_path, row_labels=True)
    np.testing.assert_array_equal(x, [[1, 2, np.nan], [np.nan, 3, 4]])
    (tmp_path / "a.csv").write_text("ex,em,v\n1,1,5\n2,2,6\n")
    (tmp_path / "b.csv").write_text("ex,em,v\n1,2,7\n")
    x = ntdlab.read(tmp_path, index=["ex", "em"], value="v")
    np.testing.assert_array_equal(x.fillna(-1), [[[5, -1], [-1, 6]], [[-1, 7], [-1, -1]]])


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [
        ("x.nc", "netCDF4", "netcdf"),
        ("x.nii", "nibabel", "imaging"),
        ("x.wav", "soundfile", "audio"),
    ],
)
def test_a_missing_extra_is_named(tmp_path, monkeypatch, name, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / name).write_bytes(b"data")
    with pytest.raises(ImportError, match=rf"ntdlab\[{extra}\]"):
        ntdlab.read(tmp_path / name)
