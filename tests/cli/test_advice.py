"""What a command says when it is given the wrong thing."""

from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--solver em", "--solver does not apply to irt-bkt. It needs --model bkt or"),
        ("--levels 5 --only-skill a", "--only-skill does not apply to irt-bkt. It needs --model bkt"),
        ("--delta 3", "It needs --model irt-laplace or --model irt-bkt-laplace."),
        ("--model irt --no-context", "--no-context does not apply to irt. It needs --model irt-bkt."),
        ("--model bkt --covariate x", "--covariate does not apply to bkt. It needs --model irt-bkt."),
        ("--model bkt --curve 2pl", "It needs --model irt or --model irt-bkt."),
    ],
)
def test_another_models_option_names_that_model(knowtrace, options, message):
    assert message in knowtrace(f"fit log.csv -o model.json {options}", 2).stderr


def test_a_log_in_the_models_place(knowtrace):
    assert "log.csv is a log of answers" in knowtrace("mastery log.csv r.csv", 2).stderr
    Path("short.csv").write_text("skill,prior,learn,guess\na,0.3,0.2,0.2\n")
    assert "no column 'slip'" in knowtrace("mastery short.csv log.csv", 2).stderr


def test_mastery_names_the_skills_that_the_model_lacks(knowtrace):
    knowtrace("fit log.csv -o model.json --model bkt")
    Path("new.csv").write_text("learner,skill,correct\nann,skill_1,1\nann,Area,1\n")
    assert "not fitted to 'Area', so" in knowtrace("mastery model.json new.csv").stderr
    assert "not fitted" not in knowtrace("mastery model.json log.csv").stderr


def test_fitting_a_gradebook_as_practice_is_pointed_out(knowtrace):
    Path("quiz.csv").write_text("Name,Q1,Q2\nAnn,1,0\nBo,0,1\n")
    assert "give --model irt" in knowtrace("fit quiz.csv -o model.json").stderr
    assert "give --model irt" not in knowtrace("fit quiz.csv -o model.json --model irt").stderr
    assert "--folds 2" in knowtrace("compare quiz.csv", 2).stderr
