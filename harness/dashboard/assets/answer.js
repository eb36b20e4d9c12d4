// The card that answers the question: which model, by what margin, on whose figures.

function drawAnswer(run) {
  const origin = element("dl.origin",
    element("dt", "Data"), element("dd", run.data),
    element("dt", "Device"), element("dd", [run.devices.filter((device) => device.measured).map((device) => device.name).join(", "), run.setup].filter(Boolean).join(": ")),
    element("dt", "Batch"), element("dd", run.batch));
  byId("answer").style.setProperty("--run", `var(${runColour(run)})`);
  fill(byId("answer"), run.recommended ? recommendation(run, run.recommended) : noRecommendation(run), origin);
}

function recommendation(run, trial) {
  const metric = run.metricNames[run.metric];
  const headline = (name, value, note) => element("div", element("dt", name), element("dd", value), element("dd.note", note));
  const floor = run.baseline && `no learning: ${scoreText(run.baseline[run.metric])}`;
  return [
    getWarnings(trial, state.budget).map((warning) => element("p.bad.warning", { role: "alert" }, warning)),
    element("div",
      element("p.eyebrow", "★ Recommended"),
      element("h2", `Trial ${trial.number}`),
      element("p.note", `${trial.variant}, ${plural(trial.parameters, "parameter")}`)),
    element("p", reason(run, trial)),
    element("dl.headline",
      headline(`Validation ${metric}`, scoreText(scoreOf(trial)), floor),
      headline("Median latency", figure(trial.ms, "ms"), trial.mj != null && `${figure(trial.mj, "mJ")} a batch`),
      trial.test && [...new Set([run.metric, ...Object.keys(run.metricNames)])].slice(0, 2).map((key) =>
        headline(`Test ${run.metricNames[key]}`, scoreText(trial.test[key]), intervalText(trial.testIntervals[key])))),
    margins(trial),
    !trial.failedChecks && element("p.note", trial.checks ? `Passes its robustness checks: ${Object.keys(trial.checks).join(", ")}.` : "No robustness check was run on it."),
    run.compared.map((model) => model.notes.map((note) => element("p.note", `${model.name}: ${note}`))),
    !trial.parity && element("p.note", "Not verified yet: it was measured before training, and has no test score. A search that ends under this budget verifies it."),
    trial.notes.map((note) => element("p.note", note)),
  ];
}

function reason(run, trial) {
  if (run.front.length === 1) return "No other trial within the budget is faster or better.";
  const lessRobust = run.front.filter((other) => countFailedChecks(other) > countFailedChecks(trial));
  if (lessRobust.length) {
    return `The fastest that ties with the best of the most robust. Passed over for failed checks: trial ${lessRobust.map((other) => other.number).join(", ")}.`;
  }
  if (trial === run.best) return "It scores best, and nothing faster comes within a standard error of it.";
  const gap = scoreText(scoreOf(run.best) - scoreOf(trial));
  return `The fastest that ties with the best. Trial ${run.best.number} scores ${gap} more, within a standard error, and takes ${figure(run.best.ms / trial.ms)} times as long.`;
}

function margins(trial) {
  return element("div.margins", uses(trial, state.budget).map((use) => {
    const [tone, word] = use.load > 1 ? ["bad", "over"] : ["good", "to spare"];
    return element("div.margin",
      element("p", element("span", use.label), element(`span.${tone}`, `${figure(Math.abs(use.limit - use.value), use.unit)} ${word}`)),
      element(`div.${tone}`, bar(use.load)),
      element("p.note", `${figure(use.value)} of ${figure(use.limit, use.unit)}`));
  }));
}

function noRecommendation(run) {
  const has = (...statuses) => run.trials.some((trial) => statuses.includes(trial.status));
  const say = (title, text) => [element("div", element("p.eyebrow", "No recommendation"), element("h2", title)), element("p", text)];
  if (!run.trials.length) return say("No candidates yet", "They appear here as the search measures them.");
  if (state.budget.w != null && !run.hasPower) return say("No power readings", "This run cannot be held to a power budget. Clear that limit.");
  if (has("stopped", "waiting")) {
    const next = run.isFinished ? "Run the search again with this budget to finish one." : "The search has not come to its end.";
    return say("None fully trained", `No model within this budget has been trained in full. ${next}`);
  }
  if (run.closest) return [say("Nothing fits", `Trial ${run.closest.number} comes closest. Widen the budget, or search a space of smaller models.`), margins(run.closest)];
  return say("Every candidate failed", "The causes are listed below.");
}

function drawHeader() {
  const tab = (run) => element("button", { "aria-pressed": run === activeRun(), onclick: () => change({ runIndex: run.index, selected: null }) },
    glyph("●", runColour(run)), run.name);
  fill(byId("runs"), state.runs.length > 1 ? state.runs.map(tab) : state.runs[0].name);
  const run = activeRun();
  const following = state.version && !run.isFinished ? ", updating live" : "";
  const stage = `${plural(run.trials.length, "candidate")}, ${run.isFinished ? "finished" : "not finished"}${following}`;
  fill(byId("progress"), state.trouble ? element("span.bad", state.trouble) : stage);
  document.title = `${run.name} · fireharness`;
}
