import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ift
from ift.io import delimited

CLEAN = "depth,temp,site\n1.5,1012.25,Aa\n2.5,-13.5,Bb\n3.25,7,Cc\n"
DEPTH, TEMP = [1.5, 2.5, 3.25], [1012.25, -13.5, 7]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "table.csv").write_bytes(text.encode())
        return ift.read(tmp_path / "table.csv", **options)

    return read


SPELLINGS = {
    "clean": CLEAN,
    "byte order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned with spaces": " " + CLEAN.replace(",", "   ").replace("\n", " \n "),
    "semicolons and decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1012", "1.012"),
    "thousands spaces": GERMAN.replace("1012", "1\u00a0012"),
    "thousands commas": CLEAN.replace("1012.25", '"1,012.25"'),
    "quoted decimal commas": 'depth,temp\n"1,5","1012,25"\n"2,5","-13,5"\n"3,25",7\n',
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "title": "Survey of 2020, part 2\n\n" + CLEAN,
    "padded title": "Survey;;\n;;\n" + GERMAN,
    "export details": "Exported,2024-01-31\nRows,3\n\n" + CLEAN,
    "group names": "Place,Weather,Weather\n" + CLEAN,
    "excel's hint": "sep=;\n" + GERMAN,
    "comments": "# a, b, c\n" + CLEAN.replace("2.5,", "# checked\n2.5,"),
    "header as a comment": "# made by hand\n# " + CLEAN.replace(",", " "),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "other case": CLEAN.replace("depth,temp", "DEPTH , Temp"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "line break in a text": CLEAN.replace("Aa", '"A\na"'),
    "labels with a hash": "site,depth,temp\n#1,1.5,1012.25\n#2,2.5,-13.5\n#3,3.25,7\n",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_clean_table(read, spelling):
    dataset = read(SPELLINGS[spelling], x="depth", value="temp")
    assert dataset.positions[:, 0].tolist() == DEPTH
    assert dataset.values.tolist() == TEMP


def test_a_row_of_units_is_skipped_with_a_warning(read):
    with pytest.warns(UserWarning, match="line 2 .* units"):
        dataset = read(CLEAN.replace("site\n", "site\nm,K,name\n"))
    assert dataset.values.tolist() == TEMP


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b\n1,2,3\n4,5,6\n", "line 1 has 2 names, but line 2 has 3 fields"),
        ("# a,b\n1,2,3\n4,5,6\n", "'column 1', 'column 2', 'column 3'"),
        ("a,b,c\n1,2,3\n4,6\n7,8,9\n", "line 3 has 2 fields"),
        ("a\n1,5\n2,5\n", "1 names, but line 2 has 2 fields"),
        ("a,b\n1,about 2\n2,3\n3,4\n", "line 2, column 'b': 'about 2' is not a finite number"),
        ("a,b\n1,2\n2,inf\n3,4\n", "line 3.*not a finite number"),
        ("a,b\n1,2\n#DIV/0!,3\n3,4\n", "line 3.*not a finite number"),
        ("a,b\n1,2\n2,1_000\n3,4\n", "line 3.*not a finite number"),
        ("a;b\n1;2,5\n2;3,5\n3;4.5\n", "line 4.*decimal mark"),
        ("a;b\n1;1,234\n2;2,345\n", "line 2.*decimals or thousands"),
        ("a;b\n1,5;1.234\n2,5;2.345\n", "line 2.*decimals or thousands"),
        ("n,a,b\nA,1,2\nB,2,3\nTotal,3,5\n", "line 4: 'Total' is not data"),
        ("t,b\n01/02/2024,1\n01/03/2024,2\n", "day or the month first.*%d/%m/%Y"),
        ("t,b\n2024-02-28,1\n2024-02-30,2\n", "line 3.*not a date"),
        ('a,b\n1,2\n3,"4\n5,6\n', "not a well-formed table"),
        ("a,b\n", "no rows of numbers"),
        ("", "no rows of numbers"),
        ("a,b\n1,2\n1,3\n", "'a' needs two or more values"),
        ("a,b,c\n1,2,3\n4,5,6\n", "'a', 'b', 'c': choose each coordinate with --x"),
        ("x,y,p,q\n1,2,3,4\n4,5,6,7\n", "choose the values with --value"),
    ],
)
def test_doubtful_tables_are_refused_by_their_cause(read, text, cause):
    with pytest.raises(ValueError, match=cause):
        read(text)


def test_options_settle_doubtful_tables(read):
    assert read("a;b\n1;1,234\n2;2,345\n", decimal=",").values.tolist() == [1.234, 2.345]
    assert read("a;b\n1;1,234\n2;2,345\n", decimal=".").values.tolist() == [1234, 2345]
    assert read("a;b\n0,5;1,234\n2;2,345\n").values.tolist() == [1.234, 2.345]
    text = "t,b\n01/02/2024,1\n01/03/2024,2\n"
    for date_format, unit in [("%d/%m/%Y", "month"), ("%m/%d/%Y", "day")]:
        dataset = read(text, date_format=date_format)
        assert (dataset.axes[0].unit, np.ptp(dataset.positions)) == (unit, 1)


@pytest.mark.parametrize(
    "dates",
    [
        ("2024-01-31", "2024-02-02"),
        ("20240131", "20240202"),
        ("31/01/2024", "02/02/2024"),
        ("1/31/2024", "2/2/2024"),
        ("31.01.2024", "2.2.2024"),
        ("2024/01/31 00:00", "2024/02/02 00:00"),
        ("31 Jan 2024", "2 Feb 2024"),
        ('"January 31, 2024"', '"February 2, 2024"'),
        ("2024-01-31T01:00+01:00", "2024-02-02T00:00:00Z"),
    ],
)
def test_dates_in_any_spelling_are_days_from_1970(read, dates):
    dataset = read("level,when\n5,{}\n6,{}\n".format(*dates))
    assert dataset.positions[:, 0].tolist() == [19753, 19755]
    assert dataset.values.tolist() == [5, 6]


