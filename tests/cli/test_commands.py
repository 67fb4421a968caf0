from pathlib import Path

import polars as pl
import pytest

import knowtrace as kt
from knowtrace.cli.app import COMMANDS
from knowtrace.models.names import MODEL_NAMES


def table(result):
    return pl.read_csv(result.stdout_bytes)


def test_help_has_each_commands_purpose_and_the_shared_options(knowtrace):
    for command in COMMANDS:
        name = command.__name__.replace("_", "-")
        assert command.__doc__.splitlines()[0] in " ".join(knowtrace(f"{name} --help").stdout.split())
    assert "--pass-mark" in knowtrace("mastery -h").stdout


def test_demo_shows_readable_skills(knowtrace):
    assert "adding fractions" in knowtrace("demo").stdout


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_every_model_works_with_every_command(knowtrace, name):
    fit = knowtrace(f"fit log.csv -o model.json --model {name}")
    assert fit.stdout == ""
    assert f"Fitted {name} to 360 answers from 15 learners on 2 skills." in fit.stderr
    predicted = table(knowtrace("predict model.json log.csv"))
    assert predicted["p_correct"].to_list() == kt.load("model.json").predict("log.csv")["p_correct"].to_list()
    assert len(table(knowtrace("mastery model.json log.csv"))) == 30
    assert "mastery_smoothed" in table(knowtrace("decode model.json log.csv")).columns
    assert table(knowtrace("params model.json"))["skill"].n_unique() >= 2
    assert "difficulty" in table(knowtrace("items model.json")).columns
    assert table(knowtrace("simulate --model model.json --learners 3"))["learner"].n_unique() == 3


def test_typed_in_parameters_give_the_known_answers(knowtrace):
    Path("old.csv").write_text("Who,skill,correct\n007,a,1\n007,a,0\n")
    Path("new.csv").write_text("Who,skill,correct,room\n007,a,,B2\n")
    mastery = knowtrace("mastery r.csv old.csv --learner Who")
    assert mastery.stdout.splitlines()[1].startswith("007,a,")
    assert table(mastery)["mastery"].item() == pytest.approx(0.399665, abs=1e-6)
    predicted = table(knowtrace("predict r.csv new.csv --history old.csv --learner Who"))
    assert predicted.select("room", "p_correct").rows() == [("B2", pytest.approx(0.479765, abs=1e-6))]
    lenient = knowtrace("mastery r.csv old.csv --learner Who --threshold 0.3 --min-answers 2")
    assert (table(mastery)["mastered"].item(), table(lenient)["mastered"].item()) == (False, True)


def test_model_options_reach_the_model(knowtrace):
    knowtrace(
        "fit log.csv -o m.json -m bkt --solver em --bounds guess=0.01:0.02 --fixed slip=0.125 --threads 1"
    )
    params = table(knowtrace("params m.json"))
    assert params["guess"].is_between(0.01 - 1e-9, 0.02 + 1e-9).all()
    assert params["slip"].to_numpy() == pytest.approx(0.125)
    assert "Not converged" in knowtrace("fit log.csv -o m.json -m bkt --max-iterations 1").stderr


def test_the_summary_names_rows_left_out_and_doubtful_skills(knowtrace):
    rows = [f"{learner},easy,1" for learner in "abcd" * 5] + ["a,,1"]
    Path("odd.csv").write_text("\n".join(["learner,skill,correct", *rows]))
    summary = knowtrace("fit odd.csv -o m.json -m bkt").stderr
    assert "20 answers" in summary
    assert "Left 1 row out" in summary
    assert "Doubtful: 1 skill" in summary
    assert "'easy': " in summary


