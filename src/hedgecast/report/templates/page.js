const narrow = () => matchMedia("(max-width: 640px)").matches;

async function draw(view) {
  const { data, layout } = JSON.parse(view.querySelector("script").textContent);
  const touched = matchMedia("(pointer: coarse)").matches;
  if (touched) layout.dragmode = false; // a finger on a chart should scroll the page
  if (narrow()) {
    layout.font.size = 10;
    for (const axis of [layout.xaxis, layout.yaxis]) axis.title.font.size = 11;
    // Of "0.43 (-5.5%)" there is room only for the percentage.
    const shares = layout.yaxis2?.ticktext.map((text) => text.match(/\((.*)\)/)?.[1] ?? "");
    if (shares?.some(Boolean)) layout.yaxis2.ticktext = shares;
  }
  const plot = view.querySelector(".plot");
  const options = { responsive: false, displayModeBar: touched ? false : "hover" };
  const buttons = { modeBarButtons: [["toImage", "zoom2d", "pan2d", "autoScale2d"]], doubleClick: "reset+autosize" };
  await Plotly.newPlot(plot, data, layout, { ...CONFIG, ...buttons, ...options });
  // A legend that wraps takes its room from the page, not from the chart.
  const extra = (plot.querySelector(".legend")?.getBBox().height ?? 0) - 40;
  if (extra > 10) await Plotly.relayout(plot, { height: layout.height + extra - 40 * narrow() });
  view.dataset.drawn = "true";
}

for (const figure of document.querySelectorAll("figure")) {
  const tabs = [...figure.querySelectorAll(".tabs button")];
  const views = [...figure.querySelectorAll(".view")];
  for (const tab of tabs) {
    tab.addEventListener("click", () => {
      tabs.forEach((other, index) => {
        other.setAttribute("aria-pressed", other === tab);
        views[index].hidden = other !== tab;
      });
      draw(views[tabs.indexOf(tab)]);
    });
  }
}

// Paper is another width than the screen, and Plotly draws in pixels.
function refit() {
  for (const plot of document.querySelectorAll(".view[data-drawn]:not([hidden]) .plot")) {
    const picture = plot.querySelector("svg");
    for (const layer of plot.querySelectorAll("svg.main-svg")) {
      layer.setAttribute("viewBox", `0 0 ${picture.getAttribute("width")} ${picture.getAttribute("height")}`);
    }
  }
}
addEventListener("beforeprint", refit);
addEventListener("afterprint", () => {
  for (const layer of document.querySelectorAll("svg.main-svg")) layer.removeAttribute("viewBox");
});

async function drawAll() {
  for (const view of document.querySelectorAll(".view:not([hidden])")) {
    await draw(view).catch(console.error);
    await new Promise((resume) => setTimeout(resume)); // show each chart as soon as it is ready
  }
  document.body.dataset.ready = "true";
}

// Draw afresh at a new width, since fonts, labels and legends depend on it.
let drawing = drawAll();
let width = document.body.clientWidth;
let waiting;
addEventListener("resize", () => {
  clearTimeout(waiting);
  waiting = setTimeout(() => {
    if (width === document.body.clientWidth) return;
    width = document.body.clientWidth;
    delete document.body.dataset.ready;
    drawing = drawing.then(drawAll);
  }, 200);
});
