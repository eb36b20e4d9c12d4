// The table of candidates, and its CSV.

const PAGE_ROWS = 12;
const KIND_RANKS = Object.fromEntries(Object.keys(KINDS).map((status, rank) => [status, rank]));

function tableColumns() {
  const run = activeRun();
  const hasPower = state.runs.some((one) => one.hasPower);
  const cost = (key, title, digits) => ({ title, of: (trial) => trial[key], text: (trial) => trial[key]?.toFixed(digits) ?? "–" });
  const score = (split, key, title) => ({ title, isBestHigh: true, of: (trial) => trial[split]?.[key], text: (trial) => scoreText(trial[split]?.[key]) });
  const metrics = [...new Set([run.metric, ...Object.keys(run.metricNames)])].slice(0, 2);
  const status = (trial) => [glyph(KINDS[trial.status].glyph, kindColour(trial.status, trial.run)), KINDS[trial.status].label];
  return [
    { title: "Trial", isText: true, of: (trial) => trial.number, text: (trial) => element("button", String(trial.number)) },
    state.runs.length > 1 && { title: "Run", isText: true, of: (trial) => trial.run.name },
    { title: "Status", isText: true, of: (trial) => KIND_RANKS[trial.status], text: status },
    { title: "Variant", isText: true, of: (trial) => trial.variant },
    { title: "Robustness", isText: true, of: summariseChecks, text: (trial) => summariseChecks(trial) ?? "–" },
    ...metrics.map((key) => score("val", key, `Val. ${run.metricNames[key]}`)),
    ...metrics.map((key) => score("test", key, `Test ${run.metricNames[key]}`)),
    cost("ms", "Median ms", 2), cost("p95", "p95 ms", 2), cost("mb", "MB", 3),
    hasPower && cost("w", "W", 2), hasPower && cost("mj", "mJ", 1),
  ].filter(Boolean);
}

function sortedTrials() {
  const column = tableColumns().find(({ title }) => title === state.sortedBy) ?? tableColumns()[0];
  const direction = state.isDescending ? -1 : 1;
  const keyed = everyTrial().map((trial) => ({ trial, key: column.of(trial), ms: trial.ms ?? Infinity }));
  const order = (a, b) => (a.key == null) - (b.key == null) || direction * ((a.key > b.key) - (a.key < b.key)) || a.ms - b.ms;
  return keyed.sort(order).map(({ trial }) => trial);
}

function drawTable() {
  const [columns, trials, shown] = [tableColumns(), sortedTrials(), shownModels()];
  byId("candidates").hidden = !trials.length;
  const first = state.page * PAGE_ROWS;
  const heading = ({ title, isText, isBestHigh }) => {
    const isSorted = title === state.sortedBy;
    const onclick = () => change({ sortedBy: title, isDescending: isSorted ? !state.isDescending : Boolean(isBestHigh), page: 0 });
    const [word, arrow] = state.isDescending ? ["descending", " ↓"] : ["ascending", " ↑"];
    return element(isText ? "th.text" : "th", { "aria-sort": isSorted ? word : null }, element("button", { onclick }, title, isSorted && arrow));
  };
  const row = (trial) => element("tr", { "data-status": trial.status, "aria-current": shown.includes(trial), onclick: () => select(trial.id) },
    columns.map(({ isText, of, text = of }) => element(isText ? "td.text" : "td", text(trial))));
  fill(byId("table"), element("thead", element("tr", columns.map(heading))), element("tbody", trials.slice(first, first + PAGE_ROWS).map(row)));
  const last = Math.min(first + PAGE_ROWS, trials.length);
  const turn = (text, by, isPossible) => element("button", { disabled: !isPossible || null, onclick: () => change({ page: state.page + by }) }, text);
  fill(byId("pager"), trials.length > PAGE_ROWS && [
    element("span.note", `${first + 1} to ${last} of ${trials.length.toLocaleString("en")}`),
    turn("Previous", -1, first > 0), turn("Next", 1, last < trials.length),
  ]);
  byId("download").onclick = downloadCsv;
}

function showRowOf(id) {
  change({ page: Math.floor(sortedTrials().indexOf(trialById(id)) / PAGE_ROWS) });
}

function csvRecord(trial) {
  const prefixed = (prefix, values) => Object.fromEntries(Object.entries(values ?? {}).map(([key, value]) => [prefix + key, value]));
  return {
    run: trial.run.name, trial: trial.number, status: KINDS[trial.status].label, variant: trial.variant,
    latency_ms: trial.ms, latency_p95_ms: trial.p95, size_mb: trial.mb, weight_mb: trial.weightMb, power_w: trial.w, energy_mj: trial.mj,
    ...prefixed("val_", trial.val), ...prefixed("test_", trial.test), ...prefixed("params.", trial.params),
    robustness: summariseChecks(trial), failed_checks: trial.failedChecks?.join(" "),
    fault: trial.fault, setup: trial.run.setup, data: trial.run.data,
  };
}

function downloadCsv() {
  const records = sortedTrials().map(csvRecord);
  const names = [...new Set(records.flatMap(Object.keys))];
  // The apostrophe keeps a spreadsheet from running a name as a formula.
  const cell = (value) => (typeof value === "string" ? `"${value.replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"` : value ?? "");
  const lines = [names, ...records.map((record) => names.map((name) => record[name]))].map((row) => `${row.map(cell).join(",")}\r\n`);
  const href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  element("a", { href, download: "candidates.csv" }).click();
}
