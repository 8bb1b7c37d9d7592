import csv
import io
import subprocess
import sys
import unicodedata
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from prostate_da.errors import InputError
from prostate_da.files import write_csv
from prostate_da.imaging.source import Source
from prostate_da.manifest import spreadsheet
from prostate_da.manifest.reading import read_manifest
from prostate_da.manifest.records import ExamRecord

CLEAN = """case,scanner,t2,mask,lesions
007,1.5T,é a/t2.nii,é a/gland.nii,é a/lesions.nii
NA,1.5T,b/t2.nii,b/gland.nii,none
1e5,3T,c/t2.nii,c/gland.nii,
"""
HEADER, BODY = CLEAN.split("\n", 1)


def expected(folder):
    def exam(case, scanner, home, **more):
        t2, mask = Source(folder / home / "t2.nii"), Source(folder / home / "gland.nii")
        return ExamRecord(case, scanner, case, {"t2": t2}, mask, **more)

    return [
        exam("007", "1.5T", "é a", lesions=Source(folder / "é a" / "lesions.nii")),
        exam("NA", "1.5T", "b", benign=True),
        exam("1e5", "3T", "c"),
    ]


def read(folder, text, encoding="utf-8"):
    (folder / "manifest.csv").write_bytes(text.encode(encoding))
    return read_manifest(folder / "manifest.csv")


