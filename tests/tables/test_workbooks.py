"""Tables in .xlsx workbooks."""

import csv
import datetime
import io
import random
import zipfile
from pathlib import Path

import pytest
import xlsxwriter

import acir
from acir import learn

CASES = [["id", "Lights", "Starts"], ["007", "dim", "no"], [8, None, "yes"], ["a\nb", "off", "no"], [9, "dim", "no"]]


def save(sheets, hidden=(), path="t.xlsx"):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as workbook:
        for title, rows in sheets.items():
            sheet = workbook.add_worksheet(title)
            for number, row in enumerate(rows):
                for column, cell in enumerate(row):
                    if isinstance(cell, tuple):
                        sheet.write_formula(number, column, cell[0], None, cell[1])
                    elif cell is not None:
                        sheet.write(number, column, cell)
            if title in hidden:
                sheet.hide()


def query(cli, *options, name="t.xlsx", status=0, input=None):
    return cli("query", "car.bif", "--data", name, "--task", "log-prob", *options, status=status, input=input)


def test_a_sheet_with_a_title_gives_what_the_csv_does(cli):
    with Path("t.csv").open("w", newline="") as file:
        csv.writer(file).writerows(CASES)
    save({"Log": [[], [None, "Workshop log"], [], *([None, *row] for row in CASES), [], [None, "Total", 3]]})
    result = query(cli)
    assert result.stdout == query(cli, name="t.csv").stdout
    assert "the header of t.xlsx is on row 4" in result.stderr
    assert query(cli, name="-", input=Path("t.xlsx").read_bytes()).stdout == result.stdout
    for command in (["--structure", "chow-liu", "--ignore", "id"], ["--model", "car.bif"]):
        for name in ("xlsx", "csv"):
            cli("learn", f"t.{name}", *command, "-o", f"{name}.acir")
        assert Path("xlsx.acir").read_bytes() == Path("csv.acir").read_bytes()


def test_cells_are_read_as_a_spreadsheet_shows_them(cli):
    cells = {
        "NA": "NA",
        "None": "None",
        "null": "null",
        "1.50": "1.50",
        "0": 0,
        "12": 12.0,
        "0.3": 0.1 + 0.2,
        "1e-12": 1e-12,
        "0.333333333333333": 1 / 3,
        "TRUE": True,
        "true": "true",
        "2024-02-29": datetime.date(2024, 2, 29),
        "2": ("=1+1", 2),
        "#DIV/0!": ("=1/0", "#DIV/0!"),
        "#N/A": ("=NA()", "#N/A"),
    }
    save({"Log": [[], [None, "Starts", "cell"], *([None, "no", cell] for cell in cells.values())]})
    assert [row[0] for row in csv.reader(io.StringIO(query(cli).stdout))] == ["cell", *cells]


def test_a_mistake_names_its_row(cli):
    save({"Log": [[], *CASES, [10, ("=1/0", "#DIV/0!"), "no"]]})
    assert "t.xlsx, row 7, column 'Lights': 'Lights' has no state '#DIV/0!'" in query(cli, status=2).stderr
    with pytest.raises(acir.EvidenceError, match="row 7, column 'Lights': #DIV/0! is a spreadsheet's error"):
        learn.chow_liu("t.xlsx", ignore="id")


def test_several_sheets(cli):
    save({"Log": CASES})
    expected = query(cli).stdout
    save({"Empty": [], "Log": CASES, "Old": CASES[:2]}, hidden=["Old"])
    assert query(cli).stdout == expected
    save({"Notes": [["Read me"]], "Log": CASES})
    assert query(cli).stdout == expected
    assert "only 'Log' looks like a table of cases" in query(cli).stderr
    with pytest.warns(acir.AcirWarning, match="only 'Log'"):
        learn.chow_liu("t.xlsx", ignore="id")
    save({"Staff": [["name", "room"], ["Ann", 1]], "Log": CASES})
    assert query(cli).stdout == expected
    with pytest.raises(acir.EvidenceError, match="sheet="):
        learn.chow_liu("t.xlsx", ignore="id")
    assert [variable.name for variable in learn.chow_liu("t.xlsx", ignore="id", sheet="log").variables] == CASES[0][1:]
    save({"May": CASES[:2], "June": CASES})
    assert "has the sheets 'May', 'June'. Name the one to read (sheet=, --sheet)" in query(cli, status=2).stderr
    assert query(cli, "--sheet", "June").stdout == expected
    assert "Did you mean 'June'" in query(cli, "--sheet", "Juen", status=2).stderr


def test_a_stray_cell_far_away_is_refused(cli):
    with xlsxwriter.Workbook("t.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_column(0, 0, ["Starts", "no"])
        sheet.write(1_000_000, 16_000, "stray")
    assert "one has 1,000,001 rows of 16,001" in query(cli, status=2).stderr


def test_a_formula_that_was_never_computed(cli):
    save({"Log": [*CASES, [10, ('="dim"', ""), "no"]]})
    assert "formulas without results" in query(cli).stderr


def test_empty_and_damaged_workbooks(cli):
    save({"Empty": []})
    assert "is empty" in query(cli, status=2).stderr
    save({"Log": CASES}, path="good.xlsx")
    Path("t.xlsx").write_bytes(Path("good.xlsx").read_bytes()[:-40])
    assert "cannot read t.xlsx as a workbook" in query(cli, status=2).stderr
    generator = random.Random(0)
    for _ in range(60):
        with zipfile.ZipFile("good.xlsx") as good, zipfile.ZipFile("t.xlsx", "w") as damaged:
            victim = generator.choice(["xl/worksheets/sheet1.xml", "xl/sharedStrings.xml", "xl/workbook.xml"])
            for part in good.namelist():
                data = bytearray(good.read(part))
                if part == victim:
                    data[generator.randrange(len(data))] = generator.choice(b'<>"/9A\xff')
                damaged.writestr(part, data)
        query(cli, status=None)


def test_merged_cells_have_their_ranges_value(cli):
    with xlsxwriter.Workbook("t.xlsx") as workbook:
        workbook.add_worksheet("About").merge_range("A1:B9", "Notes")
        sheet = workbook.add_worksheet("Log")
        sheet.merge_range("C1:E1", "Workshop log")
        sheet.write_row("C2", ["Starts", "Cranks", "Lights"])
        sheet.merge_range("C3:C4", "no")
        sheet.write_column("E3", ["dim", "off"])
        sheet.merge_range("C5:D6", "yes")
        sheet.merge_range("E5:E6", "")
        sheet.merge_range("C8:E8", "Source: the workshop")
    Path("t.csv").write_text("Starts,Cranks,Lights\nno,,dim\nno,,off\nyes,yes,\nyes,yes,\n")
    assert query(cli).stdout == query(cli, name="t.csv").stdout


def test_a_merged_range_may_reach_below_the_last_filled_cell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with xlsxwriter.Workbook("t.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_column("A1", ["Starts", "yes"])
        sheet.merge_range("A3:A11", "no")
    model = learn.chow_liu("t.xlsx", pseudocount=0)
    assert acir.compile(model).marginals().to_dict() == {"Starts": pytest.approx({"no": 0.9, "yes": 0.1})}
