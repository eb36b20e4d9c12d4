// The page's state, drawing from it, and following a served run.

const POLL_MS = 1500;
// What lies below the first screen waits until a control has come to rest.
const SETTLE_MS = 150;

const state = {
  runs: [], published: [], version: null, trouble: null,
  runIndex: 0, budget: null, x: "ms", y: null, zoom: null, showsPublished: false,
  selected: null, pinned: null, sortedBy: "Status", isDescending: false, page: 0, variant: null,
};
const activeRun = () => state.runs[state.runIndex];
let pendingFrame, pendingRest, addDetails;

function change(changes) {
  Object.assign(state, changes);
  document.body.dataset.settled = false;
  cancelAnimationFrame(pendingFrame);
  pendingFrame = requestAnimationFrame(draw);
}

function draw() {
  for (const run of state.runs) applyBudget(run, state.budget);
  drawHeader();
  drawControls();
  drawAnswer(activeRun());
  drawPlot();
  drawTable();
  document.body.removeAttribute("aria-busy");
  clearTimeout(pendingRest);
  pendingRest = setTimeout(async () => {
    const frame = pendingFrame;
    await addDetails();
    if (frame !== pendingFrame) return;
    drawModels();
    drawSearch(activeRun());
    document.body.dataset.settled = true;
  }, SETTLE_MS);
}

async function load(packed) {
  const [summary, details] = packed.split("\n");
  const content = await unpacked(summary);
  let merged;
  addDetails = () => (merged ??= unpacked(details).then((runs) =>
    runs.forEach((trials, index) => trials.forEach((more, number) => Object.assign(content.runs[index].trials[number], more)))));
  content.runs.forEach((run, index) => {
    Object.assign(run, { index, hasPower: run.trials.some((trial) => trial.w != null) });
    for (const trial of run.trials) Object.assign(trial, { run, id: `${index}/${trial.number}` });
  });
  // Until someone moves it, the budget is the first run's own, also when a resumed search changes it.
  const [first] = content.runs;
  const isUntouched = !state.budget || state.budget === state.runs[0].budget;
  change({ ...content, budget: isUntouched ? first.budget : state.budget, y: state.y ?? first.metric });
  fitControls();
}

async function follow() {
  let trouble = null;
  try {
    const reply = await fetch(`content?${state.version}`);
    const text = await reply.text();
    if (!reply.ok) trouble = text;
    else if (text) await load(text);
  } catch {
    trouble = "The server has stopped. This is the last that it sent.";
  }
  if (trouble !== state.trouble) change({ trouble });
  setTimeout(follow, POLL_MS);
}

buildControls();
load(byId("content").textContent).then(() => {
  matchMedia("(prefers-color-scheme: dark)").onchange = () => change({});
  if (state.version) setTimeout(follow, POLL_MS);
});
