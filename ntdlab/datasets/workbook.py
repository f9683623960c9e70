"""Read a geologist's workbook: a sheet per feature, a column per sink, a row per grain."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unicodedata import normalize
from zipfile import BadZipFile

import numpy as np
import pandas as pd
import xarray as xr
from openpyxl.utils import get_column_letter

from ..io.errors import OptionError
from ..io.numerals import is_missing
from ..io.report import listed, note
from ..io.sheets import open_sheets
from .sediment import grain_array

_CHOOSE = "choose the sheets of measurements with {features}="
_TRUTH_SHEETS = ("source proportions", "grain id")
_UNMEASURED = re.compile(r"[-\u2013\u2014]+|n[./]?[ad]\.?|#[A-Z/0]+[!?]", re.IGNORECASE)
"""Beside any table's marks for a gap: "n.d.", and a spreadsheet's errors such as #DIV/0!."""
_NUMERIC = re.compile(r"[<>~]?[-+\s.,]*\d[-+\d\s.,e%]*")
_SUMMARY = re.compile(
    r"((grand |sub)?total|sum|mean|average|median|min|max|sd|st\.?d\.?(ev)?|count|n):?",
    re.IGNORECASE,
)


def read_workbook(
    path: str | Path, features: Sequence[str] | None = None, header: bool | None = None
) -> xr.DataArray:
    """Return an ``.xlsx`` workbook's measurements as sink x grain x feature, padded with NaN.

    ``features`` names the sheets to read. By default these are all that hold numbers, apart from
    "Source proportions" and "Grain ID". Titles, footnotes, empty rows and a first column of grain
    names are passed over. A row of text above the numbers names the sinks, and so does a row of
    numbers that is the same on every sheet; ``header`` says outright whether the first row is one.
    """
    sheets = _feature_sheets(Path(path).expanduser(), features)
    if header is None and len(sheets) > 1:
        header = _all_equal([_first_full_row(cells) for cells in sheets.values()]) or None
    if len(sheets) > 1:  # in a lone sheet, a column of words suggests another layout: refuse it
        sheets = {name: _without_remarks(cells) for name, cells in sheets.items()}
    bodies = {name: _below_header(cells, header) for name, cells in sheets.items()}
    shared = len(bodies) > 1 and _all_equal([body.iloc[:, 0] for body, _ in bodies.values()])
    tables = {name: _numbers(name, *body, shared) for name, body in bodies.items()}
    sinks = _align_sinks(tables)
    return grain_array(_align_grains(list(tables.values())), sinks, list(tables))


def _feature_sheets(path: Path, features: Sequence[str] | None) -> dict[str, pd.DataFrame]:
    try:
        with open_sheets(path) as book:
            rows = {name.strip(): load() for name, load in book.items()}
    except (BadZipFile, KeyError) as error:
        raise ValueError(f"{path} is not an .xlsx workbook: save it as one") from error
    sheets = {name: pd.DataFrame(cells, dtype=object).map(_cell) for name, cells in rows.items()}
    usable = {_key(name): name for name, cells in sheets.items() if _numeric(cells).any()}
    if features is None:
        features = [name for key, name in usable.items() if key not in _TRUTH_SHEETS]
    wanted = [features] if isinstance(features, str) else features
    if not wanted:
        raise ValueError(f"{path} has no sheet of numbers to read")
    if unknown := [name for name in wanted if _key(name) not in usable]:
        raise ValueError(f"{path} has no numbers in {unknown}; it has {list(usable.values())}")
    names = [usable[_key(name)] for name in wanted]
    if others := [name for name, cells in sheets.items() if cells.size and name not in names]:
        note(f"Left out the sheets {listed(others)}.")
    return {name: sheets[name].astype(object).dropna(axis=1, how="all") for name in names}


def _cell(value: Any) -> float | str:
    """Return a cell as a finite number, as NaN when it is blank or marked absent, or as text."""
    text = normalize("NFC", str(value)).strip().replace("\u2212", "-")
    if is_missing(text) or _UNMEASURED.fullmatch(text):
        return np.nan
    try:
        return float(text) if np.isfinite(float(text)) and "_" not in text else text
    except ValueError:
        return text


def _numeric(cells: pd.DataFrame) -> np.ndarray:
    """Mark the cells meant as numbers, so that "<0.1" or "1,5" is refused and never passed over."""
    return cells.map(lambda cell: _NUMERIC.fullmatch(str(cell)) is not None).to_numpy(bool)


def _is_word(cell: float | str) -> bool:
    return isinstance(cell, str) and any(character.isalpha() for character in cell)


def _key(name: str) -> str:
    return " ".join(name.casefold().split())


def _all_equal(lines: list[pd.Series]) -> bool:
    return len({tuple(line.dropna()) for line in lines}) == 1


def _first_full_row(cells: pd.DataFrame) -> pd.Series:
    """Return the first row that is not a title: one that fills most of the columns of numbers."""
    filled = cells.loc[:, _numeric(cells).any(axis=0)].notna().mean(axis=1)
    return cells.loc[(filled > filled.max() / 2).idxmax()]


def _without_remarks(cells: pd.DataFrame) -> pd.DataFrame:
    """Drop the columns, after the first, that hold words beside the measurements and no number."""
    numeric = _numeric(cells)
    remarks = cells[numeric.any(axis=1)].map(_is_word).any().to_numpy() & ~numeric.any(axis=0)
    remarks[0] = False
    if remarks.any():
        letters = (get_column_letter(column + 1) for column in cells.columns[remarks])
        note(f"Left out the columns of remarks {listed(letters)}.")
    return cells.loc[:, ~remarks]


