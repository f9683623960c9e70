import datetime
import tracemalloc

import numpy as np
import openpyxl
import pandas as pd
import pytest
import sparse

import ntdlab
from ntdlab.io import OptionError, describe, from_long, taking_notes

MATRIX = pd.DataFrame(
    [[1.5, 1200.0, np.nan], [0.25, 3.0, 4.0]],
    index=pd.Index(["007", "NA"], name="id"),
    columns=["a", "b", "c"],
)
LONG = {"index": ["site", "nm"], "value": "level", "absent": "zero"}


@pytest.fixture
def read(tmp_path):
    def read_text(text, **options):
        (path := tmp_path / "table.csv").write_bytes(text.encode(options.get("encoding", "utf-8")))
        return ntdlab.read(path, **options)

    return read_text


@pytest.mark.parametrize(
    "text",
    [
        "id,a,b,c\n007,1.5,1200,\nNA,0.25,3,4\n",
        "\ufeffid\ta\tb\tc\r\n007\t1.5\t1200\tNA\r\nNA\t0.25\t3\t4",
        "sep=;\nid;a;b;c\n007;1,5;1.200,0;#N/A\nNA;0,25;3;4\n",
        'My study,,,\n,,,\nid,a,b,c\n007,1.5,"1,200",n/a\n\n,,,\nNA,.25,3,4e0\n',
        "# exported, by hand\n id , a, b, c,\n007 , 1.5, 1200, NaN,\nNA, 0.25, 3, 4,\n",
        ",id,a,b,c\n,007,1.5,1200,\n,NA,0.25,3,4\n",
        "id,a,b,c\n007,1.5,1200,\nNA,0.25,3,4\nTotal,1.75,1203,4\n",
        "id      a      b    c\n007  1.50   1200   NA  \n NA  0.25      3    4\n",
        "Run Date:\t10:22, 6/1\nModel: F-7000, new\n\nData\nid,a,b,c\n007,1.5,1200,\nNA,0.25,3,4\n",
        "Operator,Ann,,\n,,,\nid,a,b,c\n007,1.5,1200,\nNA,0.25,3,4\n",
        '"a" "b" "c"\n"007" 1.5 1200 NA\n"NA" 0.25 3 4\n',
    ],
)
def test_a_matrix_as_people_save_it(read, text):
    pd.testing.assert_frame_equal(read(text), MATRIX, check_names=False)


@pytest.mark.parametrize("name", ["x.csv", "x.csv.gz", "x.xlsx", "x.parquet"])
def test_what_pandas_writes(tmp_path, rng, name):
    path = tmp_path / name
    write = {"xlsx": "to_excel", "parquet": "to_parquet"}.get(name.split(".")[1], "to_csv")
    spectra = pd.DataFrame(rng.random((3, 4)), index=["x", "y", "z"], columns=[9.5, 10, 10.5, 11])
    for frame in (MATRIX, spectra, pd.DataFrame(rng.random((5, 3)))):
        getattr(frame, write)(path)
        pd.testing.assert_frame_equal(ntdlab.read(path), frame)

    table = pd.DataFrame({"site": ["b", "b", "a", "a"], "nm": [100, 90] * 2, "level": [1, 2, 3, 4]})
    getattr(table, write)(path, index=False)
    x = ntdlab.read(path, **LONG)
    assert x.dims == ("site", "nm")
    assert (x.values.tolist(), x.nm.values.tolist()) == ([[4, 3], [2, 1]], [90, 100])
    with pytest.raises(ValueError, match="long table"):
        ntdlab.read(path)


def test_a_bare_matrix_loses_no_row_or_column(tmp_path, rng):
    x = rng.random((12, 4))
    np.savetxt(tmp_path / "x.txt", x, header="made by a script")
    np.testing.assert_array_equal(ntdlab.read(tmp_path / "x.txt"), x)


