"""BKT's variants on the command line."""

from pathlib import Path

import polars as pl

import knowtrace as kt


def table(result):
    return pl.read_csv(result.stdout.encode())


def test_classes_and_intervals(knowtrace):
    fitted = knowtrace(
        "fit log.csv -o m.json --model bkt --forgets --guess-slip-by item --prior-by first-answer "
        "--shrinkage 4 --standard-errors"
    )
    assert "AIC" in fitted.stderr
    options = {"forgets": True, "guess_slip_by": "item", "prior_by": "first answer", "shrinkage": 4}
    assert kt.load("m.json").params().equals(kt.BKT(**options).fit("log.csv").params())
    classes = table(knowtrace("classes m.json --interval 0.9"))
    assert set(classes["by"]) == {"item", "first answer"}
    assert (classes["guess_low"] < classes["guess"]).sum() == 8
    assert "forget_high" in table(knowtrace("params m.json --interval 0.9")).columns
    assert table(knowtrace("items m.json --interval 0.9"))["slip_low"].count() == 8
    assert "no classes" in knowtrace("classes r.csv", status=2).stderr


def test_options_for_one_skill(knowtrace):
    pl.read_csv("log.csv").with_columns(pl.col("skill").replace("skill_1", "a:b=c")).write_csv("log.csv")
    knowtrace("fit log.csv -o old.json --model bkt")
    knowtrace(
        "fit log.csv -o m.json --model bkt --only-skill a:b=c --fixed a:b=c:slip=0.2 --fixed learn=0.1 "
        "--bounds a:b=c:guess=0.4:0.45 --initial prior=0.5 --warm-start old.json"
    )
    (found,) = table(knowtrace("params m.json")).to_dicts()
    assert (found["skill"], found["slip"], found["learn"]) == ("a:b=c", 0.2, 0.1)
    assert 0.4 <= found["guess"] <= 0.45


def test_variants_side_by_side(knowtrace):
    scores = table(knowtrace("compare log.csv -m bkt -m 'bkt --learn-by-pair item' -m bkt-individual"))
    assert scores["rows"].to_list() == [360] * 3


def test_importing_pybkts_parameters(knowtrace):
    Path("pybkt.csv").write_text(
        "skill,param,class,value\na,prior,default,0.3\na,learns,default,0.2\na,guesses,q7,0.5\n"
        "a,guesses,q8,0.95\na,slips,q7,0.1\na,slips,q8,0.1\na,forgets,default,0\n"
    )
    assert "--guess-slip-by" in knowtrace("params pybkt.csv", status=2).stderr
    assert "unsafe" in knowtrace("import-params pybkt.csv -o m.json --guess-slip-by item").stderr
    Path("one.csv").write_text("learner,skill,item,correct\nann,a,q7,1\n")
    assert round(table(knowtrace("mastery m.json one.csv"))["mastery"].item(), 6) == 0.548387
