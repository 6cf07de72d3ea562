"""Where a table's rows are, in text files, workbooks and Parquet. Every row is read, or named."""

import csv
import io

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import perfmodel as pm
from tests.formats.tables.test_columns import INPUTS
from tests.formats.tables.test_tables import read

HEADER, FIRST, SECOND = "name,m,n,k,latency_us\n", "a,1,2,3,6.5\n", "b,4,5,6,27\n"


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def test_a_table_appended_with_another_header_adds_its_rows():
    data = read(INPUTS / "appended_header.csv")
    assert (data.table.lines, data.measured.tolist(), data.notes) == ([2, 5, 6], [6.1, 27, 180], ())


def test_a_row_that_is_commented_out_is_left_out_and_named():
    data = read(INPUTS / "commented_row.csv")
    assert (data.measured.tolist(), data.notes) == ([6.1, 180], ("Not read, as commented out: line 3.",))


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (HEADER + FIRST + "latency_us,k,n,m\n27,6,5,4\n", ""),
        (HEADER + "# one, two, three, four, five, six\n" + FIRST + SECOND, ""),
        (HEADER + FIRST + '# the 2nd run, "cold\n' + SECOND, ""),
        ("# " + HEADER + FIRST + SECOND, ""),
        (HEADER + "#1,1,2,3,6.5\n#2,4,5,6,27\n", ""),
        ("name,m,n,k,latency\n,-,-,-,(us)\n" + FIRST + SECOND, ""),
        (HEADER + ",,,,us\n" + FIRST + SECOND, ""),
        ("| m | n | k | latency (us) |\n|--|--|--|--:|\n| 1 | 2 | 3 | 6.5 |\n| 4 | 5 | 6 | 27 |\n", ""),
        ("```csv\n" + HEADER + FIRST + SECOND + "```\n", ""),
        ("# m n k time_us\n  1   2 3  6.5\n  4   5 6   27 \n", ""),
        (HEADER + FIRST.replace("6.5", "6.5 ± 0.2") + SECOND, ""),
        ('{"gpu": "H200"}\n' + HEADER + FIRST + SECOND, "text around the table: line 1."),
        ("Shape,,,,Result\n" + HEADER + FIRST + SECOND, "text around the table: line 1."),
        ("size,watts\n1,300\n\n" + HEADER + FIRST + SECOND + "Measured in March\n", "table: lines 1, 2, 7."),
        (HEADER + FIRST + "# driver 550, 2026\n" + SECOND, "commented out: line 3."),
        (HEADER + FIRST + SECOND + "Total,5,7,9,33.5\n", "a summary of other rows: line 4."),
        (HEADER + FIRST + SECOND + "Mean,,,,16.75\nMax,,,,27\n", "a summary of other rows: lines 4, 5."),
        (HEADER + FIRST.replace("a", "sum") + SECOND, ""),
    ],
)
def test_rows_that_are_not_runs(write, text, note):
    data = read(write("runs.csv", text))
    assert (data.numbers["m"].tolist(), data.in_metric_units) == ([1, 4], pytest.approx([6.5e-6, 27e-6]))
    assert note in " ".join(data.notes) and (note or "```" in text or not data.notes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + FIRST + HEADER.replace("_us", "_ms") + SECOND, "several measured columns"),
        ("m n k mean time_us\n1 2 3 4\n", "no column m"),
        (HEADER + FIRST + "fp8\n" + SECOND, "line 3, column m: the cell is empty"),
        ("m,n,k,latency_us\n1,2,3,4\n#REF!,2,3,4\n", "line 3, column m"),
        (HEADER + "a,0,2,3,fast\nb,4,5,x,27\n", "line 2, column m: .*\n.*line 3, column k: .*\n.*line 2, column lat"),
    ],
)
def test_a_row_whose_meaning_is_unclear_is_refused(write, text, message):
    with pytest.raises(pm.InputError, match=message):
        read(write("runs.csv", text))


def test_a_number_that_its_comma_splits_gets_a_warning(write):
    assert "on line 3, a comma may have split a number: 1,534.2" in read(INPUTS / "unquoted_thousands.csv").notes[0]
    for row, split in (("1,024,8,8,6.5", "1,024"), ("8,8,8,6,5", "6,5"), ("8,8,8,27,", None), ("8,8,8,27,ok", None)):
        notes = read(write("runs.csv", f"m,n,k,latency_us,note\n16,128,256,7,\n{row}\n")).notes
        assert f"split a number: {split} " in notes[0] if split else not notes


def test_an_encoding_is_taken_as_named_and_never_guessed(cli, write):
    words = ["validate", "h200", "gemm", INPUTS / "cp1252.csv"]
    assert "line 1 is not UTF-8 text. Save the file as UTF-8, or name its encoding with --encoding" in cli.refusal(
        *words
    )
    assert cli.json(*words, "--encoding", "cp1252")["read_as"]["latency_us"] == "the time, in us"
    assert "unknown encoding 'excel'" in cli.refusal(*words, "--encoding", "excel")
    korean = write("runs.csv", "m,n,k,시간(㎲)\n1,2,3,4\n".encode("cp949"))
    assert read(korean, encoding="cp949").in_metric_units == pytest.approx([4e-6])


