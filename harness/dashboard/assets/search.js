// Understanding the search: effects of choices, progress, failures and the farm.

const MAX_CAUSES = 8;
const MAX_LISTED_TRIALS = 6;

function drawSearch(run) {
  byId("search").hidden = !run.trials.length;
  if (!run.trials.length) return;
  drawEffects(run);
  drawVolume();
  drawFailures(run);
  drawFarm(run);
}

function drawEffects(run) {
  const variants = Object.keys(run.effects).filter((name) => run.effects[name].length);
  const variant = [state.variant, run.recommended?.variant, variants[0]].find((name) => variants.includes(name));
  const chooser = fill(byId("variant"), variants.map((name) => element("option", { value: name }, name)));
  Object.assign(chooser, { value: variant, hidden: !variants.length, onchange: () => change({ variant: chooser.value }) });
  if (variant == null) return fill(byId("effects"), emptyNote("This needs at least four measured candidates of one variant."));

  const rows = run.effects[variant];
  const cell = (key, text, goodSign) => {
    const reach = Math.max(...rows.map((row) => (row[key] ? Math.abs(row[key][0]) + row[key][1] : 0)));
    const percent = (value) => (50 * value) / reach;
    return (row) => {
      if (!row[key]) return "–";
      const [effect, margin] = row[key];
      const tone = Math.abs(effect) <= margin ? "unsure" : effect * goodSign > 0 ? "good" : "bad";
      return element(`span.${tone}`, tone === "unsure" && "≈ ", text(effect), element("span.effect",
        element("i", { style: `left: ${50 + percent(effect - margin)}%; width: ${percent(2 * margin)}%` }),
        element("b", { style: `left: ${50 + percent(effect)}%` })));
    };
  };
  const cost = cell("logCost", (effect) => `×${Math.exp(effect).toFixed(2)}`, -1);
  const gain = cell("gain", (effect) => signed(effect, 3), 1);
  fill(byId("effects"),
    simpleTable(["<Choice", "Trials", "Latency", run.metricNames[run.metric]],
      rows.map((row) => [[`${row.key} ${row.value}`, element("span.note", ` against ${row.against}`)], row.trials, cost(row), gain(row)])),
    element("p.note", "Estimated by regression, with the other choices held equal, from scores at the first rung of training. ≈ marks an effect whose 95% interval includes no change."));
}

function drawVolume() {
  const traces = state.runs.map((run) => {
    const history = volumeHistory(run, state.budget).map(([seconds, volume]) => [seconds / 60, volume]);
    return lineTrace(history, runColour(run), { shape: "hv" });
  });
  const layout = { xaxis: chartAxis("Minutes of search", { rangemode: "tozero" }), yaxis: chartAxis("Score × ms") };
  drawChart(byId("volume"), traces.filter((trace) => trace.x.length), layout, emptyNote("No fully trained model within the budget beats the no-learning baseline."));
}

function causeOf(trial) {
  if (trial.fault) return trial.fault.split("\n")[0];
  const exceeded = uses(trial, state.budget).filter((use) => use.load > 1).map((use) => use.label.toLowerCase());
  return exceeded.length ? `Over budget: ${exceeded.join(" and ")}` : "No power or memory reading";
}

function drawFailures(run) {
  const lost = run.trials.filter((trial) => trial.status === "failed" || trial.status === "over");
  // Causes that differ only in their figures are one cause.
  const groups = [...Map.groupBy(lost, (trial) => causeOf(trial).replace(/\d+/g, "")).values()].sort((a, b) => b.length - a.length);
  const numbers = (trials) => trials.slice(0, MAX_LISTED_TRIALS).map((trial) => trial.number).join(", ") + (trials.length > MAX_LISTED_TRIALS ? ", …" : "");
  fill(byId("failures"), groups.length
    ? simpleTable(["<Cause", "Count", "<Trials"], groups.slice(0, MAX_CAUSES).map((trials) => [causeOf(trials[0]), trials.length, numbers(trials)]))
    : emptyNote("None failed, and none is over budget."),
  groups.length > MAX_CAUSES && element("p.note", `The CSV has ${plural(groups.length - MAX_CAUSES, "rarer cause")}.`));
}

function drawFarm(run) {
  const time = (text) => (text ? new Date(text).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" }) : "–");
  fill(byId("farm"), simpleTable(["<Device", "<State", "Measured", "Build", "Hottest", "Last reading"],
    run.devices.map((one) => [one.name, one.state, one.measured, figure(one.buildS, "s"), figure(one.hottestC, "°C"), time(one.lastAt)])));
}
