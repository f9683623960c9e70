import gzip
import pickle
import struct
import zipfile

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse
import sparse
from PIL import Image

import ntdlab
from ntdlab.checks import memory

CUBE = np.arange(24.0).reshape(2, 3, 4)


def save(path, **arrays):
    if path.suffix == ".npy":
        np.save(path, *arrays.values())
    elif path.suffix == ".npz":
        np.savez_compressed(path, **arrays)
    elif path.suffix == ".mat":
        scipy.io.savemat(path, arrays)
    elif path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file.update(arrays)
    else:
        pytest.importorskip("zarr").save_group(path, **arrays)
    return path


@pytest.fixture
def no_memory(monkeypatch):
    monkeypatch.setattr(memory, "_ALWAYS_FITS", 0)
    monkeypatch.setattr(memory, "available_memory", lambda: 100)


@pytest.mark.parametrize("suffix", [".npz", ".mat", ".h5", ".zarr"])
def test_choosing_a_variable(tmp_path, suffix):
    one = save(tmp_path / f"one{suffix}", x=CUBE, axis=np.arange(4.0))
    np.testing.assert_array_equal(ntdlab.read(one), CUBE)
    two = save(tmp_path / f"two{suffix}", x=CUBE, y=CUBE[0])
    with pytest.raises(ValueError, match=r"variable=(?=.*x \(2, 3, 4\))(?=.*y \(3, 4\))"):
        ntdlab.read(two)
    np.testing.assert_array_equal(ntdlab.read(two, variable="y"), CUBE[0])
    with pytest.raises(ValueError, match="no variable 'z'"):
        ntdlab.read(two, variable="z")


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".mat", ".h5"])
@pytest.mark.parametrize("kept", [0, 0.1, 0.9])
def test_a_truncated_file_names_itself(tmp_path, rng, suffix, kept):
    path = save(tmp_path / f"cut{suffix}", x=rng.random((20, 20)))
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(ValueError, match=f"cut{suffix}"):
        ntdlab.read(path)


@pytest.mark.parametrize("suffix", [".npy", ".npz"])
def test_nothing_is_unpickled(tmp_path, monkeypatch, suffix):
    path = save(tmp_path / f"objects{suffix}", x=np.full((2, 2), None))
    monkeypatch.setattr(pickle, "load", lambda *_, **__: pytest.fail("unpickled"))
    with pytest.raises(ValueError, match="never unpickled"):
        ntdlab.read(path)


@pytest.mark.parametrize(
    ("suffix", "kind"), [(".npy", "memmap"), (".h5", "Dataset"), (".zarr", "Array")]
)
def test_arrays_stay_on_disk(tmp_path, request, suffix, kind):
    path = save(tmp_path / f"x{suffix}", x=CUBE)
    assert type(ntdlab.read(path)) is np.ndarray
    asked = ntdlab.read(path, lazy=True)
    request.getfixturevalue("no_memory")
    for array in (asked, ntdlab.read(path)):
        assert type(array).__name__ == kind
        np.testing.assert_array_equal(array[1], CUBE[1])
    with pytest.raises(memory.TooLargeError, match="lazy=True"):
        ntdlab.read(path, lazy=False)


def test_declared_sizes_are_refused_before_allocating(tmp_path):
    with zipfile.ZipFile(tmp_path / "big.npz", "w") as archive, archive.open("x.npy", "w") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
        np.lib.format.write_array_header_1_0(file, header)
    (tmp_path / "big.tns").write_text("tensor\n2\n1000000 1000000\n1\n")
    (tmp_path / "big.mtx").write_text("%%MatrixMarket matrix array real general\n1000000 1000000\n")
    for path in tmp_path.iterdir():
        with pytest.raises(memory.TooLargeError, match=rf"{path.name}.*8,000\.0 GB"):
            ntdlab.read(path)


def test_sparse_containers(tmp_path):
    matrix = scipy.sparse.csr_array(CUBE[0])
    scipy.sparse.save_npz(tmp_path / "scipy.npz", matrix)
    scipy.io.mmwrite(tmp_path / "x.mtx", matrix)
    save(tmp_path / "x.mat", x=matrix)
    with h5py.File(tmp_path / "x.h5ad", "w") as file:
        group = file.create_group("X")
        group.update(data=matrix.data, indices=matrix.indices, indptr=matrix.indptr)
        group.attrs.update({"shape": matrix.shape, "encoding-type": "csr_matrix"})
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(ntdlab.read(path).toarray(), CUBE[0])
    sparse.save_npz(tmp_path / "pydata.npz", sparse.COO.from_numpy(CUBE))
    np.testing.assert_array_equal(ntdlab.read(tmp_path / "pydata.npz").todense(), CUBE)


