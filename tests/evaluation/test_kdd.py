import gzip

import polars as pl
import pytest

import knowtrace as kt
from knowtrace.evaluation import kdd

HEADER = "Row\tAnon Student Id\tProblem Hierarchy\tProblem Name\tStep Name\tCorrect First Attempt\n"
FIRST, SECOND = "Unit A, Section A-1", "Unit B, Section B-1"


def written(path, steps):
    lines = (f"{row}\tann\t{skill}\tP\t{step}\t{correct}\n" for row, skill, step, correct in steps)
    path.write_text(HEADER + "".join(lines))
    return path


def test_test_rows_see_only_earlier_train_rows(tmp_path):
    train = written(tmp_path / "train.txt", [(1, FIRST, '"x', 1), (2, FIRST, "y", 0), (10, FIRST, "z", 1)])
    test = written(tmp_path / "test.txt", [(11, FIRST, "x", 0), (3, FIRST, "x", 1), (4, FIRST, "y", 1)])
    log = pl.DataFrame({"learner": "ann", "skill": FIRST, "correct": [1, 0, 1, None]})
    along = kt.BKT().fit(log).predict(log)["p_correct"]
    submission = kt.kddcup_submission(train, test, "bkt")
    assert submission["Row"].to_list() == [11, 3, 4]
    assert submission["Correct First Attempt"].to_list() == pytest.approx([along[3], along[2], along[2]])


def test_files_numbered_apart_put_a_test_row_at_the_end_of_its_unit(tmp_path):
    steps = [(1, FIRST, "x", 1), (2, "Unit A, Section A-2", "y", 0), (3, SECOND, "z", 1), (4, SECOND, "z", 1)]
    train = kdd.read_steps(written(tmp_path / "train.txt", steps))
    steps = [(1, FIRST, "x", ""), (2, "Unit New, Section 1", "x", ""), (3, SECOND, "x", "")]
    order = kdd._test_order(train, kdd.read_steps(written(tmp_path / "test.txt", steps)))
    assert 2 < order[0] < order[1] < 3
    assert order[2] > 4


def test_the_published_rules_keep_the_published_rows(shared_data):
    files = [shared_data / f"kddcup/algebra05_174_{part}.txt.gz" for part in ("train", "master")]
    train, test = map(kdd.read_steps, files)
    kept = {name: kdd._published_rows(train, test, *rule).sum() for name, rule in kdd.PUBLISHED_ROWS.items()}
    assert [kept[name] for name in kdd.TABLE_MODELS] == [1126, 1088, 644, 624, 624]
    assert kt.kddcup(train, test, ["bkt"], rows="published")["rows"].item() == 1126
    assert kt.kddcup(*files, ["bkt"])["rows"].item() == 1140


def test_a_submission_has_the_shipped_form(shared_data, tmp_path):
    folder, path = shared_data / "kddcup", tmp_path / "submission.txt"
    # The master file has the columns of the train file, which is not available.
    train, test = folder / "algebra_2005_2006_master.txt.gz", folder / "algebra_2005_2006_test.txt.gz"
    kt.kddcup_submission(train, test, "bkt", path)
    form = gzip.decompress((folder / "algebra_2005_2006.txt.gz").read_bytes()).decode().splitlines()
    lines = path.read_text().splitlines()
    assert lines[0] == form[0]
    for line, blank in zip(lines[1:], form[1:], strict=True):
        assert 0 < float(line.removeprefix(blank)) < 1
    with pytest.raises(kt.InputError, match="no answers to score"):
        kt.kddcup(train, test, ["bkt"])


def test_the_published_models_do_no_worse_than_the_authors_program(shared_data):
    files = [shared_data / f"kddcup/algebra05_174_{part}.txt.gz" for part in ("train", "master")]
    table = kt.kddcup(*files, kdd.TABLE_MODELS[:4], rows="published")
    assert table["rows"].to_list() == [1126, 1088, 644, 624]
    bkt, individual, irt, irt_bkt = table.iter_rows(named=True)
    assert bkt["rmse"] <= 0.3821
    assert individual["rmse"] <= 0.3812
    assert irt["auc"] >= 0.81
    assert irt_bkt["auc"] >= 0.83
    assert irt_bkt["rmse"] <= 0.355
