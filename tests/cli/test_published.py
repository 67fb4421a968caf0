"""The options of IRT and the Laplace models, as typed."""

from pathlib import Path

import pytest

import knowtrace as kt


def test_the_ladders_options_reach_the_model(knowtrace):
    Path("items.csv").write_text("item,difficulty\nskill_1_item_1,0.25\n")
    knowtrace(
        "fit log.csv -o m.json --model irt-bkt-laplace --levels 4 --delta 1.5 --transitions -1,1 "
        "--bounds down=0.1:0.1 --no-per-learner --item-table items.csv"
    )
    model = kt.load("m.json")
    assert (model.levels, model.delta, model.per_learner) == (4, 1.5, False)
    assert model.params()["move_3_2"].to_list() == pytest.approx([0.1, 0.1])
    assert model.items()["difficulty"][0] == 0.25
    assert "level" in knowtrace("decode m.json log.csv").stdout.splitlines()[0]
    knowtrace("fit log.csv -o m.json --model irt-bkt-laplace --shrinkage 10")
    assert len(knowtrace("classes m.json").stdout.splitlines()) == 1 + 15 * 2


def test_irts_priors_can_be_turned_off(knowtrace):
    knowtrace("fit log.csv -o m.json --model irt --curve 1PL --item-prior none")
    assert (kt.load("m.json").curve, kt.load("m.json").item_prior) == ("1pl", None)
    assert "ability" in knowtrace("mastery m.json log.csv").stdout.splitlines()[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("irt --item-prior wide", "--item-prior"),
        ("irt-bkt-laplace --transitions up", "-1,1"),
        ("irt --delta 3", "delta"),
    ],
)
def test_bad_options_are_named(knowtrace, options, message):
    assert message in knowtrace(f"fit log.csv -o m.json --model {options}", status=2).stderr