def test_matlab_structs_and_toolbox_objects(tmp_path):
    nested = save(tmp_path / "struct.mat", study={"cube": CUBE, "name": "run"})
    np.testing.assert_array_equal(ntdlab.read(nested, variable="study.cube"), CUBE)

    fields = {"subs": [[1.0, 2, 3], [2, 1, 1]], "vals": [[5.0], [7]], "size": [[2.0, 3, 4]]}
    record = np.empty((1, 1), [(name, object) for name in fields])
    record[0, 0] = tuple(map(np.array, fields.values()))
    classic = save(tmp_path / "v7.mat", x=scipy.io.matlab.MatlabObject(record, "sptensor"))
    with h5py.File(tmp_path / "v73.mat", "w", userblock_size=512) as file:
        file.create_group("x").update({name: np.array(each).T for name, each in fields.items()})
        file["x"].attrs["MATLAB_class"] = np.bytes_("sptensor")
    with (tmp_path / "v73.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    for x in map(ntdlab.read, (classic, tmp_path / "v73.mat")):
        assert (x.shape, x.nnz, x[0, 1, 2], x[1, 0, 0]) == ((2, 3, 4), 2, 5, 7)


@pytest.mark.parametrize(
    "text",
    [
        "# comment\n2 3 2 4.5\n\n1\t1  1 2\n",
        "0 0 0 2\r\n1 2 1 4\r\n1 2 1 0.5\r\n",
        "1.0e+00 1 1 2\n2 3.0 2 4.5",
        "3\n2 3 2\n1 1 1 2\n2 3 2 4.5\n",
        "sptensor\n3\n2 3 2\n2\n1 1 1 2\n2 3 2 4.5\n",
    ],
)
def test_kinds_of_tns(tmp_path, text):
    (tmp_path / "x.TNS").write_text(text)
    (tmp_path / "x.tns.gz").write_bytes(gzip.compress(text.encode()))
    for x in map(ntdlab.read, tmp_path.iterdir()):
        assert x.shape == (2, 3, 2)
        assert (x.coords.T.tolist(), x.data.tolist()) == ([[0, 0, 0], [1, 2, 1]], [2, 4.5])


def test_tns_with_more_cells_than_an_integer_counts(tmp_path):
    (path := tmp_path / "x.tns").write_text("9000000 9000000 9000000 1\n1 1 1 2\n")
    x = ntdlab.read(path, first_index=0)
    assert (x.shape, x.data.tolist()) == ((9000001,) * 3, [2, 1])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sptensor\n2\n2 2\n3\n1 1 1\n", "3 entries declared, 1 found"),
        ("1 1 1 2\n2 2", "truncated"),
        ("2\n2 2\n1 3 1\n", "entry 1 lies outside"),
        ("1 1 1\n1.5 1 1\n", "entry 2"),
        ("i j value\n1 1 1\n", "'i'"),
    ],
)
def test_broken_tns(tmp_path, text, cause):
    (path := tmp_path / "x.tns").write_text(text)
    with pytest.raises(ValueError, match=f"x.tns.*{cause}"):
        ntdlab.read(path)


@pytest.mark.parametrize("shape", [(4, 5), (4, 5, 3)])
def test_images_stack_in_natural_order(tmp_path, rng, shape):
    names = ["s2/9.png", "s2/10.BMP", "s10/1.tif"]
    pixels = rng.integers(0, 256, (*shape, 3), dtype=np.uint8)
    for position, name in enumerate(names):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(pixels[..., position]).save(tmp_path / name)
    (tmp_path / "._9.png").write_text("left by macOS")
    x = ntdlab.read(tmp_path)
    np.testing.assert_array_equal(x, pixels)
    assert x["image"].values.tolist() == names
    Image.new("L", (2, 2)).save(tmp_path / "small.png")
    with pytest.raises(ValueError, match=r"small.png is \(2, 2\)"):
        ntdlab.read(tmp_path)


