// The latest check of a baseline, and all its checks over time.

const VERDICTS = {
  regression: ["✕", "bad", "Regression"], "board differs": ["≠", "unsure", "Board differs"],
  inconclusive: ["?", "unsure", "Inconclusive"],
  improved: ["▲", "good", "Improved"], pass: ["✓", "good", "Pass"], "not checked": ["–", "unsure", "Not checked"],
};
const MODEL_MARKS = [["circle", "●"], ["square", "■"], ["diamond", "◆"], ["triangle-up", "▲"], ["cross", "✚"]];

const verdictMark = (verdict) => element(`span.${VERDICTS[verdict][1]}`, `${VERDICTS[verdict][0]}\u00a0${VERDICTS[verdict][2]}`);
const checkTime = (check) => new Date(check.checked_at).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
const withVerdict = (check, verdict) => check.models.filter((model) => model.verdict === verdict);

function drawVerdict(check) {
  const causes = (model, verdict) => model.findings.filter((one) => one.verdict === verdict).map((one) => one.aspect).join(", ");
  const lines = ["regression", "board differs", "inconclusive", "improved"].flatMap((verdict) =>
    withVerdict(check, verdict).map((model) => element("p", element("b", model.name), ` ${verdict}: ${causes(model, verdict)}`)));
  fill(byId("answer"),
    element("div", element("p.note", checkTime(check)), element("h2", verdictMark(check.verdict))),
    element("div", lines, element("p", `${withVerdict(check, "pass").length} of ${plural(check.models.length, "model")} within all tolerances.`)),
    element("dl.origin",
      element("dt", "Changed"), element("dd", check.changes),
      element("dt", "Baseline"), element("dd", check.baseline_setup),
      element("dt", "Now"), element("dd", check.setup)));
}

function drawHistory(checks) {
  const [aspect, latest] = [byId("aspect").value, checks.at(-1)];
  const look = (at) => [`--run-${at % 8}`, ...MODEL_MARKS[at % MODEL_MARKS.length]];
  const traces = latest.models.map(({ name }, at) => {
    const found = checks.map((check) => check.models[at].findings.find((one) => one.aspect === aspect && one.interval));
    const color = cssColour(look(at)[0]);
    const reach = (end) => found.map((one) => one && Math.abs(one.interval[end] - one.change));
    return {
      x: checks.map((_, place) => place + (0.5 * (at + 0.5)) / latest.models.length - 0.25),
      y: found.map((one) => one?.change ?? null),
      error_y: { symmetric: false, arrayminus: reach(0), array: reach(1), color, width: 0, thickness: 1.5 },
      mode: "markers", marker: { symbol: look(at)[1], color, size: 9 }, hoverinfo: "text+y", hovertext: plotText(name),
    };
  });
  const tolerance = aspect === "AP" ? -latest.tolerances.ap : latest.tolerances[`${aspect.replace(/s$/, "")}_pct`];
  const level = (y, color, dash) => ({ type: "line", xref: "paper", x0: 0, x1: 1, y0: y, y1: y, line: { color: cssColour(color), width: 1.5, dash } });
  drawChart(byId("history"), traces.filter((trace) => trace.y.some((y) => y != null)), {
    xaxis: chartAxis("", { tickvals: checks.map((_, at) => at), ticktext: checks.map((one) => plotText(one.version).replace(", ", "<br>")), range: [-0.5, checks.length - 0.5], showgrid: false, automargin: true }),
    yaxis: chartAxis(aspect === "AP" ? "Change in AP" : "Change (%)"),
    shapes: [level(0, "--muted", "solid"), level(tolerance, "--bad", "dash")],
  }, emptyNote("This was not measured."));
  fill(byId("legend"), latest.models.map(({ name }, at) => element("span", glyph(look(at)[2], look(at)[0]), name)), element("span", glyph("┅", "--bad"), "tolerance"));
}

function modelCard(model, columns) {
  const headings = columns.map((name) => (["check", "verdict", "note"].includes(name) ? `<${name}` : name));
  return element("section.card",
    element("div.heading", element("h2", model.name), element("span.note", plural(model.builds, "new build"))),
    element("div.scrolls", simpleTable(headings, model.rows.map(([aspect, verdict, ...rest]) => [aspect, verdictMark(verdict), ...rest]))),
    model.layers.length > 0 && simpleTable(["<Layers that account for the slowdown"], model.layers.map((text) => [text])));
}

unpacked(byId("content").textContent).then(({ columns, checks }) => {
  const latest = checks.at(-1);
  const rank = (model) => Object.keys(VERDICTS).indexOf(model.verdict);
  document.title = `${latest.baseline} · fireharness`;
  fill(byId("runs"), `Regression check of ${latest.baseline}`);
  fill(byId("aspect"), ["latency", "energy", "size", "outputs", "AP"].map((name) => element("option", name)));
  drawVerdict(latest);
  fill(byId("models"), latest.models.toSorted((a, b) => rank(a) - rank(b)).map((model) => modelCard(model, columns)));
  fill(byId("checks"), simpleTable(["<Checked", "<Set-up", "<Verdict", "<Models with a regression"], checks.toReversed().map((check) =>
    [checkTime(check), check.setup, verdictMark(check.verdict), withVerdict(check, "regression").map((model) => model.name).join(", ")])));
  const draw = () => drawHistory(checks);
  byId("aspect").onchange = matchMedia("(prefers-color-scheme: dark)").onchange = draw;
  draw();
  document.body.removeAttribute("aria-busy");
  document.body.dataset.settled = true;
});
