// The main plot: every candidate on two axes, with the front and the budget's region.

// Of more candidates than this behind the fronts, one for each patch of the plot is drawn.
const MAX_BACKGROUND_POINTS = 300;
// Candidates with no value upwards, such as those never trained, stand in a strip underneath.
const STRIP_SHARE = 0.07;

const scaled = (axis, value) => (axis.isLog ? Math.log10(value) : value);
const isOnFront = (trial) => trial.status === "front" || trial.status === "recommended";

function drawPlot() {
  const [x, y] = [axisOf(state.x), axisOf(state.y)];
  const placed = everyTrial().filter((trial) => x.of(trial) != null);
  const isPlaced = (model) => x.of(model) != null && y.of(model) != null;
  const compared = state.runs.flatMap((run) => run.compared).filter(isPlaced);
  const published = state.showsPublished ? state.published.filter(isPlaced) : [];
  const ranges = state.zoom ?? [x, y].map((axis) => fullRange(axis, [...placed, ...compared, ...published]));
  const inView = placed.filter((trial) => isInView(trial, [x, y], ranges));
  const behind = inView.filter((trial) => !isOnFront(trial));
  const drawn = thinned(behind, [x, y], ranges);
  const hasStrip = placed.some((trial) => y.of(trial) == null);

  const traces = [
    ...state.runs.map((run) => stairsTrace(run, x, y)),
    ...kindTraces([...drawn, ...placed.filter(isOnFront)], x, y),
    referenceTrace(compared, x, y, "square", "your model"),
    referenceTrace(published, x, y, "cross", "as published, on other data and hardware"),
    ringTrace(shownModels().filter(isPlaced), x, y),
  ].filter((trace) => trace.x.length);
  const log = (axis, [low, high]) => (axis.isLog ? { type: "log", tickformat: "~g", tickvals: logTicks(low, high) } : { type: "linear" });
  const holder = byId("plot");
  const isNew = !holder.classList.contains("js-plotly-plot");
  drawChart(holder, traces, {
    xaxis: chartAxis(x.title, { range: [...ranges[0]], anchor: hasStrip ? "y2" : "y", ...log(x, ranges[0]) }),
    yaxis: chartAxis(y.title, { range: [...ranges[1]], domain: [hasStrip ? STRIP_SHARE + 0.02 : 0, 1], ...log(y, ranges[1]) }),
    yaxis2: chartAxis("", { domain: [0, STRIP_SHARE], range: [-1, 1], tickvals: [0], ticktext: ["no score"], fixedrange: true, visible: hasStrip }),
    margin: { l: 62, r: 10, t: 8, b: 42 },
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    ...guides(x, y, ranges),
  }, element("p.empty.empty-plot", everyTrial().length ? "No candidate has a value on these axes yet." : "The front will be drawn here."));
  if (isNew && traces.length) listenToPlot(holder);
  drawLegend(compared, published);
  fill(byId("plot-caption"), traces.length > 0 && caption(x, y, behind.length - drawn.length, everyTrial().length - inView.length));
}

function logTicks(low, high) {
  if (high - low < 0.7) return undefined;
  const steps = high - low > (innerWidth < 620 ? 2.2 : 4) ? [1] : [1, 2, 5];
  return Array.from({ length: Math.ceil(high) - Math.floor(low) + 1 }, (_, at) => steps.map((step) => step * 10 ** (Math.floor(low) + at))).flat();
}

function listenToPlot(holder) {
  holder.on("plotly_click", ({ points: [point] }) => point.customdata && select(point.customdata));
  holder.on("plotly_doubleclick", () => change({ zoom: null }));
  holder.on("plotly_relayout", (changed) => {
    if (changed["xaxis.range[0]"] != null || changed["yaxis.range[0]"] != null) change({ zoom: [holder.layout.xaxis.range, holder.layout.yaxis.range] });
  });
}

function fullRange(axis, models) {
  let values = models.map(axis.of).filter((value) => value != null);
  const leaders = models.filter((model) => !model.status || isOnFront(model)).map(axis.of).filter((value) => value != null);
  if (axis.isScore && leaders.length) {
    // The worst few would squeeze the front into the top of the plot.
    const usual = values.toSorted((a, b) => a - b)[Math.floor(values.length / 8)];
    const ends = models.filter(isOnFront).flatMap((trial) => trial.intervals[axis.key] ?? []);
    values = [usual, Math.max(...values), ...leaders, ...ends];
  }
  if (state.budget[axis.limit] != null) values.push(state.budget[axis.limit]);
  if (!values.length) return [0, 1];
  const [low, high] = [Math.min(...values), Math.max(...values)].map((value) => scaled(axis, value));
  const room = 0.06 * (high - low) || 0.05;
  return [low - room, high + room];
}