def test_newcomers_are_counted(knowtrace):
    knowtrace("fit log.csv -o m.json -m bkt")
    assert "fell back" not in knowtrace("predict m.json log.csv").stderr
    Path("new.csv").write_text("learner,skill,correct\nx,unheard of,1\n")
    assert "1 row fell back" in knowtrace("predict m.json new.csv").stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit log.csv -o m.json --modle bkt", "--modle"),
        ("fit log.csv -o m.json --model bkkt", "bkkt"),
        ("fit log.csv -o m.json -m bkt --fixed guess=1.7", "guess"),
        ("fit log.csv -o m.json -m bkt --bounds guess", "guess=0:0.3"),
        ("fit log.csv -o m.json --learner Studnet", "Studnet"),
        ("fit '[red]gone.csv' -o m.json", "[red]gone.csv"),
        ("fit log.csv -o m.csv", "saved as JSON"),
        ("fit gone.csv -o nowhere/m.json", "no folder nowhere"),
        ("fit gone.csv -o .", "not a regular file"),
        ("predict r.csv gone.csv -o out.doc", ".parquet"),
        ("predict log.csv r.csv", "a model is expected"),
        ("params gone.json", "gone.json"),
        ("simulate --learners 0", "learners"),
        ("compare log.csv --model 'bkt --solvr em'", "--solvr"),
        ("compare log.csv --folds 99", "15 learners"),
        ("compare log.csv -o a.csv --save-predictions ./a.csv", "same file"),
        ("kddcup log.csv log.csv", "Anon Student Id"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing_behind(knowtrace, line, message):
    result = knowtrace(line, status=2)
    assert message in result.stderr
    assert result.stdout == ""
    assert sorted(path.name for path in Path().iterdir()) == ["log.csv", "r.csv"]


@pytest.mark.parametrize(
    "line",
    [
        "predict r.csv log.csv -o log.csv",
        "predict r.csv log.csv -o r.csv",
        "predict r.csv log.csv -o link.csv",
        "mastery r.csv 'lo*.csv' -o log.csv",
        "mastery r.csv . -o log.csv",
        "predict r.csv other.csv --history log.csv -o log.csv",
        "mastery r.csv other.csv --skills-map log.csv -o log.csv",
        "compare other.csv --predictions theirs=log.csv --save-predictions log.csv",
        "compare other.csv --predictions theirs=run=1.csv -o run=1.csv",
        "compare other.csv --predictions run=1.csv -o run=1.csv",
        "compare other.csv -m 'irt-laplace --item-table=run=1.csv' -o run=1.csv",
        "simulate --model r.csv -o r.csv",
    ],
)
def test_an_input_is_never_overwritten(knowtrace, line):
    Path("link.csv").symlink_to("log.csv")
    Path("run=1.csv").write_text("p_correct\n0.5\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert "this command reads that file" in knowtrace(line, status=2).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("source", ["term", "term/7b", "'term/*/*.csv'", "'term/**'", "'**/7b/*.csv'"])
def test_an_output_never_joins_the_log(knowtrace, source):
    Path("term/7b").mkdir(parents=True)
    Path("log.csv").rename("term/7b/log.csv")
    assert "part of the log" in knowtrace(f"predict r.csv {source} -o term/7b/out.csv", status=2).stderr
    assert "Wrote 360 rows" in knowtrace(f"predict r.csv {source} -o out.csv").stderr


def test_an_output_may_lie_beside_the_log_if_it_would_not_be_read(knowtrace):
    Path("term").mkdir()
    Path("log.csv").rename("term/log.csv")
    for source, output in (("term", "term/_out.csv"), ("'term/l*.csv'", "term/out.csv")):
        assert "Wrote 360 rows" in knowtrace(f"predict r.csv {source} -o {output}").stderr


def test_compare_gives_the_librarys_tables(knowtrace):
    line = "compare log.csv -m bkt -m 'bkt --fixed learn=0.01' --folds 3 --seed 2"
    result = kt.compare("log.csv", ["bkt", kt.BKT(fixed={"learn": 0.01})], folds=3, seed=2, details=True)
    scores = table(knowtrace(f"{line} --save-predictions p.parquet"))
    assert scores["model"].to_list() == ["bkt", "bkt --fixed learn=0.01"]
    assert scores["auc"].to_list() == result.scores["auc"].to_list()
    assert pl.read_parquet("p.parquet")["p_bkt"].equals(result.predictions["p_bkt"])
    assert table(knowtrace(f"{line} --table differences"))["low"].equals(result.differences["low"])
    assert "Differences" in knowtrace(f"{line} -o scores.csv").stderr


def test_kddcup_scores_a_master_file_and_fills_in_a_test_file(knowtrace):
    header = "Row\tAnon Student Id\tProblem Hierarchy\tProblem Name\tStep Name\tCorrect First Attempt\n"
    Path("train.txt").write_text(header + "1\ta\tU\tP\tx\t0\n2\ta\tU\tP\ty\t1\n")
    Path("master.txt").write_text(header + "3\ta\tU\tP\tx\t1\n4\tb\tU\tP\tx\t0\n")
    Path("test.txt").write_text(header + "3\ta\tU\tP\tx\t\n")
    assert table(knowtrace("kddcup train.txt master.txt -m bkt"))["rows"].item() == 2
    assert table(knowtrace("kddcup train.txt master.txt -m bkt --rows published"))["rows"].item() == 1
    knowtrace("kddcup train.txt test.txt -o submission.txt")
    assert Path("submission.txt").read_text() == knowtrace("kddcup train.txt test.txt").stdout
    assert Path("submission.txt").read_text().startswith("Row\tCorrect First Attempt\n3\t0.")


@pytest.mark.parametrize(
    "options",
    ["--fixed rare:slip=0.1", "--only-skill rare --only-skill skill_1", "--only-skill rare"],
)
def test_a_fold_may_lack_a_skill_that_an_option_names(knowtrace, options):
    rare = pl.DataFrame({"learner": "learner_01", "skill": "rare", "correct": [0, 1, 1]})
    pl.concat([pl.read_csv("log.csv").select(rare.columns), rare]).write_csv("log.csv")
    said = knowtrace(f"compare log.csv -m 'bkt {options}'").stderr
    assert ("Scored 363 answers" in said) == (options != "--only-skill rare")
    assert (
        "Did you mean 'rare'"
        in knowtrace(f"compare log.csv -m 'bkt {options.replace('rare', 'rrae')}'", 2).stderr
    )
    knowtrace(f"fit log.csv -o model.json -m bkt {options}")
    knowtrace("report log.csv -o r.html -m model.json")
    assert "Always the average" in Path("r.html").read_text(encoding="utf-8")