@pytest.mark.parametrize(
    ("header", "axes", "quantity", "has_sigma"),
    [
        ("v", ["row"], "v", False),
        ("p,q", ["p"], "q", False),
        ("y,x", ["x"], "y", False),
        ("flux,Time (s),err", ["Time (s)"], "flux", True),
        ("x,y,z", ["y", "x"], "z", False),
        ("lat,lon,rain", ["lat", "lon"], "rain", False),
    ],
)
def test_columns_are_chosen_where_there_is_no_doubt(read, header, axes, quantity, has_sigma):
    width = header.count(",") + 1
    rows = [",".join(str(row + column) for column in range(width)) for row in (1, 2, 4)]
    dataset = read("\n".join([header, *rows]))
    assert [axis.name for axis in dataset.axes] == axes
    assert (dataset.quantity, dataset.sigma is not None) == (quantity, has_sigma)


def test_columns_without_names_are_chosen_by_number(read):
    assert read("1 5 9\n2 6 8\n", x=1, value=3).values.tolist() == [9, 8]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"value": "tmp"}, "no column 'tmp'; it has 'depth', 'temp', 'site'"),
        ({"sigma": "tmp"}, "no column 'tmp'"),
        ({"x": "depth", "value": "site"}, "'Aa' is not a finite number"),
        ({"x": "depth", "value": "Depth"}, "two purposes"),
        ({"shape": (4, 4)}, "one for each axis"),
        ({"shape": 10**12}, "the limit is"),
        ({"hdu": 0}, "--hdu does not apply"),
        ({"sigma": 0}, "must be positive"),
        ({"sigma": np.ones(4)}, r"shape \(4,\)"),
    ],
)
def test_wrong_options_are_named(read, options, cause):
    with pytest.raises(ValueError, match=cause):
        read(CLEAN, **options)


def test_missing_and_masked_values_are_not_data(read):
    text = "t,v,ok,s\n1,NA,1,\n2,,1,\n3,-999,1,0\n4,5,0,0\n5,6,1,2\n6,7,1,3\n"
    dataset = read(text, mask="ok", sigma="s", missing=-999)
    assert dataset.data.values.tolist() == [6, 7]
    assert dataset.sigma[dataset.seen].tolist() == [2, 3]
    assert dataset.space.shape == (6,)


def test_a_mask_of_true_and_false(read):
    assert read("t,v,ok\n1,5,TRUE\n2,6,False\n3,7,\n", mask="ok").seen.tolist() == [1, 0, 0]


def test_rows_without_coordinates_are_left_out_with_a_warning(read):
    with pytest.warns(UserWarning, match="line 3"):
        assert read("t,v\n1,5\n,6\n3,7\n").data.values.tolist() == [5, 7]


def test_bad_sigmas_are_counted_and_the_first_is_named(read):
    with pytest.raises(ValueError, match=r"for 3 of the data.*first is 0, at line 3"):
        read("t,v,sigma\n1,1,1\n2,1,0\n3,1,-1\n4,1,\n")


def test_sigma_from_a_file_of_its_own(read, tmp_path):
    (tmp_path / "errors.csv").write_text("sigma\n1\n2\n3\n")
    assert read(CLEAN, sigma=tmp_path / "errors.csv").sigma.tolist() == [1, 2, 3]


def test_files_that_are_not_tables(tmp_path, read, monkeypatch):
    (tmp_path / "wide.csv").write_text(CLEAN, encoding="utf-16")
    with pytest.raises(ValueError, match="not UTF-8"):
        ift.read(tmp_path / "wide.csv")
    (tmp_path / "book.xlsx").touch()
    with pytest.raises(ValueError, match="is a spreadsheet"):
        ift.read(tmp_path / "book.xlsx")
    monkeypatch.setattr(delimited, "MAX_TABLE_BYTES", 10)
    with pytest.raises(ValueError, match="limit for tables is 10"):
        read(CLEAN)


@given(
    values=st.lists(st.floats(-1e30, 1e30), min_size=2, max_size=8),
    style=st.sampled_from([(",", "."), (";", "."), (";", ","), ("\t", ","), (" ", ".")]),
)
def test_any_numbers_come_back_exactly(tmp_path_factory, values, style):
    separator, mark = style
    rows = [f"{index + 0.5}{separator}{value!r}" for index, value in enumerate(values)]
    path = tmp_path_factory.mktemp("table") / "table.csv"
    path.write_text("\n".join([f"t{separator}v", *rows]).replace(".", mark))
    assert ift.read(path).values.tolist() == values


@given(st.text(alphabet='ab10.,;-/ \t\n"#', max_size=40))
def test_any_text_is_read_or_refused_with_a_message(tmp_path_factory, text):
    path = tmp_path_factory.mktemp("table") / "table.csv"
    path.write_text(text)
    try:
        dataset = ift.read(path)
    except ValueError as error:
        assert "table.csv" in str(error)
    else:
        assert len(dataset.positions) == len(dataset.values) >= 2


def test_a_census_takes_its_options_in_the_forms_that_read_does(tmp_path):
    (tmp_path / "a.csv").write_text("place\n0.5\n0.7\n2.5\n")
    census = ift.read_census(tmp_path / "a.csv", x=1, shape=4, window=np.array([0, 4]))
    assert census.counts.values.tolist() == [2, 0, 1, 0]
