// Two runs side by side. Each run is one picture: a row for each layer, and a square for each frame.
// The address holds the choice, as ?left=NAME&right=NAME, and everything shown is drawn from it.
{
  const folder = new URL(".", document.currentScript.src);
  const root = document.getElementById("explorer");
  const LAYERS = ["observation", "agent", "background", "mask", "reconstruction"];
  const MENUS = { task: "Task", distraction: "Distraction", method: "Method" };
  const SCORES = {
    mask_on_agent: "mask on the agent",
    mask_on_background: "mask on the distractor",
    distractor_r2: "distractor R²",
  };
  const START = { left: "cheetah-run_multi-video_clear", right: "cheetah-run_multi-video_rssm" };

  const paneMarkup = (side) => `
    <section id="${side}" aria-label="The ${side} run">
      ${Object.entries(MENUS).map(([key, label]) =>
        `<label>${label} <select name="${key}" class="form-select" autocomplete="off"></select></label>`).join("")}
      <div class="layers">${LAYERS.map((layer) =>
        `<figure><canvas role="img" aria-label="The ${layer}"></canvas><figcaption></figcaption></figure>`).join("")}</div>
      <p aria-live="polite"></p>
    </section>`;
  root.innerHTML = `
    <div class="controls"><button class="btn btn-outline-primary">Play</button>
      <input type="range" aria-label="Frame" min="0" value="0"><output></output></div>
    <div class="panes">${Object.keys(START).map(paneMarkup).join("")}</div>`;
  const slider = root.querySelector("input");
  const button = root.querySelector("button");
  const panes = Object.keys(START).map((side) => ({ side, element: document.getElementById(side) }));
  let timer;

  function describe(run) {
    const scores = Object.keys(SCORES).filter((key) => key in run);
    const said = scores.map((key) => `${SCORES[key]} ${run[key].toFixed(2)}`);
    if ("return_mean" in run) return `Seed ${run.seed}: ${[`return ${run.return_mean.toFixed(0)}`, ...said].join(", ")}.`;
    return `Seed ${run.seed}: ${said.join(", ")}. It has no return, since no policy was tested in this run.`;
  }

  function draw({ element, run, sheet }) {
    const side = sheet ? sheet.height / run.layers.length : 1;
    element.querySelectorAll("figure").forEach(({ children: [canvas, caption] }, index) => {
      const row = run.layers.indexOf(LAYERS[index]);
      canvas.width = canvas.height = side;  // which also clears it
      if (sheet && row >= 0) canvas.getContext("2d").drawImage(sheet, -slider.value * side, -row * side);
      caption.textContent = row < 0 ? `no ${LAYERS[index]}` : LAYERS[index];
    });
    if (sheet) {
      slider.max = sheet.width / side - 1;
      root.querySelector("output").value = `${slider.valueAsNumber + 1} of ${sheet.width / side}`;
    }
  }

  function fillMenus({ element, run }) {  // each offers only what goes with the menus before it
    let left = RUNS;
    for (const menu of element.querySelectorAll("select")) {
      const values = [...new Set(left.map((one) => one[menu.name]))].sort();
      menu.replaceChildren(...values.map((value) => new Option(value)));
      menu.value = run[menu.name];
      left = left.filter((one) => one[menu.name] == menu.value);
    }
  }

  async function show(pane) {
    const named = (name) => RUNS.find((one) => one.name == name);
    const asked = new URLSearchParams(location.search).get(pane.side) ?? START[pane.side];
    const run = named(asked) ?? named(START[pane.side]);
    const note = pane.element.querySelector("p");
    const sheet = new Image();
    Object.assign(pane, { run, sheet: null, wanted: sheet });
    fillMenus(pane);
    draw(pane);
    pane.element.ariaBusy = true;
    note.textContent = "Loading…";

    sheet.src = new URL(`${run.name}.webp`, folder);
    const loaded = await sheet.decode().then(() => true, () => false);
    if (pane.wanted != sheet) return;  // another run was chosen meanwhile
    pane.sheet = loaded ? sheet : null;
    note.textContent = loaded ? describe(run) : "This run's pictures could not be loaded. Check the connection, and reload the page.";
    if (!named(asked)) note.prepend("The run in the address is not here, so this is another. ");
    pane.element.ariaBusy = false;
    draw(pane);
  }

  function choose(pane) {  // keep as much of the menus' choice as some run has
    let left = RUNS;
    for (const menu of pane.element.querySelectorAll("select")) {
      const matching = left.filter((one) => one[menu.name] == menu.value);
      if (matching.length) left = matching;
    }
    const address = new URL(location);
    address.searchParams.set(pane.side, left[0].name);
    history.pushState(null, "", address);
    show(pane);
  }

  function advance() {
    slider.value = (slider.valueAsNumber + 1) % (Number(slider.max) + 1);
    panes.forEach(draw);
  }

  slider.oninput = () => panes.forEach(draw);
  button.onclick = () => {
    timer = timer ? clearInterval(timer) : setInterval(advance, 100);
    button.textContent = timer ? "Pause" : "Play";
  };
  for (const pane of panes) pane.element.onchange = () => choose(pane);
  for (const event of ["pageshow", "popstate"]) addEventListener(event, () => panes.forEach(show));
}
