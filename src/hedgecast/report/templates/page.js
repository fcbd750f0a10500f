const narrow = () => matchMedia("(max-width: 640px)").matches;
const answers = document.querySelector("#answers");
const picker = document.querySelector("#picker select");
const overall = answers.innerHTML;
const TOOLBAR = 30; // pixels above a chart, so that its buttons cover nothing

async function draw(view) {
  const { data, layout } = JSON.parse(view.querySelector("script").textContent);
  // On the page the title is a heading. It goes back into a picture that is saved.
  const { title, margin } = layout;
  delete layout.title;
  layout.margin = { ...margin, t: TOOLBAR };
  layout.height -= margin.t - TOOLBAR;
  const save = (plot) => {
    const [width, height] = [Math.max(plot.clientWidth, 900), plot.layout.height + margin.t - TOOLBAR];
    const figure = { data: plot.data, layout: { ...plot.layout, title, margin } };
    return Plotly.downloadImage(figure, { width, height, filename: view.closest("figure").dataset.name });
  };
  const touched = matchMedia("(pointer: coarse)").matches;
  if (touched) layout.dragmode = false; // A finger scrolls the page, until it presses the button to zoom or pan.
  if (narrow()) {
    layout.font.size = 10;
    for (const axis of [layout.xaxis, layout.yaxis]) axis.title.font.size = 11;
    // Of "0.43 (-5.5%)" there is room only for the percentage.
    const shares = layout.yaxis2?.ticktext.map((text) => text.match(/\(([^(]*%)\)/)?.[1] ?? "");
    if (shares?.some(Boolean)) layout.yaxis2.ticktext = shares;
  }
  const plot = view.querySelector(".plot");
  const camera = { name: "save", title: "Save as a picture", icon: Plotly.Icons.camera, click: save };
  await Plotly.newPlot(plot, data, layout, {
    ...CONFIG,
    responsive: false,
    displayModeBar: touched || "hover",
    modeBarButtons: [[camera, "zoom2d", "pan2d", "zoomIn2d", "zoomOut2d", "autoScale2d"]],
    doubleClick: "reset+autosize",
  });
  // A legend that wraps takes its room from the page, not from the chart.
  const extra = (plot.querySelector(".legend")?.getBBox().height ?? 0) - 40;
  if (extra > 10) await Plotly.relayout(plot, { height: layout.height + extra - (narrow() ? 40 : 0) });
  if (view.closest("[data-name=by_series]")) {
    await Plotly.relayout(plot, { hovermode: "y" }); // so that a short bar is as easy to hit as a long one
    plot.on("plotly_click", ({ points }) => {
      if (!document.getElementById(`series-${points[0].customdata}`)) return;
      picker.value = points[0].customdata;
      picker.dispatchEvent(new Event("change"));
    });
  }
  view.dataset.drawn = "true";
}

answers.addEventListener("click", ({ target }) => {
  if (!target.matches(".tabs button")) return;
  const tabs = [...target.parentElement.children];
  const views = [...target.closest("figure").querySelectorAll(".view")];
  tabs.forEach((tab, index) => {
    tab.setAttribute("aria-pressed", tab === target);
    views[index].hidden = tab !== target;
  });
  draw(views[tabs.indexOf(target)]);
});

async function unpacked(code) {
  const bytes = Uint8Array.from(atob(document.getElementById(`series-${code}`).textContent), (c) => c.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).text();
}

// Swap in the answers for the series that is picked, and keep the reader at the same chart.
async function show() {
  const html = picker.value === "all" ? overall : await unpacked(picker.value);
  const seen = [...answers.querySelectorAll("figure")].find((one) => one.getBoundingClientRect().bottom > 150);
  const top = seen?.getBoundingClientRect().top;
  for (const plot of answers.querySelectorAll(".js-plotly-plot")) Plotly.purge(plot);
  answers.innerHTML = html;
  const same = answers.querySelector(`figure[data-name=${seen?.dataset.name}]`);
  if (same && top < 150) scrollBy(0, same.getBoundingClientRect().top - top);
}
picker?.addEventListener("change", () => redraw(show));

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

// Draw every chart, the nearest first, after `prepare`. A later call cuts an earlier one short.
let drawing = Promise.resolve();
let calls = 0;
function redraw(prepare) {
  const call = ++calls;
  delete document.body.dataset.ready;
  drawing = drawing.then(prepare).catch(console.error).then(async () => {
    const distance = (view) => Math.abs(view.getBoundingClientRect().top);
    for (const view of [...answers.querySelectorAll(".view:not([hidden])")].sort((a, b) => distance(a) - distance(b))) {
      if (call !== calls) return;
      await draw(view).catch(console.error);
      await new Promise((resume) => setTimeout(resume)); // show each chart as soon as it is ready
    }
    if (call === calls) document.body.dataset.ready = "true";
  });
}
redraw();

// Draw afresh at a new width, since fonts, labels and legends depend on it.
let width = document.body.clientWidth;
let waiting;
addEventListener("resize", () => {
  clearTimeout(waiting);
  waiting = setTimeout(() => {
    if (width === document.body.clientWidth) return;
    width = document.body.clientWidth;
    redraw();
  }, 200);
});