def _below_header(cells: pd.DataFrame, header: bool | None) -> tuple[pd.DataFrame, pd.Series]:
    """Return the rows of measurements, and the sinks' names by column (empty without a header)."""
    top = _first_full_row(cells)
    words = cells.map(_is_word)
    if header is None:
        header = words.loc[top.name, _numeric(cells).any(axis=0) & top.notna()].mean() >= 0.5
    title = words.any(axis=1) & (cells.index < top.name)
    rows = cells.index[_numeric(cells).any(axis=1) & ~title]
    rows = rows[rows > top.name] if header else rows
    if rows.empty:
        raise OptionError("a sheet has a header but no measurements", _CHOOSE)
    if len(outside := cells.drop(range(rows[0], rows[-1] + 1)).dropna(how="all")) > header:
        skipped = outside.drop(top.name) if header else outside
        starts = (row.dropna().iloc[0] for _, row in skipped.iterrows())
        note(f"Left out the rows that start {listed(starts)}.")
    if not header:
        return cells.loc[rows[0] : rows[-1]].dropna(axis=1, how="all"), pd.Series(dtype=object)
    above = cells.loc[top.name : rows[0] - 1]
    names = above.loc[above.nunique(axis=1).idxmax()].dropna()  # not a row of units or a caption
    body = cells.loc[rows[0] : rows[-1]]
    body = body.loc[:, body.notna().any() | body.columns.isin(names.index)]
    return body, names.map(lambda name: name if isinstance(name, str) else f"{name:.15g}")


def _numbers(sheet: str, body: pd.DataFrame, names: pd.Series, shared: bool) -> pd.DataFrame:
    """Return a sheet's grains x sinks; unnamed sinks get the empty name."""
    summary = body.iloc[:, 0].map(lambda cell: _SUMMARY.fullmatch(str(cell)) is not None)
    first = body.iloc[:, 0][~summary].dropna()
    named = first.is_unique and all(map(_is_word, first))
    counted = any(first.tolist() == list(range(start, start + len(first))) for start in (0, 1))
    grains: pd.Index = pd.RangeIndex(len(body))
    if body.shape[1] > 1 and len(first) > 1 and (shared or named or counted):
        if summary.any():
            note(f"Left out the rows {listed(body.iloc[:, 0][summary])}.")
        body = body[~summary].dropna(how="all")
        grains, body = pd.Index(body.iloc[:, 0], name="grain"), body.iloc[:, 1:]
    for row, column in np.argwhere(body.map(lambda cell: isinstance(cell, str)))[:1]:
        raise OptionError(
            f"sheet {sheet!r}, cell {get_column_letter(body.columns[column] + 1)}"
            f"{body.index[row] + 1}: {body.iat[row, column]!r} is not a number",
            "correct or clear it, or " + _CHOOSE,
        )
    sinks = names.reindex(body.columns).fillna("").tolist()
    return pd.DataFrame(body.to_numpy(float), grains, sinks)


def _align_sinks(tables: dict[str, pd.DataFrame]) -> list[str]:
    """Put every table's columns in one order, by name where the names agree; return the names."""
    model = max(tables, key=lambda sheet: len(set(tables[sheet].columns) - {""}))
    sinks = [name or f"Sink {n}" for n, name in enumerate(tables[model].columns, 1)]
    keys = [_key(name) for name in tables[model].columns]
    if len(set(sinks)) < len(sinks):
        raise OptionError(
            f"sheet {model!r} repeats a name in its header {sinks}",
            "name each sink once, or give {header}=False if that row holds measurements",
        )
    for sheet, table in tables.items():
        own = [_key(name) for name in table.columns]
        if own != keys and sorted(own) == sorted(keys) and len(set(own)) == len(own):
            tables[sheet] = table.iloc[:, [own.index(key) for key in keys]]
        elif len(own) != len(keys):
            raise OptionError(
                f"sheet {sheet!r} has {len(own)} sinks but {model!r} has {len(keys)}",
                "give every sheet the same columns, or " + _CHOOSE,
            )
        elif own != keys and set(own) & set(keys) - {""}:
            raise ValueError(
                f"sheet {sheet!r} names its sinks {list(table.columns)} but {model!r} has {sinks}"
            )
    return sinks


def _align_grains(tables: list[pd.DataFrame]) -> np.ndarray:
    """Stack the tables so that a row is one grain on every sheet."""
    filled = [table.dropna(how="all") for table in tables]
    names = [table.index for table in tables if table.index.name and table.index.is_unique]
    if len(names) == len(tables) and not any(index.hasnans for index in names):
        tables = [table.reindex(names[0].append(names[1:]).unique()) for table in tables]
    elif len({len(table) for table in tables}) > 1 and len({len(table) for table in filled}) == 1:
        tables = filled  # the sheets line up only without their empty rows: spacers, not gaps
    values = np.full((tables[0].shape[1], max(map(len, tables)), len(tables)), np.nan)
    for feature, table in enumerate(tables):
        values[:, : len(table), feature] = table.to_numpy().T
    return values[:, ~np.isnan(values).all(axis=(0, 2))]
