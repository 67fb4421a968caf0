from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from knowtrace import InputError, read_log
from knowtrace.data.labels import Labels

BASE = {"learner": ["ann", "ann", "bob"], "skill": ["a", "b", "a"], "correct": [1, 0, 1]}


def test_ids_are_labels(saved, rows):
    names = ["007", "7", "NA", "null", "C++", "interval [0,1)", "分数", "1.10", "add (whole)"]
    path = saved("learner;skill;correct\n" + "".join(f"{name};{name};1\n" for name in names))
    assert rows(path) == [(name, name, 1) for name in names]


@pytest.mark.parametrize(
    "skills",
    [
        [7.0, None, 12.0],
        pd.array([7, None, 12], "Int64"),
        pd.array([7, None, 12], "Float32"),
        pd.Categorical([7, None, 12]),
        pd.Categorical(["7", None, " 12"]),
        pd.array(["7", None, "12"], "string"),
        np.array([7.0, np.nan, "12"], object),
        [[7], [], [12]],
    ],
)
def test_a_frames_seven_is_the_files_seven(rows, skills):
    assert rows(pd.DataFrame(BASE | {"skill": skills}), "skill") == [("7",), (None,), ("12",)]


@pytest.mark.parametrize("dtype", [pl.Int8, pl.Int64, pl.Int128, pl.String, pl.Categorical])
@pytest.mark.parametrize("scale", [1, 10**15])
def test_labels_agree_with_plain_python(dtype, scale):
    numbers = np.repeat(np.random.default_rng(0).integers(-127, 128, 300), 10).tolist()
    cells = [n * (1 if dtype == pl.Int8 else scale) for n in numbers]
    for column in (cells, [*cells, None]):
        labels = Labels.of(pl.Series(column).cast(pl.String).cast(dtype))
        names = sorted({str(cell) for cell in cells})
        assert labels.names.to_list() == names
        assert labels.codes.tolist() == [-1 if cell is None else names.index(str(cell)) for cell in column]


def test_skills_are_split_trimmed_and_never_empty():
    log = read_log(pl.DataFrame(BASE | {"skill": [" b ~~ a~~", "~~", "e\u0301~~~~a"]}))
    assert log.frame["skill"].to_list() == ["b~~a", None, "é~~a"]
    assert log.tags.names.to_list() == ["a", "b", "é"]


def test_two_spellings_stay_apart_and_are_pointed_out(saved):
    log = read_log(saved("learner,skill,correct\nann,Add,1\nann,add,0\n"))
    assert len(log.tags.names) == 2
    assert "'Add', 'add'" in log.reading.notes[0]


def test_questions_and_study_events(saved):
    log = read_log(saved("learner,skill,correct\na,s,\na,s,-1\na,s,NA\na,s,study\na,s,0\n"))
    assert log.frame["correct"].to_list() == [None, -1, None, -1, 0]


@pytest.mark.parametrize("scores", [[0.5, 0.99, -1.0], ["0,5", "0,99", "-1"], ["50%", "99 %", "-1"]])
def test_partial_credit_needs_a_pass_mark(scores):
    frame = pl.DataFrame(BASE | {"correct": scores})
    with pytest.raises(InputError, match=r"row 0.*--pass-mark"):
        read_log(frame)
    assert read_log(frame, pass_mark=0.99).outcomes.tolist() == [0, 1, -1]
    with pytest.raises(InputError, match="as a share"):
        read_log(frame, pass_mark=60)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lerner": "x"}, "'lerner'.*'learner'"),
        ({"learner": "Lerner"}, "'Lerner'.*Did you mean 'learner'"),
        ({"item": "skill + nope"}, "'nope'"),
        ({"format": "tall"}, "'tall'"),
        ({"format": "moodle"}, "moodle layout"),
        ({"pass_mark": float("nan")}, "--pass-mark"),
        ({"skill": 3}, "skill="),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(InputError, match=message):
        read_log(pl.DataFrame(BASE), **options)


