import csv
import gzip
import io
import os
import subprocess
import sys
import threading

import pytest

from knowtrace import InputError, read_log
from knowtrace.data.formats import text
from knowtrace.errors import ReadingNote

CLEAN = "learner,skill,correct\nann,add,1\nann,take away,0\nbob,add,1\n"
ROWS = [("ann", "add", 1), ("ann", "take away", 0), ("bob", "add", 1)]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("1\n", "1,,\n"),
        CLEAN.replace("\n", "\n\n  \n,,\n"),
        CLEAN.replace(" ", "\u00a0"),
        CLEAN.replace("add", '"add"'),
        CLEAN.replace("add", ' "add"'),
        CLEAN.strip(),
        "\ufeff" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Class 7B, autumn,\nStudent,all of them\n\n" + CLEAN,
        CLEAN + "Total,,2\n",
        f"```csv\n{CLEAN}```\n",
        CLEAN.replace("bob", "learner,skill,correct\nbob"),
        CLEAN.replace("learner,skill,correct", "Student ID ,KC,Is Correct?"),
        CLEAN.replace("learner,skill,correct", "学生,知识点,是否正确").replace("1", "对").replace("0", "错"),
        CLEAN.replace("1", "TRUE").replace("0", "False"),
        CLEAN.replace("1", "Yes").replace("0", "no"),
        CLEAN.replace("1", "correct").replace("0", "INCORRECT"),
        CLEAN.replace(",", ";").replace("1", "1,00").replace("0\nb", "0,0\nb"),
        CLEAN.replace("1", "１"),
        gzip.compress(CLEAN.encode()),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(saved, rows, content):
    assert rows(saved(content)) == ROWS


@pytest.mark.parametrize(
    ("encoding", "name"),
    [(code, name) for code in ("utf-8-sig", "utf-16", "utf-16-be") for name in ("José", "张三")]
    + [("cp1252", name) for name in ("José", "Müller", "Größe", "O’Neil", "élève")]
    + [("gb18030", name) for name in ("张三", "李", "王小明", "求x的值", "黄磊", "马超")],
)
def test_excels_encodings_keep_names_whole(saved, rows, encoding, name):
    assert rows(saved(CLEAN.replace("bob", name), encoding=encoding))[2][0] == name


def test_a_guessed_encoding_is_stated_and_can_be_overridden(saved, rows):
    path = saved(CLEAN.replace("bob", "Łukasz"), encoding="cp1250")
    assert "cp1252" in read_log(path).reading.notes[0]
    assert rows(path, encoding="cp1250")[2][0] == "Łukasz"
    with pytest.raises(InputError, match="not all utf-8"):
        read_log(path, encoding="utf-8")
    with pytest.raises(InputError, match="'klingon' is no encoding"):
        read_log(path, encoding="klingon")


@pytest.mark.parametrize("after", ["", "Müller,add,1\n"])
def test_utf8_with_a_stray_byte_is_refused_rather_than_garbled(saved, after):
    with pytest.raises(InputError, match="--encoding"):
        read_log(saved(CLEAN.replace("ann", "José").encode() + b"Zo\xeb,add,1\n" + after.encode()))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("learner,skill,correct\n", "no rows to use"),
        (CLEAN + "cy,add, carry,1\n", "line 5: 4 cells under a header of 3"),
        (CLEAN + 'cy,"add,1\ndi,add,1\n', "line 5: a quote mark"),
        (CLEAN + ",add,1\n", "line 5, column 'learner'.*blank"),
        ('Title\n\nlearner,skill,correct\nann,"two\nlines",1\n\nbob,add,maybe\n', "line 7.*'maybe'"),
        (CLEAN + "1.23457E+11,add,1\n", "line 5.*spreadsheet"),
        (CLEAN + "cy,#N/A,1\n", "line 5.*spreadsheet"),
        (CLEAN.replace("correct", "corect"), "'corect'.*--correct"),
        (CLEAN.replace("skill", "skil"), "'skil'.*--skill"),
        (CLEAN.replace("learner", "who"), "--learner"),
        (CLEAN.replace("skill", "correct"), "2 columns named 'correct'"),
        (gzip.compress(CLEAN.encode())[:-9], "cut short"),
    ],
)
def test_what_cannot_be_read_gets_its_cause(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_log(saved(content))


@pytest.mark.parametrize("separator", ",\t")
def test_an_inch_mark_is_no_quote(saved, rows, separator):
    content = CLEAN.replace("take away", '12" ruler').replace(",", separator)
    assert rows(saved(content))[1] == ("ann", '12" ruler', 0)


def test_blocks_join_up_whatever_they_cut_through(saved, rows):
    skills = ["add", 'say "hi"', "two\nlines\nand more", "a,b", "分数"]
    expected = [(f"{n % 977:04}", skills[n % 5], n % 2) for n in range(3 * text.CHUNK // 20)]
    out = io.StringIO()
    csv.writer(out).writerows([("learner", "skill", "correct"), *expected, ("zed", "add", "yes")])
    assert len(out.getvalue()) > 2 * text.CHUNK
    assert rows(saved(out.getvalue())) == [*expected, ("zed", "add", 1)]
    line = out.getvalue().count("\n") + 1
    with pytest.raises(InputError, match=f"line {line},"):
        read_log(saved(out.getvalue() + "zed,add,0.5\n"))


def test_an_endless_line_is_refused(saved):
    with pytest.raises(InputError, match="limit of 16 MB"):
        read_log(saved(gzip.compress(CLEAN.encode() + b"x" * (2 * text.MAX_LINE), 1)))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes here")
def test_a_pipe_is_read(tmp_path, rows):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_text, args=[CLEAN], daemon=True).start()
    assert rows(tmp_path / "pipe") == ROWS


def test_a_clean_file_needs_no_other_library(saved):
    script = "import sys, knowtrace; knowtrace.read_log(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, saved(CLEAN)], text=True).split()
    assert "polars" in loaded
    assert not {"pandas", "chardet", "fastexcel", "xlsxwriter", "numba", "scipy"} & set(loaded)


def test_a_short_row_is_pointed_out(saved):
    with pytest.warns(ReadingNote, match="line 5 is the first with fewer cells"):
        assert read_log(saved(CLEAN + "cy,add")).frame["correct"][3] is None


@pytest.mark.parametrize("name", ["ann", '"ann"'])
def test_a_short_row_does_not_hide_a_long_one(saved, name):
    content = CLEAN + "cy,add\n" + "di,add,1,0\n" + f"{name},add,1\n" * 20_000
    with pytest.raises(InputError, match="line 6: 4 cells under a header of 3"):
        read_log(saved(content))
