// Building elements and wording figures. Text only ever enters the page as text nodes.

const KINDS = {
  recommended: { label: "Recommended", glyph: "★", symbol: "star", size: 19 },
  front: { label: "On the front", glyph: "●", symbol: "circle", size: 10 },
  trained: { label: "Beaten", glyph: "○", symbol: "circle-open", size: 8 },
  stopped: { label: "Stopped early", glyph: "▽", symbol: "triangle-down-open", size: 8 },
  waiting: { label: "Not trained yet", glyph: "□", symbol: "square-open", size: 7 },
  over: { label: "Over budget", glyph: "◇", symbol: "diamond-open", size: 8 },
  failed: { label: "Failed", glyph: "✕", symbol: "x-thin-open", size: 8 },
};

const byId = (id) => document.getElementById(id);

// element("p.note", {title}, ...children); the attributes may be left out.
function element(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) made[name] = value;
    else if (value != null) made.setAttribute(name, value);
  }
  return fill(made, ...children);
}

function fill(parent, ...children) {
  parent.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return parent;
}

// `columns` are headings; one that starts with "<" holds text, the others figures.
function simpleTable(columns, rows) {
  const kind = (index) => (columns[index].startsWith("<") ? ".text.wraps" : "");
  return element("table",
    element("thead", element("tr", columns.map((name, at) => element(`th${kind(at)}`, name.replace(/^</, ""))))),
    element("tbody", rows.map((row) => element("tr", row.map((cell, at) => element(`td${kind(at)}`, cell))))));
}

const emptyNote = (text) => element("p.empty", text);
const bar = (share) => element("div.bar", element("span", { style: `width: ${Math.min(100, 100 * share)}%` }));
const glyph = (text, colour) => element("span.glyph", { style: `color: var(${colour})`, "aria-hidden": true }, text);
const runColour = (run) => `--run-${run.index}`;

function kindColour(status, run) {
  if (status === "failed") return "--bad";
  return state.runs.length > 1 || ["recommended", "front", "trained"].includes(status) ? runColour(run) : "--muted";
}

const THREE_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 3, roundingPriority: "morePrecision", maximumFractionDigits: 0 });
const figure = (value, unit) => (value == null ? "–" : THREE_DIGITS.format(value) + (unit ? ` ${unit}` : ""));
const scoreText = (value) => value?.toFixed(3) ?? "–";
const signed = (value, digits) => (value < 0 ? "−" : "+") + Math.abs(value).toFixed(digits);
const intervalText = (ends) => (ends ? ends.map(scoreText).join(" to ") : "");
const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const trialName = (trial) => `Trial ${trial.number}${state.runs.length > 1 ? ` of ${trial.run.name}` : ""}`;

function unpacked(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}
