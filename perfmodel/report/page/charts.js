// Draws a page's charts. A click on a design loads it into the live view, through the address's fragment.

const charts = JSON.parse(document.getElementById("charts").textContent);
const options = {renderer: "svg", actions: {export: true, source: false, compiled: false, editor: false}};

async function draw([name, chart]) {
  const {view} = await window.vegaEmbed(document.getElementById(name), chart, {...options, downloadFileName: name});
  view.addEventListener("click", (_, mark) => {
    if (!mark?.datum?.fragment) return;
    location.hash = mark.datum.fragment;
    document.getElementById("live").scrollIntoView();
  });
}

await Promise.all(Object.entries(charts).map(draw));
document.body.dataset.drawn = "yes";
