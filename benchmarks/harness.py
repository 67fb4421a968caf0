"""What every benchmark shares: its cases, its results, its options and its table."""

import argparse
import os
import platform
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from knowtrace.evaluation.metrics import score
from knowtrace.models.names import MODEL_NAMES


@dataclass(frozen=True)
class Case:
    """CSV files with `learner`, `skill` and `correct`, each learner's rows in order."""

    name: str
    train: Path
    test: Path
    scratch: Path
    """A folder of this case's own, for converted files and fitted models."""


@dataclass(frozen=True)
class Result:
    tool: str
    fit_seconds: float
    predict_seconds: float
    peak_mb: float
    p_correct: np.ndarray
    """One prediction for each row of the test file."""


def options(description):
    """A parser with the options that say which of our models to time, and where the peers are."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--model", action="append", choices=MODEL_NAMES, help="repeatable; default: bkt")
    parser.add_argument("--pybkt", type=program, metavar="PYTHON", help="a Python with pyBKT's C++ build")
    parser.add_argument(
        "--trainhmm", type=program, default=shutil.which("trainhmm"), help="default: the one on PATH"
    )
    return parser


def program(name):
    if not (found := shutil.which(name)):
        raise argparse.ArgumentTypeError(f"{name} is not a program")
    return Path(found).absolute()


def row(case, result):
    """A result as a line of the table, scored on the case's test file."""
    correct = pl.read_csv(case.test, columns=["correct"])["correct"].cast(pl.Int8).to_numpy()
    scores = score(correct, result.p_correct)
    return {
        "log": case.name,
        "tool": result.tool,
        "fit_s": result.fit_seconds,
        "predict_s": result.predict_seconds,
        "peak_mb": round(result.peak_mb),
        "log_loss": scores["log_loss"],
        "auc": scores["auc"],
    }


def speedups(table, tool, peer):
    """For each log: how many times as fast as `peer` a tool is, and how much higher its log loss is."""
    both = table.filter(tool=tool).join(table.filter(tool=peer), on="log", maintain_order="left")
    return both.select(
        "log",
        "tool",
        peer=pl.lit(peer),
        fit_speedup=pl.col("fit_s_right") / pl.col("fit_s"),
        predict_speedup=pl.col("predict_s_right") / pl.col("predict_s"),
        extra_log_loss=pl.col("log_loss") - pl.col("log_loss_right"),
    )


def show(table):
    style = {"tbl_hide_column_data_types": True, "tbl_hide_dataframe_shape": True, "fmt_str_lengths": 80}
    with pl.Config(
        tbl_formatting="ASCII_MARKDOWN",
        tbl_rows=-1,
        tbl_cols=-1,
        tbl_width_chars=200,
        float_precision=4,
        **style,
    ):
        print(table, end="\n\n", flush=True)


def show_machine():
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}\n")