function isInView(trial, axes, ranges) {
  return axes.every((axis, at) => {
    const value = axis.of(trial);
    return value == null || (scaled(axis, value) >= ranges[at][0] && scaled(axis, value) <= ranges[at][1]);
  });
}

function thinned(trials, axes, ranges) {
  const kinds = Object.keys(KINDS);
  const share = (trial, at) => (axes[at].of(trial) == null ? -1 : (scaled(axes[at], axes[at].of(trial)) - ranges[at][0]) / (ranges[at][1] - ranges[at][0]));
  let kept = trials;
  for (let cells = 64; kept.length > MAX_BACKGROUND_POINTS && cells > 1; cells *= 0.8) {
    const patch = (trial) => ((trial.run.index * 8 + kinds.indexOf(trial.status)) * 200 + Math.floor(share(trial, 0) * cells)) * 200 + Math.floor(share(trial, 1) * cells);
    kept = [...new Map(kept.map((trial) => [patch(trial), trial])).values()];
  }
  return kept;
}

function kindTraces(trials, x, y) {
  const groups = Map.groupBy(trials, (trial) => `${trial.run.index} ${trial.status} ${y.of(trial) == null}`);
  const depth = ([trial]) => Object.keys(KINDS).indexOf(trial.status);
  return [...groups.values()].sort((a, b) => depth(b) - depth(a)).map((group) => {
    const [first] = group;
    const { symbol, size, label } = KINDS[first.status];
    const colour = cssColour(kindColour(first.status, first.run));
    const outline = isOnFront(first) ? { color: cssColour("--card"), width: 1 } : { color: colour, width: 1.3 };
    return {
      x: group.map(x.of),
      y: group.map((trial) => y.of(trial) ?? 0),
      yaxis: y.of(first) == null ? "y2" : "y",
      mode: "markers",
      name: first.status,
      marker: { symbol, size, color: colour, line: outline, opacity: isOnFront(first) ? 1 : 0.75 },
      ...(isOnFront(first) && { error_x: errorBars(group, x, colour), error_y: errorBars(group, y, colour) }),
      customdata: group.map((trial) => trial.id),
      hoverinfo: "text",
      hovertext: group.map((trial) => hoverText(trialName(trial), label + (trial.isTied && trial !== trial.run.best ? ", ties with the best" : ""), trial, x, y)),
    };
  });
}

function errorBars(trials, axis, colour) {
  const ends = (trial) => (axis.isScore && trial.intervals[axis.key]) || [axis.of(trial), axis.key === "ms" ? trial.p95 : axis.of(trial)];
  return {
    array: trials.map((trial) => Math.max(0, ends(trial)[1] - axis.of(trial))),
    arrayminus: trials.map((trial) => Math.max(0, axis.of(trial) - ends(trial)[0])),
    symmetric: false, color: `${colour}66`, thickness: 1.5, width: 0,
  };
}

function hoverText(name, kind, model, x, y) {
  const lines = [y, x].map((axis) => `${axis.label}: ${axis.text(axis.of(model))}`);
  return [`<b>${plotText(name)}</b>`, kind, ...lines].join("<br>");
}

function stairsTrace(run, x, y) {
  const eligible = run.trials.filter((trial) => (isOnFront(trial) || trial.status === "trained") && x.of(trial) != null && y.of(trial) != null);
  const merit = (axis) => (trial) => (axis.isScore ? 1 : -1) * axis.of(trial);
  const steps = undominated(eligible, (trial) => -merit(x)(trial), merit(y)).map((trial) => [x.of(trial), y.of(trial)]);
  if (steps.length && state.budget[x.limit] != null) steps.push([state.budget[x.limit], steps.at(-1)[1]]);
  return { ...lineTrace(steps, runColour(run), { shape: "hv" }), mode: "lines", hoverinfo: "skip" };
}