@pytest.mark.parametrize("source", [None, 3, BASE, [], "no such file.csv", "", "nul\0.csv"])
def test_what_is_no_source_is_refused(source):
    with pytest.raises(InputError):
        read_log(source)


def test_a_log_passes_through():
    log = read_log(pl.DataFrame(BASE).lazy())
    assert read_log(log, keep=(), learner=None) is log
    with pytest.raises(InputError, match="pass_mark"):
        read_log(log, pass_mark=0.5)


def test_keep_reads_only_what_is_asked_for(saved):
    path = saved("learner,skill,correct,item,time,order,hints,code\na,s,1,q,not a date,1,2,007\n")
    log = read_log(path, keep=["hints", "absent"])
    assert log.frame.columns == ["learner", "skill", "correct", "order", "hints"]
    assert read_log(path, time="").frame.select("time_input", "hints", "code").row(0) == (
        "not a date",
        2,
        "007",
    )


@pytest.mark.parametrize(
    "spelling",
    [
        "2024-01-31 14:30:00",
        "2024-01-31T14:30",
        "2024-01-31T14:30:00.000Z",
        "2024-01-31T20:00:00+05:30",
        "2024-01-31 09:30:00 -0500",
        "2024-01-31 09:30 EST",
        "2024/1/31 14:30",
        "31/01/2024 14:30",
        "1/31/24 2:30 PM",
        "31.01.2024, 14:30",
        "31 January 2024  2:30 pm",
        "31-Jan-24 14:30",
        "31/01/24 14:30",
        "24年1月31日 14:30",
        "Jan 31st, 2024 at 2:30 p.m.",
        "Wed, 31 Jan 2024 14:30:00 GMT",
        "2024年1月31日 下午2:30",
        "20240131143000",
        "1706711400",
        "1706711400000",
        "1706711400000000000",
    ],
)
def test_one_moment_in_many_spellings(saved, spelling):
    log = read_log(saved(f"learner;skill;correct;time\na;s;1;{spelling}\n"))
    assert log.seconds.tolist() == [datetime(2024, 1, 31, 14, 30, tzinfo=UTC).timestamp()]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (("01/02/2024", "03/02/2024"), "line 2.*--date-order"),
        (("24-01-31", "24-02-01"), "line 2.*the day or the year first.*--date-order ymd"),
        (("24/01/30", "24/01/31"), "line 2.*--date-order ymd"),
        (("24-01-31 09:00", "24-01-31 10:00"), "line 2.*--date-order ymd"),
        (("13/01/2024", "01/13/2024"), "line 3.*not a date"),
        (("2024-02-28", "2024-02-30"), "line 3.*not a date"),
        (("2024-01-01 10:00Z", "2024-01-01 11:00"), "line 3.*no time zone"),
        (("1706711400", "1706711400000"), "line 2.*same unit"),
        (("45322.5", "45323"), "spreadsheet"),
        (("1,200", "3"), "line 2.*thousands"),
        (("1.200", "3"), "line 2.*thousands"),
        (("inf", "3"), "line 2.*finite"),
    ],
)
def test_doubtful_times_get_a_message(saved, times, message):
    with pytest.raises(InputError, match=message):
        read_log(saved("learner;skill;correct;time\n" + "".join(f"a;s;1;{time}\n" for time in times)))


def test_day_and_month_go_by_the_option_or_by_another_row(saved, rows):
    content = "learner,skill,correct,date\na,s,1,01/02/2024\na,s,0,02/01/2024\n"
    assert rows(saved(content), "correct", date_order="dmy") == [(0,), (1,)]
    assert rows(saved(content), "correct", date_order="mdy") == [(1,), (0,)]
    assert rows(saved(content + "a,s,-1,13/03/2024\n"), "correct") == [(0,), (1,), (-1,)]


def test_date_time_and_zone_in_columns_of_their_own(saved):
    content = "learner,skill,correct,Date,Time,Time Zone\na,s,1,2024-07-01,9:00,Europe/Paris\n"
    log = read_log(saved(content + "a,s,1,2024-03-10,2:30,US/Eastern\n"), keep=())
    assert log.frame["time"].to_list() == [
        datetime(2024, 7, 1, 7, tzinfo=UTC),
        datetime(2024, 3, 10, 7, 30, tzinfo=UTC),
    ]