@pytest.mark.parametrize(
    ("text", "cause", "options", "expected"),
    [
        ("year,a\n2001,.5\n2002,.1\n", "row_labels=", {"row_labels": True}, [[0.5], [0.1]]),
        ("x,7,2\ny,1,5\n", "header=", {"header": False}, [[7, 2], [1, 5]]),
        ("id;a\nx;1,234\n", "decimal=", {"decimal": ","}, [[1.234]]),
        ("id;a\nx;1.234\n", "decimal=", {"decimal": ","}, [[1234]]),
        ("id,a\nx,1\nx,2\n", "repeated", {"row_labels": True}, [[1], [2]]),
        ("by,me,\nid,a,b\nx,1,2\n", "skip_rows=", {"skip_rows": 1}, [[1, 2]]),
        (
            '"","i","j","n"\n"1",1,1,5\n"2",2,1,0\n"3",1,2,3\n"4",2,2,7',
            "long table",
            {"index": ["i", "j"], "value": "n"},
            [[5, 3], [0, 7]],
        ),
        ("a,b,x\nu,v,1\nu,w,2\n", "row_labels=", {"row_labels": ["a", "b"]}, [[1], [2]]),
        ("id,a,b\nunit,mg,mg\nx,1,2\n", "header=2", {"header": 2}, [[1, 2]]),
        (
            "1,1,.5\n1,2,.1\n2,1,.7\n2,2,.2\n",
            "long table",
            {"index": [0, 1], "value": 2},
            [[0.5, 0.1], [0.7, 0.2]],
        ),
    ],
)
def test_ambiguity_names_the_option_that_settles_it(read, text, cause, options, expected):
    with pytest.raises(ValueError, match=cause):
        read(text)
    assert read(text, **options).values.tolist() == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,a,b\nx,1,2\ny,<0.1,3\n", "'<0.1' in data row 2 of column 'a'"),
        ("id,a,b\nx,1,2\nz,1,2\ny,3", "truncated"),
        ("id;a;b\nx;1,5;2.5\n", "decimal mark"),
        ("a,b\n.5,1\n.2,2\noops,3\n", "'oops' among numbers"),
        ("id,a,b\n", "no rows"),
        ("n.d.,2.5\n3.5,4.5\n1.5,0.5", "'n.d.'"),
        ("bdl,2,7\n1,4,5\n2,5,3\n3,1,1", "'bdl'"),
        ("1 2 3\n4 5 6\n7 8 9\n1 2", "'1 2' has 2 cells"),
        ("1,oops,3\n4,5,6\n", "could be labels or data"),
    ],
)
def test_bad_cells_are_located(read, text, cause):
    with pytest.raises(ValueError, match=f"table.csv.*{cause}"):
        read(text)


def test_another_encoding_is_named_not_guessed(read, tmp_path):
    assert read("id,µg\né,1\n", encoding="cp1252").loc["é", "µg"] == 1
    with pytest.raises(ValueError, match="encoding="):
        ntdlab.read(tmp_path / "table.csv")