def touch(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    return path


SAVED_AS = {
    "clean": CLEAN,
    "byte order mark": "\ufeff" + CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,,,\n\n"),
    "title row": "Cohort, by case, 2024\n\n" + CLEAN.replace(",", ";"),
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "header case and spaces": f" Case ,SCANNER,T2 , Mask,Lesions\xa0\n{BODY}",
    "padded cells": CLEAN.replace(",", " , "),
    "backslashes": CLEAN.replace("/", "\\"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "trailing blank cell dropped": CLEAN.replace(",\n", "\n"),
    "header repeated": CLEAN.replace("NA,", f"{HEADER}\nNA,"),
    "capital None": CLEAN.replace("none", "None"),
    "quoted by copy as path": CLEAN.replace("b/t2.nii", '"""b\\t2.nii"""'),
}


@pytest.mark.parametrize("text", SAVED_AS.values(), ids=SAVED_AS)
def test_a_manifest_reads_the_same_however_it_was_saved(tmp_path, text):
    manifest = read(tmp_path, text)
    assert manifest.exams == expected(tmp_path)
    assert manifest.findings == []


def test_a_workbook_reads_as_it_is_shown(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the cohort"])
    sheet = book.create_sheet("exams")
    for row in [["A title"], [], *csv.reader(io.StringIO(CLEAN))]:
        sheet.append([cell or None for cell in row])
    sheet["A4"], sheet["A4"].number_format = 7, "000"
    book.save(tmp_path / "manifest.xlsx")
    assert read_manifest(tmp_path / "manifest.xlsx").exams == expected(tmp_path)


def test_a_formula_never_calculated_is_not_a_blank_cell(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["case", "scanner", "lesions"])
    book.active.append(["a", "3T", '=A2&".nii"'])
    book.save(tmp_path / "manifest.xlsx")
    assert read_manifest(tmp_path / "manifest.xlsx").exams[0].labelled


def test_a_merged_cell_holds_for_each_of_its_rows_and_hidden_rows_are_told(tmp_path):
    book = openpyxl.Workbook()
    rows = "patient case scanner lesions t2", "p a 3T none", "- b 3T", "q c 3T"
    for row in rows:
        book.active.append(row.split())
    book.active.merge_cells("A2:A3")
    book.active.merge_cells("D2:D6")
    book.active.row_dimensions[4].hidden = True
    book.create_sheet("clinical").append(["case", "patient", "lesions", "PSA"])
    book.copy_worksheet(book.active).sheet_state = "hidden"
    book.save(tmp_path / "manifest.xlsx")
    read = read_manifest(tmp_path / "manifest.xlsx")
    assert [exam.patient for exam in read.exams if exam.benign] == ["p", "p", "q"]
    assert [each.message for each in read.findings] == [
        "these rows are hidden or filtered out, but are read: 4"
    ]


def test_a_patient_whose_number_lost_its_leading_zeros_is_one_patient(tmp_path):
    rows = "a,3T,00123", "b,1.5T,123", "0123,3T,", "1230,3T,"
    (tmp_path / "m.csv").write_text("\n".join(["case,scanner,patient", *rows]))
    patients = [exam.patient for exam in read_manifest(tmp_path / "m.csv").exams]
    assert patients == ["00123", "00123", "00123", "1230"]


def test_a_patient_cell_that_names_nobody_joins_no_exams(tmp_path):
    def patients(cell):
        (tmp_path / "m.csv").write_text(f"case,scanner,patient\na,3T,{cell}\nb,3T,{cell}")
        return [exam.patient for exam in read_manifest(tmp_path / "m.csv").exams]

    assert patients("Unknown") == patients("?") == ["a", "b"]
    assert patients("1e5") == ["1e5", "1e5"]
    for damaged in "2.02302E+11", "#REF!":
        with pytest.raises(InputError, match="expected the patient's own code"):
            patients(damaged)


def test_a_field_strength_selects_scanners_however_they_are_punctuated(tmp_path):
    names = "3T Skyra", "Ingenia (3T)", "3T_Prisma", "3.0T-Vida", "1.3T", "13T", "3TX"
    (tmp_path / "m.csv").write_text("\n".join(["case,scanner", *(f"{n},{n}" for n in names)]))
    exams = read_manifest(tmp_path / "m.csv").of_scanner("3T")
    assert [exam.case for exam in exams] == list(names[:4])


def test_a_workbook_with_two_manifests_is_refused(tmp_path):
    book = openpyxl.Workbook()
    for sheet in (book.active, book.create_sheet("more")):
        sheet.append(["case", "scanner", "t2"])
    book.save(tmp_path / "manifest.xlsx")
    with pytest.raises(InputError, match="'more' each hold a manifest"):
        read_manifest(tmp_path / "manifest.xlsx")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("m.csv", CLEAN.encode("cp1252"), "not UTF-8.*CSV UTF-8"),
        ("m.csv", CLEAN.encode("utf-16"), "not UTF-8"),
        ("m.csv", HEADER.encode("utf-16-le"), "UTF-16"),
        ("m.csv", b"", "empty"),
        ("m.xlsx", b"PK\3\4 cut short", "not a readable Excel workbook"),
        ("m.xls", b"\xd0\xcf", r"\.xls workbooks are not read"),
    ],
)
def test_an_unreadable_file_gets_its_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_manifest(tmp_path / name)


def test_a_missing_file_or_a_folder_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv: cannot be read"):
        read_manifest(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="prostate-da scan"):
        read_manifest(tmp_path)


def test_a_file_past_the_size_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(spreadsheet, "MAX_FILE_MB", 0)
    with pytest.raises(InputError, match="the limit is 0 MB"):
        read(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEADER, "no exam"),
        (CLEAN.replace("case", "Case ID"), "Rename 'case_id' to 'case'"),
        (CLEAN.replace("mask", "T2"), "2 columns are named 't2'"),
        (CLEAN.replace("1.5T", "1,5T"), "row 2 has 6 cells.*\n.*row 3 has 6 cells"),
        (CLEAN.replace("NA,", '"NA,'), "row 3 is not valid CSV"),
        (CLEAN.replace("NA,", '"NA,').replace("1e5,", '1e5",'), "row 3 has a line break"),
        (CLEAN + "Total: 3\n", "row 5 has no scanner"),
        (CLEAN + "na,3T\n", "rows 3 and 5 have the same case"),
        (CLEAN + "x" * 300 + ",3T\n", "too long for a file name"),
        (CLEAN + "a/:" * 40 + ",3T\n", "too long for a file name: 280 bytes"),
        (CLEAN.replace("none", "N/A"), "may mean benign or unlabelled"),
        ("case,scanner,simulated\na,3T,maybe", "yes or no"),
    ],
)
def test_a_faulty_table_gets_its_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


def test_optional_columns_are_read(tmp_path):
    text = "case,patient,scanner,Image T1,adc,simulated\na,P,3T,t1.nii,NA,Yes\nb,p,3T,,,\n"
    first, second = read(tmp_path, text).exams
    assert first.sequences == {"image_t1": Source(tmp_path / "t1.nii")}
    assert (first.simulated, second.simulated) == (True, False)
    assert first.patient == second.patient == "P"


@pytest.mark.parametrize("name", ["1.5T", "1,5T", "1.5 t", "1.50 Tesla"])
def test_spellings_of_a_field_strength_are_one_scanner(tmp_path, name):
    manifest = read(tmp_path, "case;scanner\na;1,5T\nb;1.5 T\nc;3.0 T\nd;15T\n")
    assert [(e.case, e.scanner) for e in manifest.of_scanner(name)] == [
        ("a", "1,5T"),
        ("b", "1,5T"),
    ]
    assert [exam.case for exam in manifest.of_scanner("3t")] == ["c"]


