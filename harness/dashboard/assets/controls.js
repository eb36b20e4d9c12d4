// The budget's controls and the choice of axes.

const COST_AXES = {
  ms: { label: "Median latency", unit: "ms", limit: "p95", isLog: true },
  mj: { label: "Energy", unit: "mJ", isLog: true },
  w: { label: "Power", unit: "W", limit: "w" },
  mb: { label: "Size", unit: "MB", limit: "mb", isLog: true },
  memory: { label: "Peak memory", unit: "MB", limit: "memory" },
};

function axisOf(key) {
  const cost = COST_AXES[key];
  if (cost) return { ...cost, key, title: `${cost.label} (${cost.unit})`, of: (model) => model[key], text: (value) => figure(value, cost.unit) };
  const label = `Validation ${activeRun().metricNames[key]}`;
  return { key, label, title: label, isScore: true, of: (model) => model.val?.[key], text: scoreText };
}

const everyTrial = () => state.runs.flatMap((run) => run.trials);

function buildControls() {
  fill(byId("budget"), Object.entries(LIMITS).map(([key, { label, unit }]) => {
    const setLimit = (value) => change({ budget: { ...state.budget, [key]: value }, page: 0 });
    const typed = ({ target }) => {
      if (target.valueAsNumber > 0) setLimit(target.valueAsNumber);
      else if (["w", "memory"].includes(key) && !target.value) setLimit(null);
    };
    const slid = ({ target }) => setLimit(Number(Math.exp(target.valueAsNumber).toPrecision(3)));
    return element("div.limit",
      element("label", element("span", `${label} budget`),
        element("input", { id: `limit-${key}`, type: "number", min: 0, step: "any", oninput: typed, onblur: drawControls }), unit),
      element("input", { id: `slide-${key}`, type: "range", step: "any", "aria-label": `${label} budget`, oninput: slid }));
  }));
  for (const side of ["x", "y"]) byId(`${side}-axis`).onchange = ({ target }) => change({ [side]: target.value, zoom: null });
  byId("published").onchange = ({ target }) => change({ showsPublished: target.checked, zoom: null });
  byId("reset-zoom").onclick = () => change({ zoom: null });
}

// What the controls offer depends on what has been measured.
function fitControls() {
  const trials = everyTrial();
  byId("published").parentElement.hidden = !state.published.length;
  for (const key of Object.keys(LIMITS)) {
    const values = [...trials.map((trial) => trial[key]), ...state.runs.map((run) => run.budget[key])].filter(Boolean);
    const [slider, box] = [byId(`slide-${key}`), byId(`limit-${key}`)];
    slider.disabled = box.disabled = !values.length;
    box.placeholder = values.length ? "no limit" : "no data";
    if (values.length) Object.assign(slider, { min: Math.log(Math.min(...values) / 1.2), max: Math.log(Math.max(...values) * 1.2) });
  }
  for (const side of ["x", "y"]) {
    fill(byId(`${side}-axis`), [...Object.keys(activeRun().metricNames), ...Object.keys(COST_AXES)].map((key) => {
      const isMissing = ["w", "mj"].includes(key) && !state.runs.some((run) => run.hasPower);
      return element("option", { value: key, disabled: isMissing || null }, axisOf(key).label + (isMissing ? " (no data)" : ""));
    }));
  }
}

function drawControls() {
  for (const key of Object.keys(LIMITS)) {
    const [slider, box, limit] = [byId(`slide-${key}`), byId(`limit-${key}`), state.budget[key]];
    if (box !== document.activeElement) box.value = limit ?? "";
    slider.value = limit == null ? slider.max : Math.log(limit);
  }
  byId("x-axis").value = state.x;
  byId("y-axis").value = state.y;
  byId("reset-zoom").hidden = !state.zoom;
}