def test_nanoseconds_in_parquet_and_arrays():
    assert len(read(INPUTS / "nanosecond_label.parquet", "collective", arguments={"devices": 8}).measured) == 2
    durations = np.array([1500, 2_000_001], "timedelta64[ns]")
    stamps = pa.array([[1], [2]], pa.list_(pa.timestamp("ns", "Asia/Seoul")))
    for table in ({"time_us": durations}, pa.table({"latency": durations, "at": stamps, "on": stamps.flatten()})):
        assert read(table, "d2d-transfer", arguments={"size_bytes": 8}).in_metric_units == pytest.approx(
            [1.5e-6, 2.000001e-3]
        )


def test_a_workbooks_numbers_are_exact_and_its_sheet_is_found_or_asked_for(write):
    runs = [[], [None, "size_bytes", "time_us"], [None, 8, 1.234], [None, 16, "2,5"]]
    data = read(write("runs.xlsx", workbook(Notes=[["Measured in March"]], Runs=runs)), "d2d-transfer")
    assert (data.table.lines, data.measured.tolist()) == ([3, 4], [1.234, 2.5])
    path = write("runs.xlsx", workbook(Old=runs, New=[["size_bytes", "time_us"], [8, 3]]))
    with pytest.raises(pm.InputError, match=r"several sheets: 'Old', 'New'\. Choose one with --sheet"):
        read(path, "d2d-transfer")
    assert read(path, "d2d-transfer", sheet="New").measured.tolist() == [3]


RUNS = st.lists(
    st.tuples(
        st.text('ab ,;|"é\n', max_size=6).map("run {}x".format),
        st.sampled_from([("fp16", "float16"), ("bf16", "BF16"), ("fp8", "torch.float8_e4m3fn")]),
        st.integers(1, 10**7),
        st.integers(1, 10**8).map(lambda hundredths: hundredths / 100),
    ),
    min_size=1,
    max_size=6,
)
TIMES = st.sampled_from([("latency_us", 1e-6), ("Time (µs)", 1e-6), ("Duration [msec]", 1e-3), ("elapsedSeconds", 1)])


@st.composite
def sheets(draw, number):
    """Random runs, and the rows of cells that someone might lay them out in."""
    runs, (heading, unit_s) = draw(RUNS), draw(TIMES)
    header = ["note", draw(st.sampled_from(["dtype", "Precision"])), draw(st.sampled_from("mM")), heading]
    order = draw(st.permutations(range(4)))
    rows = [*draw(st.sampled_from([[], [["GEMM runs"], []], [["# cold, then warm"]]])), [header[at] for at in order]]
    for label, (_, dtype), m, time in runs:
        if draw(st.integers(0, 4)) == 0:
            order = draw(st.permutations(range(4)))
            rows += [[], [header[at] for at in order]]
        rows += draw(st.sampled_from([[], [], [[]], [["# again, with 2 streams"]]]))
        rows.append([(label, dtype, number(m, 0), number(time, 2))[at] for at in order])
    return rows, [(label, dtype, m, pytest.approx(time * unit_s)) for label, (dtype, _), m, time in runs]


def runs_in(path, **selection):
    data = read(path, arguments={"n": 8, "k": 8}, **selection)
    values = data.table.columns["note"], data.texts["dtype"], data.numbers["m"], data.in_metric_units
    return list(zip(*values, strict=True))


@settings(max_examples=150, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_random_tables_in_random_dialects_read_back(write, data):
    delimiter = data.draw(st.sampled_from(",;\t"))
    thousands, decimal = data.draw(st.sampled_from([("", "."), (",", "."), ("", ","), (".", ","), ("\u00a0", ",")]))
    marks = str.maketrans({",": thousands, ".": decimal})
    rows, expected = data.draw(sheets(lambda value, digits: f"{value:,.{digits}f}".translate(marks)))
    quoting, ending = data.draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])), data.draw(st.sampled_from("\n\r"))
    csv.writer(text := io.StringIO(), delimiter=delimiter, quoting=quoting, lineterminator="\r\n").writerows(rows)
    encoding = data.draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    path = write(
        "runs.csv", text.getvalue().replace("\r\n", data.draw(st.sampled_from([ending, "\r\n"]))).encode(encoding)
    )
    try:
        assert runs_in(path, encoding="cp1252" if encoding == "cp1252" else None) == expected
    except pm.InputError as error:  # between commas, a decimal comma elsewhere does not settle what 1.234 is
        assert (delimiter, thousands) == (",", ".") and "is ambiguous" in str(error)


@settings(max_examples=25, suppress_health_check=list(HealthCheck))
@given(sheets(lambda value, digits: value))
def test_random_workbooks_read_back(write, laid_out):
    rows, expected = laid_out
    assert runs_in(write("runs.xlsx", workbook(Runs=rows))) == expected
