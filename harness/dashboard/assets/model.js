// One model in full, or two side by side.

const SECOND_COLOUR = "--ink";
const fetchedTiles = new Map();

function trialById(id) {
  const [run, number] = id?.split("/") ?? [];
  return state.runs[run]?.trials[number];
}

function shownModels() {
  const run = activeRun();
  const chosen = trialById(state.selected) ?? run.recommended ?? run.closest ?? run.trials[0];
  return [...new Set([trialById(state.pinned), chosen])].filter(Boolean);
}

function select(id) {
  change({ selected: id });
  showRowOf(id);
  byId("model").scrollIntoView({ behavior: "smooth", block: "nearest" });
}

function drawModels() {
  const trials = shownModels();
  byId("model").hidden = !trials.length;
  if (!trials.length) return;
  const colours = [runColour(trials[0].run), SECOND_COLOUR];
  const each = (draw) => trials.map((trial, at) => element("div", { style: `color: var(${colours[at]})` },
    trials.length > 1 && element("h3", trialName(trial)), draw(trial)));
  fill(byId("model-title"), trials.map(trialName).join(" against "));
  const pin = fill(byId("pin"), !state.pinned ? "Compare with another" : trials.length > 1 ? "Stop comparing" : "Now click another model, or cancel");
  pin.onclick = () => change({ pinned: state.pinned ? null : trials[0].id });
  fill(byId("facts"), factsTable(trials, colours), trials.filter((trial) => trial.isFull && !trial.fault).map(exportCommand));
  drawCurves(trials, colours);
  const hasLayers = trials.some((trial) => trial.layers?.length);
  fill(byId("layers"), hasLayers ? each(slowestLayers) : emptyNote("Layers are profiled on TensorRT devices."));
  fill(byId("tiles"), each(tilesOf));
}

function factsTable(trials, colours) {
  const row = (name, cell, marksDifference) => {
    const cells = trials.map(cell);
    if (cells.every((text) => text == null)) return null;
    const differs = marksDifference && new Set(cells).size > 1;
    return element(differs ? "tr.differs" : "tr", element("th", name), cells.map((text) => element("td", text ?? "–")));
  };
  const group = (title, rows) => rows.some(Boolean) && [element("tr", element("th", { colspan: trials.length + 1 }, title)), rows];
  const cost = (name, key, unit) => row(name, (trial) => (trial[key] == null ? null : figure(trial[key], unit)));
  const scoreRows = (split, values, intervals) => Object.entries(trials[0].run.metricNames).map(([key, name]) =>
    row(`${split} ${name}`, (trial) => trial[values] && [scoreText(trial[values][key]), " ", element("span.note", intervalText(trial[intervals][key]))]));
  const keys = [...new Set(trials.flatMap((trial) => Object.keys(trial.params)))];
  const precisions = [...new Set(trials.map((trial) => trial.run.precision))].join(" or ");
  return element("table", element("tbody",
    trials.length > 1 && row("", (trial) => [glyph(trial === trials[0] ? "━" : "┅", colours[trials.indexOf(trial)]), trialName(trial)]),
    row("Status", (trial) => KINDS[trial.status].label),
    row("Cause", (trial) => trial.fault),
    row("Note", (trial) => trial.notes?.join(" ") || null),
    group("Scores, with 95% intervals", [...scoreRows("Validation", "val", "intervals"), ...scoreRows("Test", "test", "testIntervals")]),
    group("Robustness", [...new Set(trials.flatMap((trial) => Object.keys(trial.checks ?? {})))].map((name) =>
      row(name, (trial) => trial.checks?.[name] && [trial.failedChecks?.includes(name) ? element("span.bad", "fails") : "passes", " ", element("span.note", trial.checks[name])]))),
    group("On the device", [
      row("Device", (trial) => trial.device), cost("Median latency", "ms", "ms"), cost("p95 latency", "p95", "ms"),
      cost("Size", "mb", "MB"), cost("Size of the weights", "weightMb", "MB"), cost("Power", "w", "W"), cost("Energy", "mj", "mJ"), cost("Peak memory", "memory", "MB"),
      row(`${precisions} parity`, (trial) => (trial.ms == null ? null : parityText(trial.parity))),
    ]),
    group("Configuration", [
      row("weights", (trial) => trial.parameters?.toLocaleString("en"), true),
      ...keys.map((key) => row(key, (trial) => trial.params[key]?.toString(), true)),
    ])));
}