def test_workbook_sheets_and_formulas(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Title"], [], [None, "id", "a"], [None, "x", 2]):
        book.active.append(row)
    other = book.create_sheet("Other")
    book.save(path := tmp_path / "book.xlsx")
    assert ntdlab.read(path).to_dict() == {"a": {"x": 2}}
    other.append([1, "=A1*2"])
    book.save(path)
    with pytest.raises(ValueError, match=r"several sheets.*'Other'"):
        ntdlab.read(path)
    with pytest.raises(ValueError, match="formula in B1"):
        ntdlab.read(path, sheet="other")


def test_absent_missing_and_zero_cells_stay_apart(read):
    x = read("Report\nSite;NM;Level\nNA;1000;0\n007;99,5;\n7 ;99,5;2,5\n", **LONG)
    assert isinstance(x.data, sparse.COO)
    assert x["Site"].values.tolist() == ["007", "7", "NA"]
    assert x["NM"].values.tolist() == [99.5, 1000]
    assert x.data.coords.T.tolist() == [[0, 0], [1, 0], [2, 1]]
    np.testing.assert_array_equal(x.data.data, [np.nan, 2.5, 0])


def test_repeated_cells(read):
    text = "site,nm,level\na,1,2\na,1,4\na,2,\na,2,1\n"
    with pytest.raises(ValueError, match=r"2 rows name the cell \(site=a, nm=1\)"):
        read(text, **LONG)
    np.testing.assert_array_equal(read(text, **LONG, repeated="sum"), [[6, np.nan]])
    np.testing.assert_array_equal(read(text, **LONG, repeated="mean"), [[3, 1]])
    np.testing.assert_array_equal(read(text, index=["site", "nm"]), [[2, 2]])


def test_a_forgotten_value_column_is_not_counted(read):
    text = "site,nm,level\na,1,2\na,2,4\n"
    with pytest.raises(ValueError, match=r"value=.*level"):
        read(text, index=["site", "nm"])
    np.testing.assert_array_equal(read(text, index=["site", "nm"], repeated="count"), [[1, 1]])


def test_event_counts_match_a_cross_table(rng):
    events = pd.DataFrame({"user": rng.integers(0, 30, 200), "hour": rng.integers(0, 24, 200)})
    x = from_long(events, ["user", "hour"])
    np.testing.assert_array_equal(x.data.todense(), pd.crosstab(events.user, events.hour))


def test_a_vast_table_stays_sparse():
    frame = pd.DataFrame({name: np.arange(20_000) for name in "abcde"})
    x = from_long(frame, list("abcde"))
    assert (x.shape, x.data.nnz) == ((20_000,) * 5, 20_000)


def test_label_order_and_several_values():
    frame = pd.DataFrame(
        {
            "dose": pd.Categorical(["high", "low"], ["low", "high"], ordered=True),
            "well": ["A10", "A2"],
            "x": [1, 2],
            "y": [3, 4],
        }
    )
    x = from_long(frame.set_index("dose"), ["dose", "well"], ["x", "y"], absent="zero")
    labels = [x[mode].values.tolist() for mode in x.dims]
    assert labels == [["low", "high"], ["A2", "A10"], ["x", "y"]]
    assert x.data.todense().tolist() == [[[2, 4], [0, 0]], [[0, 0], [1, 3]]]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"index": ["site", "depth"]}, "no column 'depth'"),
        ({"index": ["site", "site"]}, "twice"),
        ({"index": "site", "value": "level"}, "at least two"),
        ({"value": "level"}, "need index="),
        (LONG, "'nm' is empty in 1 of the rows"),
    ],
)
def test_bad_long_requests(read, options, cause):
    with pytest.raises(ValueError, match=cause):
        read("site,nm,level\na,1,2\na,,4\n", **options)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["1.400,5", "99,5"], [99.5, 1400.5]),
        (["NA", "1.5", "1.25"], ["1.25", "1.5", "NA"]),
        (["1.10", "1.1"], ["1.1", "1.10"]),
        (["2E10", "1E5"], ["1E5", "2E10"]),
        (["01/02/2024", "31/01/2024"], ["31/01/2024", "01/02/2024"]),
        (["02/01/2024", "01/02/2024"], ["02/01/2024", "01/02/2024"]),
        (["Apr", "Jan"], ["Jan", "Apr"]),
    ],
)
def test_labels_are_typed_and_ordered(read, written, expected):
    x = read("a;b\n" + "".join(f"x;{label}\n" for label in written), index=["a", "b"])
    assert x["b"].values.tolist() == expected


@pytest.mark.parametrize("write", ["to_csv", "to_parquet"])
def test_naming_the_label_column_and_dropping_others(tmp_path, write):
    frame = pd.DataFrame({"a": [1, 2], "name": ["x", "y"], "note": ["ok", "redo"]})
    getattr(frame, write)(path := tmp_path / f"x.{write[3:]}", index=False)
    with pytest.raises(ValueError, match="row_labels= or drop="):
        ntdlab.read(path)
    assert ntdlab.read(path, row_labels="name", drop="note").to_dict() == {"a": {"x": 1, "y": 2}}


def test_months_of_mixed_length_are_in_calendar_order(read):
    months = ["Jan", "March", "May", "July", "Sept", "december"]
    text = "month,site,n\n" + "".join(f"{month},a,1\n" for month in sorted(months))
    assert read(text, index=["month", "site"], value="n")["month"].values.tolist() == months


@pytest.mark.parametrize("other", ["North", "north.", "\uff4eorth"])
def test_another_spelling_of_a_label_is_neither_split_nor_merged_unasked(read, other):
    text = f"site,nm,level\n{other},1,5\nnorth,2,6\nnorth,3,7\n"
    with pytest.raises(ValueError, match="similar='merge'"):
        read(text, **LONG)
    assert read(text, **LONG, similar="merge").sel(site="north").values.tolist() == [5, 6, 7]
    assert read(text, **LONG, similar="keep").shape == (2, 3)


def test_two_encodings_of_an_accent_are_one_label(read):
    assert read("site,nm,level\ncaf\u00e9,1,5\ncafe\u0301,2,6\n", **LONG).shape == (1, 2)


