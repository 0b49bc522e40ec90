"use strict";

const COLOURS = ["#2f6db5", "#e08a1e", "#1f7f63", "#8759b3", "#8a6a4f", "#d063a2", "#66727f", "#2ba3b8"];
const headers = { Authorization: `Bearer ${location.hash.slice(1)}` };
const element = (id) => document.getElementById(id);
const colour = (index) => COLOURS[index % COLOURS.length];

// Plotly reads a little HTML in names, and the names are the user's.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const label = ({ name, unit }) => plain(unit ? `${name}, ${unit}` : name);

function line(x, y, name, color, style = {}) {
  return { x, y, name, mode: "lines", showlegend: Boolean(name), line: { color, width: 1.4, ...style } };
}

function draw(id, traces, extra = {}) {
  const axis = { gridcolor: "#e4e8ec", zeroline: false, automargin: true };
  Plotly.react(id, traces, {
    margin: { l: 45, r: 8, t: 8, b: 35 },
    legend: { orientation: "h", y: 1.02, yanchor: "bottom" },
    xaxis: { ...axis, title: { text: "tick" } },
    yaxis: { ...axis, ...extra.yaxis },
    yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
    uirevision: id,
  }, { displayModeBar: false, responsive: true });
}

function drawEstimates({ step, entries }) {
  const traces = [];
  let low = 0, high = 0;
  Object.entries(entries).forEach(([name, { mean, std }], i) => {
    const edge = (sign) => line(step, mean.map((value, k) => value + sign * 2 * std[k]), "", colour(i), { width: 0 });
    traces.push(edge(-1), { ...edge(1), fill: "tonexty", fillcolor: `${colour(i)}22` }, line(step, mean, name, colour(i)));
    [low, high] = [Math.min(low, mean.at(-1)), Math.max(high, mean.at(-1))];
  });
  const margin = (high - low) / 3 || 1;  // the first bands are far wider than the estimates
  draw("estimates", traces, { yaxis: { range: [low - margin, high + margin] } });
}

function show(run) {
  const drops = run.step.filter((_, k) => !run.delivered[k]);
  const share = (100 * drops.length / run.step.length).toFixed(0);
  element("name").textContent = run.name;
  element("status").textContent =
    `Tick ${run.step.at(-1)}. Of the last ${run.step.length}, ${share} % had no command; ${run.missed} came late.`;
  element("setpoint").disabled = !run.setpoint.length;
  element("setpoint").placeholder = run.setpoint.join(" ") || "none in this run";
  draw("states", [
    ...run.states.map((signal, i) => line(run.step, signal.values, label(signal), colour(i))),
    ...run.setpoints.map((signal, i) => line(run.step, signal.values, "", colour(i), { dash: "dash", shape: "hv" })),
  ]);
  draw("inputs", [
    ...run.inputs.map((signal, i) => line(run.step, signal.values, label(signal), colour(i), { shape: "hv" })),
    {
      x: drops, y: drops.map(() => 0.025), yaxis: "y2", name: "drop", mode: "markers",
      marker: { symbol: "line-ns-open", color: "#c23a30", size: 9 },
    },
  ]);
  const trips = { ...line(run.step, run.round_trip_us, "", colour(0)), connectgaps: true };
  draw("timing", [trips], { yaxis: { rangemode: "tozero" } });
  drawEstimates(run.estimates);
}

async function poll() {
  const response = await fetch("latest", { headers }).catch(() => null);
  if (!response?.ok) {
    element("status").textContent = response ? await response.text() : "The run has ended.";
    document.querySelectorAll("input, button").forEach((control) => { control.disabled = true; });
    return;
  }
  setTimeout(poll, 300);
  const run = await response.json();
  if (run.step) show(run);
}

async function adjust(change) {
  const response = await fetch("adjust", { method: "POST", headers, body: JSON.stringify(change) });
  element("answer").textContent = await response.text();
}

function onSubmit(id, change) {
  element(id).addEventListener("submit", (event) => {
    event.preventDefault();
    adjust(change());
  });
}

// Spaces alone part the numbers, so that a decimal comma is refused and never read as two.
onSubmit("setpoint-form", () => ({ setpoint: element("setpoint").value.trim().split(/\s+/).map(Number) }));
onSubmit("drop-form", () => ({ drop_rate: element("drop-rate").valueAsNumber }));
element("stop").addEventListener("click", () => adjust({ stop: true }));
poll();
