"""Random labelled tables, written as other programs write them, come back or are refused."""

import csv
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import ntdlab
from ntdlab.io import OptionError

WORDS = ["liver", "TP53", "site 4", "é", "a,b", "x;y", "ctl", "B-2", "it's", "Q3", "north", "z9"]


def random_labels(rng, size, kinds):
    kind = rng.choice(kinds)
    if kind == "words":
        return pd.Index(rng.choice(WORDS, size, replace=False).tolist())
    if kind == "axis":
        return pd.Index((rng.integers(200, 400) + rng.choice([2, 2.5]) * np.arange(size)).tolist())
    if kind == "levels" and size > 2:
        inners = [["a", "b"], [250, 300]][rng.integers(2)]
        pairs = [(outer, inner) for outer in WORDS for inner in inners]
        return pd.MultiIndex.from_tuples(pairs[:size])
    return pd.RangeIndex(size)


def random_table(rng, kinds=("words", "axis", "levels", "none")):
    shape = rng.integers(3, 12), rng.integers(1, 9)
    values = rng.integers(0, 50, shape) if rng.random() < 0.4 else rng.lognormal(2, 3, shape)
    values = np.where(rng.random(shape) < rng.choice([0, 0.1]), np.nan, values.round(4))
    values[:, 0] = np.nan_to_num(values[:, 0])  # a row with nothing in it would be an empty line
    values[0] = np.nan_to_num(values[0])
    return pd.DataFrame(values, *(random_labels(rng, size, kinds) for size in shape))


def by_pandas(rng, path):
    frame = random_table(rng)
    separator, decimal = [(",", "."), ("\t", "."), (";", ",")][rng.integers(3)]
    frame.to_csv(path := path.with_suffix(".csv"), sep=separator, decimal=decimal)
    return path, frame, {"decimal": decimal, "separator": separator}


def by_excel(rng, path):
    frame = random_table(rng)
    frame.to_excel(path := path.with_suffix(".xlsx"), startrow=rng.integers(3))
    return path, frame, {}


def by_numpy(rng, path):
    frame = random_table(rng, ["none"]).reindex(columns=range(3), fill_value=1.5)
    layout, delimiter = [("%14.4f", " "), ("%.18e", " "), ("%.4f", ",")][rng.integers(3)]
    title = rng.choice(["", "made by a script"])
    np.savetxt(path := path.with_suffix(".txt"), frame, layout, delimiter, header=title)
    return path, frame, {"header": False, "row_labels": False}


def by_r(rng, path):
    """write.csv, write.csv2 and write.table, which gives the row names no heading."""
    frame = random_table(rng, ["words", "axis"])
    separator, decimal = [(",", "."), (";", ","), (" ", "."), ("\t", ".")][rng.integers(4)]
    if rng.random() < 0.3:
        frame.index = pd.Index(list(range(1, len(frame) + 1)))

    def spelled(x):
        return "NA" if np.isnan(x) else f"{x:.15g}".replace(".", decimal)

    corner = ['""'] * (separator in ",;")
    lines = [corner + [f'"{label}"' for label in frame.columns]]
    lines += [[f'"{label}"', *map(spelled, row)] for label, row in frame.iterrows()]
    (path := path.with_suffix(".txt")).write_text(
        "".join(separator.join(line) + "\n" for line in lines), "utf-8"
    )
    return path, frame, {"decimal": decimal, "separator": separator}


def by_a_spreadsheet_as_csv(rng, path):
    frame = random_table(rng, ["words"]).rename_axis("id")
    width = frame.shape[1] + 1
    rows = [["Results", *[""] * (width - 1)], [""] * width][: rng.integers(3)]
    rows += [["id", *frame.columns]]
    rows += [[k, *("" if np.isnan(x) else f"{x:,.4f}" for x in r)] for k, r in frame.iterrows()]
    with (path := path.with_suffix(".csv")).open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows(rows)
    return path, frame, {"decimal": "."}


def check(found, frame):
    np.testing.assert_allclose(found, frame, rtol=1e-14)
    assert found.index.tolist() == frame.index.tolist()
    assert found.columns.tolist() == frame.columns.tolist()


def round_trip(write, seed, folder):
    """Return how the table came back: unasked, or with the options that the errors named."""
    path, frame, known = write(np.random.default_rng(seed), folder / "table")
    known = {"header": frame.columns.nlevels, "row_labels": frame.index.nlevels} | known
    options = {}
    while True:
        try:
            check(ntdlab.read(path, **options), frame)
            return "asked" if options else "read"
        except OptionError as error:
            answers = {name: known[name] for name in error.options if name in known}
            assert answers.keys() - options.keys(), f"no remedy works: {error}"
            options |= answers


@pytest.mark.parametrize("write", [by_pandas, by_excel, by_numpy, by_r, by_a_spreadsheet_as_csv])
def test_a_table_comes_back_or_the_error_names_the_option_that_brings_it(tmp_path, write):
    outcomes = Counter(round_trip(write, seed, tmp_path) for seed in range(50))
    assert outcomes["read"] > 2 * outcomes["asked"]