@pytest.mark.parametrize(
    ("text", "options", "rows", "columns"),
    [
        (",ctl,ctl\n,250,300\na,1.5,2\nb,3.0,4", {}, ["a", "b"], [("ctl", 250), ("ctl", 300)]),
        (",s1\n400,5.5\n410,7.5\n420,9.5", {}, [400, 410, 420], ["s1"]),
        (",s1\na,5\nb,7\nc,9", {"header": True}, ["a", "b", "c"], ["s1"]),
        ("id,a\ncafe\u0301,1\n", {}, ["caf\u00e9"], ["a"]),
        ("id,507,112\n9,1,2\n4,3,4\n", {}, [9, 4], [507, 112]),
        ("a,b\n,0.5\n0.7,0.1\n0.2,0.3\n", {}, [0, 1, 2], ["a", "b"]),
        ("id,ctl,ctl\na,1,2\nb,3,4\n", {}, ["a", "b"], ["ctl", "ctl"]),
        ("k,l,x,y,z\nu,v,1,2,3\nu,w,4,5,6\n", {}, [("u", "v"), ("u", "w")], ["x", "y", "z"]),
        ("nm;a\n950;0,5\n1.000;1,5\n", {"row_labels": True}, [950, 1000], ["a"]),
    ],
)
def test_labels_are_neither_lost_nor_taken_for_data(read, text, options, rows, columns):
    frame = read(text, **options)
    assert (frame.index.tolist(), frame.columns.tolist()) == (rows, columns)


def test_labels_take_the_decimal_mark_of_the_values(read):
    x = read("site;nm;level\na;950;0,5\na;1.000;1,5", **LONG)
    assert (x.nm.values.tolist(), x.values.tolist()) == ([950, 1000], [[0.5, 1.5]])
    with pytest.raises(OptionError, match=r"'1\.000' in the labels"):
        read("site;nm;level\na;950;5\na;1.000;15", **LONG)


def test_a_sheet_keeps_the_types_of_its_cells(tmp_path):
    days = [datetime.datetime(2024, 2, 1), datetime.datetime(2024, 1, 2)]
    book = openpyxl.Workbook()
    for row in (["day", "a", "b"], [days[0], 1.234, "2,5"], [days[1], True, 4]):
        book.active.append(row)
    book.save(path := tmp_path / "book.xlsx")
    frame = ntdlab.read(path)
    assert (frame.index.tolist(), frame.values.tolist()) == (days, [[1.234, 2.5], [1, 4]])
    by_day = ntdlab.read(path, index=["day", "a"], value="b", absent="zero")
    assert by_day.indexes["day"].tolist() == days[::-1]


def test_cells_without_a_row_are_never_quietly_zeros(read):
    text, columns = "site,nm,level\na,1,2\nb,2,4\n", {"index": ["site", "nm"], "value": "level"}
    with pytest.warns(UserWarning, match="2 of the 4 cells have no row"):
        assert read(text, **columns).data.todense().tolist() == [[2, 0], [0, 4]]
    gaps = read(text, **columns, absent="missing")
    assert ntdlab.decompose(gaps, "nmf", 1).n_missing == 2


def test_what_was_left_out_is_on_record(read):
    with taking_notes() as notes:
        x = read("Study\nid,a,b,note\nx,1,2,ok\ny,3,4,ok\nTotal,4,6,\n", drop="note")
    assert describe(x, notes).split("\n  ") == [
        *("2 x 2", "id: x, y", "column: a, b"),
        "Left out above the table: 'Study'.",
        "Left out the columns 'note'.",
        "Left out the row 'Total', which is the sum of the others.",
    ]


def test_an_error_carries_its_options_and_leaves_the_files_words_alone(read):
    with pytest.raises(OptionError) as caught:
        read("a header={x},7,2\ny,1,5\n")
    assert caught.value.options == ["header", "skip_rows"]
    typed = str(caught.value.prefixed("dataset."))
    assert "'a header={x}'" in typed and "give dataset.header=True" in typed


def test_a_long_table_takes_under_three_times_its_size(tmp_path, rng):
    cells = np.unravel_index(rng.permutation(600_000)[:150_000], (300, 100, 20))
    table = pd.DataFrame(dict(zip(["site", "nm", "day"], cells, strict=True)))
    table["level"] = rng.random(len(table)).round(6)
    table.to_csv(path := tmp_path / "long.csv", index=False)
    options = LONG | {"index": ["site", "nm", "day"]}
    x = ntdlab.read(path, **options)  # across many blocks, and with everything imported
    np.testing.assert_array_equal(x.data.todense()[cells], table["level"])
    tracemalloc.start()
    ntdlab.read(path, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * path.stat().st_size
