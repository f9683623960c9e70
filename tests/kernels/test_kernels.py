"""The compiled kernels against plain loops, at sizes on both sides of a vector's width."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import lsq_linear

import ntdlab
from ntdlab.kernels import coordinate_descent, sparse_products
from ntdlab.kernels.active_set import solve_rows
from ntdlab.kernels.compiled import kernel
from ntdlab.kernels.simd import NARROW, WIDE, larger, load, smaller, store, total

DTYPES = [np.float32, np.float64]


def plain_descent(values, linear, hessian, l2, lower, upper, sweeps):
    values = values.astype(float).ravel()
    for n in list(range(len(values))) * sweeps:
        slope = hessian[n] @ values + l2 * values[n] - linear.flat[n]
        values[n] = np.clip(values[n] - slope / (hessian[n, n] + l2), lower, upper)
    return values


def gram(rng, size, dtype):
    return ((root := rng.random((size + 3, size))).T @ root).astype(dtype)


@kernel
def _arithmetic(a, b, out):
    x, y = load(a, 1, NARROW), load(b, 0, NARROW)
    store(out, 2, smaller(larger(2 * x - y * x + 0.5, y), 1.25))
    return total(x * y)


@pytest.mark.parametrize("dtype", DTYPES)
def test_vector_arithmetic_is_that_of_each_lane(rng, dtype):
    a, b, out = rng.normal(size=(3, NARROW + 3)).astype(dtype)
    x, y, before = a[1 : 1 + NARROW], b[:NARROW], out.copy()
    assert _arithmetic(a, b, out) == pytest.approx(x @ y, rel=1e-4)
    before[2 : 2 + NARROW] = np.minimum(np.maximum(2 * x - y * x + 0.5, y), 1.25)
    np.testing.assert_allclose(out, before, rtol=1e-5)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("size", [1, WIDE - 1, WIDE, 2 * WIDE + 3])
def test_descent_on_columns(rng, size, dtype):
    start, linear = rng.random((2, 5, size)).astype(dtype)
    matrix, out, limits = gram(rng, 5, dtype), np.empty_like(start), (0.3, 0.01, 0.2)
    coordinate_descent.descend_columns(
        start, linear, matrix, out, (*map(dtype, limits), 3, 0.0), 0, size
    )
    expected = [
        plain_descent(a, b, matrix, *limits, 3) for a, b in zip(start.T, linear.T, strict=True)
    ]
    np.testing.assert_allclose(out.T, expected, rtol=1e-4)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 3, NARROW - 1), (3, 5, NARROW + 1)])
def test_descent_on_a_core(rng, shape, dtype):
    cubes = rng.random((2, *shape)).astype(dtype) / np.prod(shape).astype(dtype)
    grams, limits = [gram(rng, size, dtype) for size in shape], (0.3, 0.0, 0.5)
    hessian = np.kron(np.kron(grams[0], grams[1]), grams[2])
    linear = (cubes.reshape(2, -1)[:, ::-1] @ hessian).reshape(cubes.shape)
    expected = [
        plain_descent(*pair, hessian, *limits, 2) for pair in zip(cubes, linear, strict=True)
    ]
    coordinate_descent.descend_cubes(cubes, linear, *grams, (*map(dtype, limits), 2, 0.0))
    np.testing.assert_allclose(cubes.reshape(2, -1), expected, atol=1e-4 * np.max(expected))


@pytest.mark.parametrize("rank", [1, NARROW - 1, NARROW, 2 * NARROW + 1])
def test_products_at_listed_cells(rng, rank):
    own, *others = rng.random((3, 4, rank))
    starts, values = np.array([0, 3, 3, 4, 9]), rng.random(9)
    indices = tuple(rng.integers(4, size=(2, 9), dtype=np.int32))
    design = sparse_products.Design(tuple(map(sparse_products.padded, others)), indices, rank)
    rows, slices = (
        others[0][indices[0]] * others[1][indices[1]],
        np.repeat(range(4), np.diff(starts)),
    )
    found = sparse_products.row_products(starts, sparse_products.padded(own), design)
    np.testing.assert_allclose(found, (rows * own[slices]).sum(axis=1))
    sums, grams = sparse_products.blank(4, rank), np.empty((4, rank, rank))
    sparse_products.row_sums(starts, values, design, sums)
    sparse_products.row_grams(starts, values, design, grams)
    for n in range(4):
        weighted = rows.T * values * (slices == n)
        np.testing.assert_allclose(sums[n, :rank], weighted.sum(axis=1))
        np.testing.assert_allclose(grams[n], weighted @ rows)


@pytest.mark.parametrize("cells", [3, 12])
def test_the_active_set_method_reaches_scipys_bounded_minimum(rng, cells):
    designs, targets = (
        rng.random((20, cells, 6)) * np.logspace(0, -4, 6),
        rng.normal(1, 1, (20, cells)),
    )
    rows, grams = rng.uniform(0.1, 2, (20, 6)), designs.mT @ designs
    gradients = np.einsum("icr,ic->ir", designs, np.einsum("icr,ir->ic", designs, rows) - targets)
    solve_rows(rows, gradients, grams, np.full(rows.shape, 0.1), 300.0)
    for row, design, target in zip(rows, designs, targets, strict=True):
        best = lsq_linear(design, target, (0.1, 300), "bvls").cost
        assert np.sum((design @ row - target) ** 2) / 2 == pytest.approx(best, abs=1e-9)


@pytest.mark.slow
def test_kernels_follow_an_edit_to_another_file_and_need_no_cache(tmp_path):
    shutil.copytree(
        Path(ntdlab.__file__).parent,
        tmp_path / "ntdlab",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    script = (
        "import numpy as np; from ntdlab.kernels.sparse_products import *;"
        "ones = np.ones((1, 2));"
        "print(row_products(np.arange(2), padded(ones), Design.of(ones))[0])"
    )
    environment = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}

    def answer(**changes):
        run = subprocess.check_output
        return float(run([sys.executable, "-c", script], cwd=tmp_path, env=environment | changes))

    assert answer() == 2
    simd = tmp_path / "ntdlab/kernels/simd.py"
    simd.write_text(
        simd.read_text().replace("get_constant(lanes.dtype, 0)", "get_constant(lanes.dtype, 5)")
    )
    assert answer() == 7
    # A file where each cache's folder would be stops even root from making one.
    shutil.rmtree(cache := tmp_path / "ntdlab/kernels/__pycache__")
    cache.touch()
    assert answer(HOME=str(cache), XDG_CACHE_HOME=str(cache)) == 7