function parityText(parity) {
  if (!parity) return "checked for finalists only";
  if (parity.ap_change == null) return "gives NaN or infinity";
  return `AP ${signed(parity.ap_change, 4)} on ${plural(parity.samples, "tile")}; logits off by at most ${parity.max_logit_error.toPrecision(2)}`;
}

function exportCommand(trial) {
  const code = element("code", `fireharness export ${trial.run.argument} --trial ${trial.number} --out bundle-${trial.number}`);
  const copy = async ({ target }) => {
    getSelection().selectAllChildren(code);
    fill(target, await navigator.clipboard.writeText(code.textContent).then(() => "Copied", () => "Press Ctrl-C"));
  };
  return element("div.command", code, element("button", { onclick: copy }, "Copy"));
}

function drawCurves(trials, colours) {
  const draw = (id, pairsOf, across, up, whenEmpty, line) => {
    const traces = trials.map((trial, at) => lineTrace(pairsOf(trial) ?? [], colours[at], { dash: at ? "dot" : "solid", ...line }));
    drawChart(byId(id), traces.filter((trace) => trace.x.length), { xaxis: chartAxis(...across), yaxis: chartAxis(...up) }, emptyNote(whenEmpty));
  };
  const unit = { range: [0, 1.03] };
  draw("learning", (trial) => trial.curve, ["Step"], ["AP on a fixed pool"], "Not trained.");
  draw("precision", (trial) => trial.recallPrecision, ["Recall", unit], ["Precision", unit], "Not trained.");
  draw("latency", histogramOutline, ["ms"], ["% of batches", { rangemode: "tozero" }], "Not measured.", { shape: "hv" });
  draw("power", (trial) => trial.powerTrace?.map((watts, at) => [at + 1, watts]), ["Sample"], ["W", { rangemode: "tozero" }], "No power readings from this device.");
}

function histogramOutline({ histogram }) {
  if (!histogram) return null;
  const { fromMs, toMs, counts } = histogram;
  const total = counts.reduce((sum, count) => sum + count);
  return [[fromMs, 0], ...counts.map((count, at) => [fromMs + (at * (toMs - fromMs)) / counts.length, (100 * count) / total]), [toMs, 0]];
}

function slowestLayers(trial) {
  if (!trial.layers?.length) return emptyNote("Not profiled.");
  return trial.layers.map(([name, ms]) => element("div.layer",
    element("p", element("span", { title: name }, name), element("span", figure(ms, "ms"))), bar(ms / trial.layers[0][1])));
}

function tilesOf(trial) {
  if (!trial.val) return emptyNote("Not trained.");
  if (trial.tiles) return tileRows(trial.tiles);
  if (!state.version) return emptyNote("This file holds no imagery of this model. The served page shows it, and --include-imagery adds it for the front.");
  const key = `${trial.id} ${trial.isFull}`;
  if (!fetchedTiles.has(key)) {
    fetchedTiles.set(key, fetch(`tiles/${trial.id}`).then((reply) => reply.json()).catch(() => "The server has stopped."));
  }
  const holder = element("div", emptyNote("Running the model on validation scenes…"));
  fetchedTiles.get(key).then((tiles) => fill(holder, typeof tiles === "string" ? emptyNote(tiles) : tileRows(tiles)));
  return holder;
}

function tileRows(tiles) {
  return Object.entries(tiles).map(([kind, sources]) => [
    element("p.note", sources.length ? kind : `${kind}: none found`),
    element("div.tiles", sources.map((src) => element("span", element("img", { src, alt: kind })))),
  ]);
}
