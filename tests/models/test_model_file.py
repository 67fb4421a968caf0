"""The model file's format. Every model's round trip is in test_rules.py."""

import json
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from types import MappingProxyType

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import knowtrace as kt
from knowtrace.models import model_file
from knowtrace.models.names import MODEL_NAMES

# Files that a release wrote, and what it predicted from them. They are added to, and never written again.
SAVED = Path(__file__).with_name("saved")


@pytest.fixture(scope="module")
def model():
    return kt.BKT().fit(kt.simulate(skills=["分数", 'a "b"']))


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "model.json")
    return tmp_path / "model.json"


@pytest.mark.parametrize(
    "file", sorted(SAVED.glob("*/*.json")), ids=lambda file: f"{file.parent.name}/{file.stem}"
)
def test_saved_files_still_open_and_predict_the_same(file):
    expected = pl.read_csv(file.with_suffix(".csv"))
    found = kt.load(file).predict(SAVED / "log.csv").select(expected.columns)
    assert_frame_equal(found, expected, rel_tol=0, abs_tol=1e-8)


def test_every_model_has_a_saved_file_of_this_version():
    files = (SAVED / f"version-{model_file.VERSION}").glob("*.json")
    assert {json.loads(file.read_bytes())["model"] for file in files} == set(MODEL_NAMES)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_that_an_editor_only_laid_out_again_opens(model, path, encoding):
    document = json.loads(path.read_bytes())
    path.write_text(json.dumps(document, indent=2, sort_keys=True), encoding, newline="\r\n")
    assert_frame_equal(kt.load(path).params(), model.params(), check_exact=True, check_column_order=False)


def test_options_may_hold_numpy_values_and_tuples(tmp_path):
    model = kt.BKT(
        bounds=MappingProxyType({"guess": (np.int64(0), np.float32(0.25)), "learn": np.array([0.1, 0.5])}),
        fixed={"slip": Fraction(1, 10), np.int64(7): {"prior": np.float64(0.5)}},
        max_iterations=np.int32(50),
        threads=1,
    ).fit(log := kt.simulate(skills=[7, 8]))
    model.save(tmp_path / "model.json")
    loaded = kt.load(tmp_path / "model.json")
    assert loaded.bounds == {"guess": [0, 0.25], "learn": [0.1, 0.5]}
    assert (loaded.fixed, loaded.max_iterations, loaded.threads) == (
        {"slip": 0.1, "7": {"prior": 0.5}},
        50,
        None,
    )
    assert loaded.fit(log).params().equals(model.params())


def test_a_model_that_was_typed_in_is_saved_too(tmp_path):
    model = kt.BKT.from_params([{"skill": "*", "prior": 0, "learn": 0.2, "guess": 0, "slip": 0.1}])
    model.save(tmp_path / "model.json")
    assert kt.load(tmp_path / "model.json").predict(kt.simulate()).equals(model.predict(kt.simulate()))


@pytest.mark.parametrize(
    "text",
    [b"", b"null", b"[]", b"{}", b'{"format": "x"}', b"learner,skill\n", b"\x80\x04\x95", b"[" * 100_000],
    ids=range(8),
)
def test_another_kind_of_file_is_refused(path, text):
    path.write_bytes(text)
    with pytest.raises(kt.InputError, match=r"model\.json is damaged, or is not a knowtrace model file"):
        kt.load(path)


def test_no_damage_gives_another_model(model, path):
    random, whole, refused = np.random.default_rng(0), path.read_bytes(), 0
    for at in random.integers(len(whole) - 2, size=200):
        changed = whole[:at] + bytes([random.choice(list(b'0159-."e,}x'))]) + whole[at + 1 :]
        for text in (changed, whole[:at], whole[:at] + whole[at + 1 :]):
            path.write_bytes(text)
            try:
                loaded = kt.load(path)
            except kt.InputError:
                refused += 1
            else:
                assert model_file.to_text(loaded.contents()).encode() == whole
    assert refused > 550


def test_a_newer_file_says_to_upgrade(model, path):
    path.write_text(json.dumps({"format": model_file.FORMAT, "version": model_file.VERSION + 1}))
    with pytest.raises(kt.InputError, match=r"newer version.*Upgrade"):
        kt.load(path)
    for change in (
        {"model": "future"},
        {"options": {"future": 1}},
        {"summary": {"future": 1}},
        {"tables": {}},
    ):
        model_file.write(replace(model.contents(), **change), path)
        with pytest.raises(kt.InputError, match=r"model\.json .*newer version"):
            kt.load(path)


def test_a_failed_save_leaves_the_old_file_and_nothing_else(model, path, monkeypatch):
    def full_disk(file, text, **options):
        file.write_bytes(text.encode()[:100])
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(Path, "write_text", full_disk)
    with pytest.raises(kt.InputError, match="No space left"):
        model.save(path)
    with pytest.raises(kt.InputError, match="not fitted"):
        kt.BKT().save(path)
    assert [(file, file.read_bytes()) for file in path.parent.iterdir()] == [(path, before)]


def test_a_wrong_or_huge_file_is_named(model, path, monkeypatch):
    for wrong in (path.parent, path.parent / "no" / "model.json"):
        with pytest.raises(kt.InputError, match="Cannot read"):
            kt.load(wrong)
        with pytest.raises(kt.InputError, match="Cannot write"):
            model.save(wrong)
    monkeypatch.setattr(model_file, "LARGEST_FILE", 100)
    with pytest.raises(kt.InputError, match="the limit for a model file"):
        kt.load(path)
