// A run's answer under a budget. It follows harness/search/report.py, and tests hold it to that.

const LIMITS = {
  p95: { label: "p95 latency", unit: "ms" },
  mb: { label: "Size", unit: "MB" },
  w: { label: "Power", unit: "W" },
  memory: { label: "Memory", unit: "MB" },
};

function uses(model, budget) {
  return Object.entries(LIMITS)
    .filter(([key]) => budget[key] != null && model[key] != null)
    .map(([key, limit]) => ({ ...limit, value: model[key], limit: budget[key], load: model[key] / budget[key] }));
}

function worstLoad(trial, budget) {
  const load = (key) => (budget[key] == null ? 0 : (trial[key] ?? Infinity) / budget[key]);
  return Math.max(load("p95"), load("mb"), load("w"), load("memory"));
}

function statusOf(trial, budget) {
  if (trial.fault) return "failed";
  if (trial.ms == null) return "waiting";
  if (worstLoad(trial, budget) > 1) return "over";
  return trial.isFull ? "trained" : trial.val ? "stopped" : "waiting";
}

const scoreOf = (trial) => trial.val[trial.run.metric];

function undominated(models, cost, merit) {
  let best = -Infinity;
  return models
    .toSorted((a, b) => cost(a) - cost(b) || merit(b) - merit(a))
    .filter((model) => merit(model) > best && ((best = merit(model)), true));
}

const frontOf = (trials) => undominated(trials, (trial) => trial.ms, scoreOf);

function pairedError(one, other) {
  const differences = one.draws.slice(0, other.draws.length).map((draw, index) => (draw - other.draws[index]) / one.run.drawScale);
  if (differences.length < 2) return 0;
  const mean = differences.reduce((sum, value) => sum + value) / differences.length;
  const squares = differences.reduce((sum, value) => sum + (value - mean) ** 2, 0);
  return Math.sqrt(squares / (differences.length - 1));
}

const countFailedChecks = (trial) => trial.failedChecks?.length ?? 0;

// The reasons not to use a trial: references that score better, and failed robustness checks.
function getWarnings(trial, budget) {
  const { run } = trial;
  const references = [
    ...(run.baseline ? [{ name: `the non-learned baseline (${run.baselineName})`, val: run.baseline, test: run.baselineTest }] : []),
    ...run.compared.filter((model) => worstLoad(model, budget) <= 1).map((model) => ({ ...model, name: `${model.name}, which fits the budget` })),
  ];
  const warnings = references.flatMap((reference) => {
    const gaps = Object.entries({ val: "validation", test: "test" })
      .filter(([split]) => trial[split]?.[run.metric] < reference[split][run.metric])
      .map(([split, name]) => `${name} ${run.metricNames[run.metric]} ${scoreText(trial[split][run.metric])} against ${scoreText(reference[split][run.metric])}`);
    return gaps.length ? [`Trial ${trial.number} scores below ${reference.name}: ${gaps.join("; ")}.`] : [];
  });
  return trial.failedChecks ? [...warnings, `Trial ${trial.number} fails robustness checks: ${trial.failedChecks.join(", ")}.`] : warnings;
}

function summariseChecks(trial) {
  if (!trial.checks) return trial.isFull && !trial.fault ? "not checked" : null;
  return trial.failedChecks ? `fails ${trial.failedChecks.length}` : "passes";
}

// Sets each trial's `status`, and the run's `front`, `best`, `recommended` and `closest`.
function applyBudget(run, budget) {
  for (const trial of run.trials) {
    trial.status = statusOf(trial, budget);
    trial.isTied = false;
  }
  const fitting = run.trials.filter((trial) => trial.status === "trained");
  const fewest = fitting.reduce((least, trial) => Math.min(least, countFailedChecks(trial)), Infinity);
  const contenders = frontOf(fitting.filter((trial) => countFailedChecks(trial) === fewest));
  run.front = [...new Set([...frontOf(fitting), ...contenders])].toSorted((a, b) => a.ms - b.ms);
  run.best = contenders.at(-1);
  for (const trial of run.front) trial.status = "front";
  for (const trial of contenders) {
    trial.isTied = scoreOf(run.best) - scoreOf(trial) <= Math.hypot(pairedError(run.best, trial), run.seedError);
  }
  run.recommended = run.front.find((trial) => trial.isTied);
  if (run.recommended) run.recommended.status = "recommended";
  run.closest = run.trials
    .filter((trial) => trial.status === "over")
    .reduce((a, b) => (a && worstLoad(a, budget) <= worstLoad(b, budget) ? a : b), null);
}

// [seconds, volume] after each full training, against the latency budget and the baseline.
function volumeHistory(run, budget) {
  const floor = run.baseline?.[run.metric] ?? 0;
  const trained = run.trials.filter((trial) => statusOf(trial, budget) === "trained" && scoreOf(trial) > floor);
  let front = [];
  return trained.toSorted((a, b) => a.trainedAtS - b.trainedAtS).map((trial) => {
    front = frontOf([...front, trial]);
    const areas = front.map((one, at) => ((front[at + 1]?.ms ?? budget.p95) - one.ms) * (scoreOf(one) - floor));
    return [trial.trainedAtS, areas.reduce((sum, area) => sum + area)];
  });
}