@pytest.mark.parametrize(
    ("dates", "order"),
    [(("24-01-31", "24-02-01"), "ymd"), (("31-01-24", "01-02-24"), None), (("01-31-24", "02-01-24"), None)],
)
def test_years_of_two_digits(dates, order):
    log = read_log(
        pl.DataFrame({"learner": "a", "skill": "s", "correct": 1, "time": dates}), date_order=order
    )
    assert log.frame["time"].dt.strftime("%F").to_list() == ["2024-01-31", "2024-02-01"]


def in_zone(zone):
    zones = {"time": "2024-07-01 12:00", "Time Zone": ["UTC", "UTC", zone]}
    return read_log(pl.DataFrame(BASE | zones)).frame["time"][2]


@pytest.mark.parametrize(
    ("zone", "utc"),
    [("PDT", "19:00"), ("UTC+8", "04:00"), ("-03:30", "15:30"), ("CET", "10:00"), ("gmt", "12:00")],
)
def test_a_zone_may_be_an_abbreviation_or_an_offset(zone, utc):
    assert f"{in_zone(zone):%H:%M}" == utc


@pytest.mark.parametrize("zone", ["Europe/Pariss", "Eastern", None])
def test_an_unknown_zone_is_refused(zone):
    with pytest.raises(InputError, match=r"row 2.*'Time Zone', which is no known time zone"):
        in_zone(zone)


def test_order_stays_exact_beyond_floats(saved, rows):
    for big in (2**53, 2**62, 2**70):
        path = saved(f"learner,skill,correct,order\na,s,1,{big + 1}\na,s,0,{big}\n")
        assert rows(path, "correct") == [(0,), (1,)]


def test_an_answer_with_no_time_keeps_its_place_or_is_refused(rows):
    frame = pl.DataFrame({"learner": "a", "skill": list("xyz"), "correct": 1, "time": [1, None, 5]})
    assert rows(frame, "skill") == [("x",), ("y",), ("z",)]
    with pytest.raises(InputError, match=r"row 1.*no place"):
        read_log(frame.reverse())


def test_rows_that_share_an_id_are_one_answer(rows):
    frame = pl.DataFrame(
        {"learner": "a", "skill": list("xyxz"), "correct": [1, 1, 1, 0], "id": [5, 5, 5, None]}
    )
    assert rows(frame) == [("a", "x~~y", 1), ("a", "z", 0)]
    with pytest.raises(InputError, match=r"row 3 has the same 'id' as row 0"):
        read_log(frame.fill_null(5))
    assert len(read_log(frame.fill_null(5), id="")) == 4


def test_results_keep_a_pandas_frame_intact():
    frame = pd.DataFrame(
        {"Student": [1, 1, None, 2], "KC": ["a", "b", None, "a"], "ok": ["yes", "no", None, "yes"]},
        index=list("wxyw"),
    ).assign(week=pd.period_range("2024-01", periods=4, freq="M"), p=0)
    before = frame.copy()
    results = {"p": np.array([0.1, 0.2, 0.3]), "why": pl.Series([None, "new", None])}
    out = read_log(frame, correct="ok", keep=()).with_results(results)
    pd.testing.assert_frame_equal(frame, before)
    assert list(out.index) == list("wxw")
    assert set(out.columns) == {*frame.columns, "learner", "skill", "correct", "why"}
    assert out["week"].dtype == frame["week"].dtype
    assert out["correct"].tolist() == [1, 0, 1]
    assert out["p"].tolist() == [0.1, 0.2, 0.3]
    assert out["why"].isna().tolist() == [True, False, True]


def test_results_from_a_file_have_text_ids_and_its_other_columns(saved):
    log = read_log(saved("learner,skill,correct,parts\n007,s,1,k\n"), keep=(), carry=True, skill="parts")
    out = log.take(np.array([True])).with_results({"p": np.array([0.5])})
    assert out.schema["learner"] == pl.String
    assert out.row(0, named=True) == {
        "learner": "007",
        "skill": "k",
        "correct": 1,
        "skill_input": "s",
        "p": 0.5,
    }