@pytest.mark.parametrize("body", [b"abc", b"ab\r\ncd"])
def test_a_damaged_image_names_itself(tmp_path, body):
    (tmp_path / "face.pgm").write_bytes(b"P5\n2 2\n255\n" + body)
    with pytest.raises(ValueError, match=r"face\.pgm"):
        ntdlab.read(tmp_path)


def test_wrong_requests(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.npy"):
        ntdlab.read(tmp_path / "absent.npy")
    with pytest.raises(ValueError, match="index= does not apply"):
        ntdlab.read(save(tmp_path / "x.npy", x=CUBE), index=["a", "b"])
    with pytest.raises(ValueError, match="complex"):
        ntdlab.read(save(tmp_path / "x.mat", x=CUBE * 1j))


@pytest.mark.parametrize(
    ("field", "entry"), [("real", "1,5"), ("real", "1.5D+02"), ("integer", "1.5"), ("real", "")]
)
def test_matrix_market_values_are_never_cut_short(tmp_path, field, entry):
    path = tmp_path / "x.mtx"
    path.write_text(f"%%MatrixMarket matrix coordinate {field} general\n2 2 1\n1 1 {entry}\n")
    with pytest.raises(ValueError, match=r"x\.mtx"):
        ntdlab.read(path)


def test_a_symmetric_matrix_that_is_cut_short_is_refused(tmp_path):
    path, head = tmp_path / "x.mtx", "%%MatrixMarket matrix array real symmetric\n"
    path.write_text(f"{head}2 2\n1\n2\n3\n")
    assert ntdlab.read(path).tolist() == [[1, 2], [2, 3]]
    path.write_text(f"{head}2 2\n1\n2\n")
    with pytest.raises(ValueError, match="3 entries declared, 2 found"):
        ntdlab.read(path)


def test_genten_counts_from_where_it_says(tmp_path):
    body = "\n2\n3 3\n1\n1 2 5\n"
    (path := tmp_path / "x.txt").write_text(f"sptensor indices-start-at-zero{body}")
    assert ntdlab.read(path).coords.tolist() == [[1], [2]]
    path.write_text(f"sptensor{body}")
    with pytest.raises(ValueError, match="first_index=0 if GenTen"):
        ntdlab.read(path)
    assert ntdlab.read(path, first_index=1).coords.tolist() == [[0], [1]]


def test_a_matlab_string_beside_the_data_is_passed_over(tmp_path):
    def element(kind, body):
        return struct.pack("<II", kind, len(body)) + body + bytes(-len(body) % 8)

    def flags(matlab_class):
        return element(6, struct.pack("<II", matlab_class, 0))

    handle = flags(13) + element(5, struct.pack("<ii", 1, 1)) + element(1, b"")
    names = b"".join(element(1, word) for word in (b"title", b"MCOS", b"string"))
    opaque = flags(17) + names + element(14, handle + element(6, bytes(4)))
    with (path := save(tmp_path / "x.mat", x=CUBE)).open("ab") as file:
        file.write(element(14, opaque))
    np.testing.assert_array_equal(ntdlab.read(path), CUBE)


def test_an_intact_file_in_another_format_is_not_called_damaged(tmp_path):
    for name in ("x.mat", "x.npz", "x.hdf", "x.xlsx", "x.tif", "x.sav"):
        (path := tmp_path / name).write_text("1 2\n3 4\n" * 40)
        with pytest.raises(ValueError, match=name) as caught:
            ntdlab.read(path)
        assert "damaged" not in str(caught.value).removeprefix(f"Cannot read {path}")


def test_the_blocks_of_a_pandas_frame_are_joined(tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:  # as DataFrame.to_hdf lays it out
        group = file.create_group("df")
        group.attrs["pandas_type"] = np.bytes_("frame")
        group.update(axis0=np.bytes_(["a", "b", "c"]), axis1=[10, 20])
        group.update(block0_items=np.bytes_(["a", "c"]), block0_values=[[0.5, 1.5], [2.5, 3.5]])
        group.update(block1_items=np.bytes_(["b"]), block1_values=[[7], [8]])
    expected = {"a": {10: 0.5, 20: 2.5}, "b": {10: 7, 20: 8}, "c": {10: 1.5, 20: 3.5}}
    frame = ntdlab.read(tmp_path / "x.h5")
    assert (frame.to_dict(), list(frame)) == (expected, ["a", "b", "c"])