function referenceTrace(models, x, y, symbol, kind) {
  return {
    x: models.map(x.of), y: models.map(y.of), mode: "markers", name: symbol,
    marker: { symbol, size: 10, color: cssColour("--ink") },
    hoverinfo: "text", hovertext: models.map((model) => hoverText(model.name, kind, model, x, y)),
  };
}

function ringTrace(trials, x, y) {
  const marker = { symbol: "circle-open", size: 27, color: cssColour("--ink"), line: { width: 1 } };
  return { x: trials.map(x.of), y: trials.map(y.of), mode: "markers", name: "chosen", marker, hoverinfo: "skip" };
}

function guides(x, y, ranges) {
  const reach = (axis, [low, high]) => {
    const limit = state.budget[axis.limit];
    return limit == null ? 1 : Math.min(1, Math.max(0, (scaled(axis, limit) - low) / (high - low)));
  };
  const [right, top] = [reach(x, ranges[0]), reach(y, ranges[1])];
  const [good, muted] = [cssColour("--good"), cssColour("--muted")];
  const inPlot = { xref: "x domain", yref: "y domain" };
  const label = (text, colour, place) => ({ text, font: { color: colour, size: 12 }, showarrow: false, xanchor: "right", ...inPlot, ...place });
  const shapes = [];
  const annotations = [];
  if ([x, y].some((axis) => state.budget[axis.limit] != null)) {
    const edge = { type: "line", ...inPlot, line: { color: good, width: 1.5, dash: "dash" }, layer: "below" };
    shapes.push({ type: "rect", ...inPlot, x0: 0, y0: 0, x1: right, y1: top, fillcolor: cssColour("--region"), line: { width: 0 }, layer: "below" });
    if (right < 1) shapes.push({ ...edge, x0: right, x1: right, y0: 0, y1: top });
    if (top < 1) shapes.push({ ...edge, x0: 0, x1: right, y0: top, y1: top });
    if (right > 0.25) annotations.push(label("within budget", good, { x: right, y: 0, yanchor: "bottom", xshift: -4 }));
  }
  const floor = y.isScore ? activeRun().baseline?.[y.key] : null;
  if (floor > ranges[1][0] && floor < ranges[1][1]) {
    shapes.push({ type: "line", xref: "x domain", x0: 0, x1: 1, y0: floor, y1: floor, line: { color: muted, width: 1, dash: "dot" } });
    annotations.push(label("no learning", muted, { x: 0, xanchor: "left", yref: "y", y: floor, yanchor: "bottom" }));
  }
  return { shapes, annotations };
}

function drawLegend(compared, published) {
  const groups = Map.groupBy(everyTrial(), (trial) => trial.status);
  const isSeveral = state.runs.length > 1;
  const entry = (status, { glyph: mark, label }) => element("span", glyph(mark, isSeveral ? "--ink" : kindColour(status, activeRun())), label,
    status !== "recommended" && element("span.note", ` ${groups.get(status).length.toLocaleString("en")}`));
  fill(byId("legend"),
    Object.entries(KINDS).filter(([status]) => groups.has(status)).map(([status, kind]) => entry(status, kind)),
    compared.length > 0 && element("span", glyph("■", "--ink"), "Your model"),
    published.length > 0 && element("span", glyph("✚", "--ink"), "Published, on other data and hardware (Xavier NX)"),
    isSeveral && state.runs.map((run) => element("span.run", glyph("━", runColour(run)), run.name, element("span.note", ` ${run.setup}; ${run.data}`))));
}

function caption(x, y, leftOut, unplaced) {
  const axes = [x, y];
  const tied = activeRun().front.filter((trial) => trial.isTied).map((trial) => trial.number);
  return [
    tied.length > 1 && `Trials ${new Intl.ListFormat("en").format(tied.map(String))} tie: within a paired standard error of the best.`,
    axes.some((axis) => axis.isScore) && "Bars are 95% intervals from resampling scenes.",
    axes.some((axis) => axis.key === "ms") && "The budget holds for p95, where the latency whisker ends.",
    (x.key !== "ms" || y.key !== activeRun().metric) && "The line joins the best trade-offs on these axes; the front stays that of the search.",
    leftOut > 0 && `${plural(leftOut, "overlapping point")} hidden: drag to zoom in.`,
    unplaced > 0 && `${plural(unplaced, "candidate")} off the plot: see the table.`,
  ].filter(Boolean).join(" ");
}