def test_history_comes_first_whatever_its_times(saved, rows):
    history = read_log(saved("learner,skill,correct,time\n7,late,1,2024-01-02\n7,early,1,2024-01-01\n"))
    new = read_log(pd.DataFrame({"learner": 7, "skill": [2, 1], "correct": 0, "time": [20, 10], "hints": 3}))
    both = new.after(history)
    assert rows(both, "learner", "skill") == [("7", "early"), ("7", "late"), ("7", "1"), ("7", "2")]
    assert both.seconds.tolist() == [1704153600, 1704067200, 20, 10]
    assert both.frame["hints"].to_list() == [None, None, 3, 3]


def test_a_folder_or_glob_is_one_log(saved, rows, tmp_path):
    for number in (10, 2):
        saved(f"learner,skill,correct\n7,s{number},1\n", f"term/quiz{number}.csv")
    saved("", "term/_SUCCESS")
    pl.DataFrame({"user_id": [7], "kc": ["last"], "correct": [True]}).write_parquet(
        tmp_path / "term/z.parquet"
    )
    expected = [("7", "s2", 1), ("7", "s10", 1), ("7", "last", 1)]
    assert rows(tmp_path / "term") == expected
    assert rows(str(tmp_path / "term/*.csv")) == expected[:2]


def test_partitioned_parquet_keeps_its_column(tmp_path, rows):
    for skill, part in pl.DataFrame(BASE).partition_by("skill", as_dict=True, include_key=False).items():
        part.write_parquet(tmp_path / f"skill={skill[0]}" / "0.parquet", mkdir=True)
    assert sorted(rows(tmp_path)) == list(zip(*BASE.values(), strict=True))


def test_an_order_runs_through_files_unless_it_starts_again(saved, rows):
    def skills(*orders):
        files = [
            saved(
                "learner,skill,correct,order\n" + "".join(f"a,{name}{n},1,{n}\n" for n in order),
                f"{name}.csv",
            )
            for name, order in zip("xy", orders, strict=True)
        ]
        return [skill for (skill,) in rows(files, "skill")]

    assert skills([1, 3], [2, 4]) == ["x1", "y2", "x3", "y4"]
    assert skills([1, 2], [1, 2]) == ["x1", "x2", "y1", "y2"]


def test_exports_that_overlap_count_an_answer_once(saved):
    header = "learner,skill,correct,id,time\n"
    files = [
        saved(f"{header}a,s,1,e1,1\na,s,0,e2,2\n", "1.csv"),
        saved(f"{header}a,s,0,e2,2\na,s,1,e3,3\n", "2.csv"),
    ]
    log = read_log(files)
    assert log.frame["id"].to_list() == ["e1", "e2", "e3"]
    assert log.reading.left_out == {"already in an earlier file": 1}


@pytest.mark.parametrize("column", ["time", "order"])
@pytest.mark.parametrize("step", [1, -1])
def test_a_blank_keeps_its_place_among_several_files(saved, rows, column, step):
    header = f"learner,skill,correct,{column}\n"
    files = [
        saved(f"{header}bo,a,1,1\nbo,b,1,\nann,a,1,2\ncy,a,1,3\ndi,a,1,\n", "jan.csv"),
        saved(f"{header}ann,b,1,101\nbo,c,1,102\nbo,d,1,\ncy,b,1,\ndi,b,1,103\n", "feb.csv"),
        saved(f"{header}ann,d,,\nann,c,1,201\n", "mar.csv"),
    ]
    found = rows(files[::step], "learner", "skill")
    by_learner = {name: "".join(skill for who, skill in found if who == name) for name, _ in found}
    assert by_learner == {"ann": "abcd", "bo": "abcd", "cy": "ab", "di": "ab"}
    if column == "time":
        assert read_log(files).frame["time"].null_count() == 5
