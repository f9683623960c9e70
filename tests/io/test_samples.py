"""Files that other programs wrote."""

import numpy as np
import pytest

import ntdlab


@pytest.mark.parametrize(
    ("name", "options", "shape"),
    [
        ("fluorescence/sugar.mat", {}, (268, 53, 7)),
        ("sparse/classic.mat", {}, (7094, 41681)),
        ("sparse/enron_sender_recipient_month.tns", {}, (184, 184, 44)),
        ("sparse/nycflights_carrier_dest_hour_day.tns", {}, (16, 105, 20, 365)),
        ("formats/splatt/med.tns", {}, (2425, 10816, 29567)),
        ("formats/splatt/small.tns", {}, (2, 3, 2)),
        ("formats/parti/3d_3_8.tns", {}, (3, 3, 3)),
        ("formats/tensor_toolbox/sptensor_small.tns", {}, (3, 3, 3)),
        ("formats/mtx/kepner_gilbert_graph.mtx", {}, (7, 7)),
        ("formats/mtx/matrix_coordinate_real_general.mtx.gz", {}, (3, 3)),
        ("formats/anndata/adata_v0.7.0.h5ad", {"variable": "sparse"}, (30, 20)),
        ("formats/anndata/pbmc68k_legacy.h5ad", {"variable": "raw"}, (700, 765)),
        ("formats/cubes/basin_mask.nc", {}, (33, 180, 360)),
        ("formats/cubes/emit_crop.nc", {}, (32, 32, 3)),
        ("formats/cubes/caltech_425_7_7_nm", {"bad_bands": True}, (7, 7, 425)),
        ("formats/cubes/caltech_4band.tif", {}, (139, 168, 4)),
        ("formats/cubes/functional.nii", {}, (17, 21, 3, 20)),
        ("formats/eem/eem_fluoromax.dat", {}, (116, 43)),
        ("formats/eem/eem_hitachi.TXT", {}, (176, 51)),
        ("formats/eem/stardom", {}, (5, 104, 46)),
        ("formats/genten/A_tensor.txt", {}, (4, 3, 2)),
        ("formats/genten/C_sptensor.txt", {}, (4, 3, 2)),
        ("signatures/cosmic_v3.2.txt", {}, (96, 78)),
        ("orl/olivetti_64x64.npz", {}, (400, 64, 64)),
        ("orl/orl_112x92.npz", {}, (400, 112, 92)),
        ("orl/eye_positions.csv", {"index": ["subject", "image"], "value": "left_x"}, (40, 10)),
        ("sediment/expected.npz", {"variable": "densities"}, (20, 7, 64)),
        ("sediment/sinks.xlsx", {"sheet": "Age"}, (75, 20)),
        ("sediment/sources.xlsx", {"sheet": "Age"}, (399, 3)),
        ("sediment/lee2021.xlsx", {"sheet": "Age"}, (60, 12)),
    ],
)
def test_shapes(shared, name, options, shape):
    assert ntdlab.read(shared / name, **options).shape == shape


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("formats/pyttb/ktensor.tns", "fitted model"),
        ("fluorescence/claus.mat", r"X \(5, 201, 61\), y \(5, 3\)"),
        ("sediment/sinks.xlsx", r"sheet=: 'Age' \(75, 20\)"),
        ("orl/eye_positions.csv", "long table"),
        ("formats/parti/LICENSE", "not a known format.*end its name in .txt"),
        ("formats/r/crimtab.csv", "long table"),
        ("formats/r/HairEyeColor.csv", "long table"),
    ],
)
def test_refusals(shared, name, reason):
    with pytest.raises(ValueError, match=reason):
        ntdlab.read(shared / name)


def test_toolbox_object_equals_the_plain_array(shared):
    plain = ntdlab.read(shared / "fluorescence/claus.mat", variable="X")
    wrapped = ntdlab.read(shared / "formats/tensor_toolbox/aminoacids.mat")
    np.testing.assert_allclose(wrapped, plain, atol=1e-3)


@pytest.mark.parametrize("version", ["v6", "v7", "v7.3"])
def test_matlab_versions(shared, version):
    dense, sparse = (shared / f"formats/mat/{version}_{kind}.mat" for kind in ("array", "sparse"))
    cube = ntdlab.read(dense, variable="a2x2x2")
    assert (cube.dtype, cube.tolist()) == (float, [[[1, 1], [3, 2]], [[4, 3], [2, 4]]])
    matrix = ntdlab.read(sparse, variable="sparse_random").toarray()
    assert matrix.tolist() == [[0, 6, 0], [8, 0, 1], [0, 0, 9]]
    assert ntdlab.read(sparse, variable="sparse_zeros").shape == (20, 20)
    assert ntdlab.read(sparse, variable="sparse_logical").sum() == 5
    with pytest.raises(ValueError, match="complex numbers"):
        ntdlab.read(sparse, variable="sparse_complex")
    with pytest.raises(ValueError, match="text"):
        ntdlab.read(dense, variable="string")


@pytest.mark.parametrize(
    ("name", "suffix"), [("pyttb/sptensor", "_0_based"), ("splatt/small4", "_zeroidx")]
)
def test_counting_from_zero(shared, name, suffix):
    one, zero = (ntdlab.read(shared / f"formats/{name}{end}.tns") for end in ("", suffix))
    np.testing.assert_array_equal(one.todense(), zero.todense())


def test_dense_tns(shared):
    tensor = ntdlab.read(shared / "formats/pyttb/tensor.tns")
    assert (tensor[1, 0, 0], tensor[0, 1, 0], tensor[0, 0, 1]) == (2, 4, 10)
    path = shared / "formats/pyttb/matrix.tns"
    assert ntdlab.read(path, order="rows").tolist() == [[1, 5], [2, 6], [3, 7], [4, 8]]
    assert ntdlab.read(path, order="columns").tolist() == [[1, 3], [5, 7], [2, 4], [6, 8]]
    with pytest.raises(ValueError, match="order="):
        ntdlab.read(path)


def test_matrix_market(shared):
    folder = shared / "formats/mtx"
    np.testing.assert_array_equal(ntdlab.read(folder / "eye3_array.mtx"), np.eye(3))
    for name in ("eye3_pattern", "matrix_coordinate_integer_general"):
        np.testing.assert_array_equal(ntdlab.read(folder / f"{name}.mtx").toarray(), np.eye(3))
    symmetric = ntdlab.read(folder / "matrix_coordinate_real_symmetric.mtx").toarray()
    assert symmetric.tolist() == [[0, 0, 10], [0, 0, 20], [10, 20, 30]]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["adata_v0.7.0", "pbmc68k_legacy"])
def test_old_h5ad_files_read_as_anndata_reads_them(shared, name):
    path = shared / f"formats/anndata/{name}.h5ad"
    x, expected = (
        ntdlab.read(path).as_numpy(),
        pytest.importorskip("anndata").read_h5ad(path).to_df(),
    )
    np.testing.assert_array_equal(x, expected)
    assert [list(x.indexes[mode]) for mode in x.dims] == [list(axis) for axis in expected.axes]


def test_both_of_cell_rangers_formats_agree(shared):
    folder, file = (ntdlab.read(shared / f"formats/tenx/tenx_v3{end}") for end in ("", ".h5"))
    assert folder.as_numpy().equals(file.as_numpy())
    assert (file.shape, file.data.nnz, file.data[0, 457]) == ((1107, 507), 23866, 3)
