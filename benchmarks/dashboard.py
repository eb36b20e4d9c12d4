"""Open a made-up run of many trials in Chromium, beside Plotly's plain plot of the same points.

python -m benchmarks.dashboard --trials 5000
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from plotly import graph_objects

from harness import serve_dashboard, write_dashboard
from tests.browser import chromium, settled
from tests.dashboard import made_up

# From the action to the frame after the one that shows it.
TIMED = """async (value) => {
  const started = performance.now();
  await (%s)(value);
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return performance.now() - started;
}"""
# On the page's own clock, since Playwright looks for an element only twice a second.
OPENED = """window.openedMs = new Promise((done) => {
  const look = () => document.querySelector("%s")
    ? setTimeout(() => done(performance.now())) : requestAnimationFrame(look);
  requestAnimationFrame(look);
})"""
MOVE_BUDGET = """(value) => {
  const box = document.getElementById("limit-p95");
  box.value = value;
  box.dispatchEvent(new Event("input"));
}"""
RECOLOUR = """(value) => {
  const plot = document.querySelector(".js-plotly-plot");
  const colours = Array.from(plot._fullData[0].x, (ms) => (ms < value ? "red" : "grey"));
  return Plotly.restyle(plot, { "marker.color": [colours] });
}"""


def timed(browser, url: str, drawn: str, action: str) -> tuple[float, float]:
    opening_s = []
    for _ in range(3):
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.add_init_script(OPENED % drawn)
        page.goto(url)
        opening_s.append(page.evaluate("window.openedMs") / 1000)
        page.wait_for_timeout(1500)
    answers_ms = []
    for budget_ms in np.geomspace(10, 200, 15):
        answers_ms.append(page.evaluate(TIMED % action, budget_ms))
        if action is MOVE_BUDGET:
            settled(page)
    return statistics.median(opening_s), statistics.median(answers_ms)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=5000)
    trials = [made_up.trial(number, full_share=1) for number in range(parser.parse_args().trials)]
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        run = made_up.write_run(Path(folder, "run"), trials)
        started = time.perf_counter()
        page = write_dashboard([run], Path(folder, "page.html"))
        print(
            f"{page.stat().st_size / 1e6:.1f} MB, written in {time.perf_counter() - started:.1f} s"
        )
        points = [(t.measurement.latency_ms, t.full.val.values["ap"]) for t in trials if t.full]
        x, y = zip(*points, strict=True)
        plain = Path(folder, "plain.html")
        graph_objects.Figure(graph_objects.Scatter(x=x, y=y, mode="markers")).write_html(plain)
        with serve_dashboard([run]) as url:
            for name, *case in (
                ("file", page.as_uri(), "#plot .point", MOVE_BUDGET),
                ("served", url, "#plot .point", MOVE_BUDGET),
                ("plain Plotly", plain.as_uri(), ".point", RECOLOUR),
            ):
                opening_s, answer_ms = timed(browser, *case)
                print(
                    f"{name}: opens in {opening_s:.2f} s, answers a budget in {answer_ms:.0f} ms"
                )
                for context in browser.contexts:
                    context.close()
