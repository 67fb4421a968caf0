"""What a report costs beside one fit, and how quickly its page answers in Chromium."""

import argparse
import shutil
import tempfile
from pathlib import Path

import polars as pl

import knowtrace as kt
from benchmarks import harness
from benchmarks.adapters.ours import COMMAND
from benchmarks.timing import run, timed
from knowtrace.models.names import DEFAULT_MODEL
from knowtrace.models.registry import make_model

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-sync",
    "--no-first-run",
    "--disable-component-update",
]

# Each does one thing, and counts until the frame after it has been drawn.
TIMED = """async (action) => {
    const find = (selector) => document.querySelector(selector);
    const start = performance.now();
    if (action === "sort") find("#map th.skill").click();
    if (action === "search") {
        find("#find-learner").value = "1";
        find("#find-learner").dispatchEvent(new Event("input"));
    }
    if (action === "open") {
        const watch = (done) => new MutationObserver(done).observe(find("#sheet"), {childList: true});
        const changed = new Promise(watch);
        find("#choice").selectedIndex = find("#choice").length - 1;
        find("#choice").dispatchEvent(new Event("change"));
        await changed;
    }
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    return (performance.now() - start) / 1000;
}"""


def in_browser(path, chromium):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS).new_page()
        load, _ = timed(lambda: (page.goto(path.as_uri()), page.wait_for_selector("#find-learner")))
        return {"load_s": load, **{f"{a}_s": page.evaluate(TIMED, a) for a in ("sort", "search", "open")}}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path, help="a file, or a folder of them")
    parser.add_argument("--repeats", type=int, default=1, help="runs, of which the median counts")
    given = parser.parse_args()
    harness.show_machine()

    source = given.log.resolve()
    log = kt.read_log(source)
    kt.report(kt.simulate(items=4))  # Loads the kernels.
    with tempfile.TemporaryDirectory() as scratch:
        page, saved = Path(scratch, "report.html"), Path(scratch, "model.json")
        rows = [
            (
                "Python",
                timed(lambda: make_model(DEFAULT_MODEL).fit(log), given.repeats)[0],
                timed(lambda: kt.report(log, page), given.repeats)[0],
            ),
            (
                "command",
                run(COMMAND, "fit", source, "-o", saved, repeats=given.repeats).seconds,
                run(COMMAND, "report", source, "-o", page, repeats=given.repeats).seconds,
            ),
        ]
        table = pl.DataFrame(rows, ["through", "fit_s", "report_s"], orient="row")
        harness.show(
            table.with_columns(fits=pl.col("report_s") / pl.col("fit_s"), page_mb=page.stat().st_size / 1e6)
        )
        if chromium := shutil.which("chromium"):
            harness.show(pl.DataFrame(in_browser(page, chromium)))
        else:
            print("The page is not timed: chromium is not on PATH.")


if __name__ == "__main__":
    main()
