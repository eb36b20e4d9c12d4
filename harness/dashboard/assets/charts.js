// What all Plotly charts share.

const cssColour = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();

// Plotly reads some HTML in its labels.
const plotText = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function chartAxis(title, more) {
  const line = cssColour("--line");
  const frame = { gridcolor: line, linecolor: line, zeroline: false, automargin: false };
  return { title: { text: title, standoff: 8 }, ...frame, ...more };
}

// With no traces, `whenEmpty` stands in the chart's place.
function drawChart(holder, traces, layout, whenEmpty) {
  if (!traces.length) {
    Plotly.purge(holder);
    holder.classList.remove("js-plotly-plot");
    fill(holder, whenEmpty);
    return;
  }
  if (!holder.classList.contains("js-plotly-plot")) fill(holder).classList.add("js-plotly-plot");
  const family = getComputedStyle(document.body).fontFamily;
  const theme = {
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { family, size: 12, color: cssColour("--muted") },
    hoverlabel: { bgcolor: cssColour("--card"), bordercolor: cssColour("--muted"), font: { family, color: cssColour("--ink") } },
    margin: { l: 52, r: 10, t: 8, b: 40 },
    showlegend: false,
    dragmode: false,
    hovermode: "closest",
  };
  const config = { displayModeBar: false, responsive: true, doubleClick: false, showTips: false };
  Plotly.react(holder, traces, { ...theme, ...layout }, config);
}

function lineTrace(pairs, colour, line) {
  return {
    x: pairs.map(([x]) => x),
    y: pairs.map(([, y]) => y),
    mode: pairs.length > 1 ? "lines" : "markers",
    marker: { color: cssColour(colour) },
    line: { color: cssColour(colour), width: 2, ...line },
    hoverinfo: "x+y",
  };
}