def test_a_field_strength_alone_pools_its_models(tmp_path):
    manifest = read(tmp_path, "case,scanner\na,3T Skyra\nb,3T TrioTim\nc,1.5T Aera\n")
    assert [exam.case for exam in manifest.of_scanner("3T")] == ["a", "b"]
    assert [exam.case for exam in manifest.of_scanner("3.0 T skyra")] == ["a"]


def test_an_unknown_scanner_lists_those_present(tmp_path):
    with pytest.raises(InputError, match=r"'5T'.*'1\.5T' \(2\), '3T' \(1\)"):
        read(tmp_path, CLEAN).of_scanner("5T")


@pytest.mark.parametrize("column", ["lesion", "Lesion mask", "leisons", "labels", "lesions_path"])
def test_a_near_miss_that_names_files_is_an_error(tmp_path, column):
    touch(tmp_path / "é a" / "lesions.nii")
    with pytest.raises(InputError, match="Rename it to 'lesions'"):
        read(tmp_path, CLEAN.replace("lesions", column, 1))


def test_a_near_miss_that_groups_exams_by_patient_is_an_error(tmp_path):
    text = "case,scanner,Patient ID\na,3T,70\nb,3T,70\n"
    with pytest.raises(InputError, match="Rename it to 'patient'"):
        read(tmp_path, text)
    assert len(read(tmp_path, text.replace("ID", "age")).exams) == 2


def test_other_columns_are_named_and_ignored(tmp_path):
    manifest = read(tmp_path, "case,scanner,PSA,zone,patient_id\na,3T,7.7,PZ,p\n")
    assert manifest.exams == [ExamRecord("a", "3T", "a")]
    assert [finding.severity for finding in manifest.findings] == ["warning", "warning", "note"]
    assert "no column 'patient'" in manifest.findings[1].message
    assert "psa" in manifest.findings[2].message


@pytest.mark.parametrize(
    ("cell", "path", "selector"),
    [
        ("scan #2/seg.dcm", "scan #2/seg.dcm", ""),
        ("scan #2#1.2.3+1.2.4", "scan #2", "1.2.3+1.2.4"),
        ("scan #2\\seg.dcm#Lesion #1 L/R", "scan #2/seg.dcm", "Lesion #1 L/R"),
    ],
)
def test_a_hash_is_a_selector_only_where_it_is_not_in_the_path(tmp_path, cell, path, selector):
    touch(tmp_path / "scan #2" / "seg.dcm")
    exam = read(tmp_path, f"case,scanner,mask\na,3T,{cell}\n").exams[0]
    assert exam.mask == Source(tmp_path / path, selector)


def test_accents_match_in_either_unicode_form(tmp_path):
    stored = touch(tmp_path / unicodedata.normalize("NFD", "é a") / "t2.nii")
    assert read(tmp_path, CLEAN).exams[0].sequences["t2"].path.samefile(stored)


@given(st.from_regex(r"[-=+@#a\"][-=a7é,;'\"<>./ ]{0,8}[a7]", fullmatch=True))
def test_a_case_that_we_wrote_reads_back_the_same(tmp_path_factory, case):
    path = tmp_path_factory.mktemp("written") / "manifest.csv"
    write_csv(path, ["case", "scanner", "t2"], [[case, "3T", "-a/t2.nii"]])
    (exam,) = read_manifest(path).exams
    assert (exam.case, exam.sequences["t2"].path) == (case, path.parent / "-a" / "t2.nii")


def test_reading_a_csv_manifest_loads_no_heavy_library():
    code = (
        "import sys, prostate_da.manifest.checks;"
        "print({'numba', 'pandas', 'openpyxl'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("name", ["nifti", "dicom", "features"])
def test_the_example_manifests_are_sound(name):
    manifest = read_manifest(Path(__file__).parents[2] / "data_manifest/examples" / f"{name}.csv")
    assert manifest.findings == []
    assert all(exam.labelled for exam in manifest.of_scanner("1.5T"))
    assert not any(exam.labelled for exam in manifest.of_scanner("3T"))


@pytest.mark.parametrize("step", [1, -1])
def test_joined_manifests_with_different_columns_are_refused(tmp_path, step):
    parts = ["case,scanner,t2\na,1.5T,t2.nii\n", "case,scanner,adc,t2\nb,3T,adc.nii,t2.nii\n"]
    with pytest.raises(InputError, match="row 3 is a second header"):
        read(tmp_path, "".join(parts[::step]))


def test_a_placeholder_for_the_patient_joins_no_exams(tmp_path):
    manifest = read(tmp_path, "case,patient,scanner\na,NA,3T\nb,NA,3T\nc,-,3T\n")
    assert [exam.patient for exam in manifest.exams] == ["a", "b", "c"]
