// Each run is one picture: a row for each layer, and a square for each frame.
{
  const folder = new URL(".", document.currentScript.src), root = document.getElementById("explorer");
  const LAYERS = ["observation", "agent", "background", "mask", "reconstruction"];
  const SCORES = {
    return_mean: "return", mask_on_agent: "mask on the agent",
    mask_on_background: "mask on the distractor", distractor_r2: "distractor R²",
  };
  const wanted = { task: "cheetah-run", distraction: "multi-video", method: "clear" };
  const capital = (word) => word[0].toUpperCase() + word.slice(1);
  root.innerHTML = `
    <div class="controls">${Object.keys(wanted).map((key) =>
      `<label>${capital(key)} <select name="${key}" class="form-select"></select></label>`).join("")}</div>
    <div class="layers">${LAYERS.map((layer) =>
      `<figure><canvas role="img" aria-label="The ${layer}"></canvas><figcaption></figcaption></figure>`).join("")}</div>
    <div class="controls"><button class="btn btn-outline-primary">Play</button>
      <input type="range" aria-label="Frame" min="0" value="0"><output></output></div>
    <p aria-live="polite"></p>`;
  const [slider, button, counter, note] = ["input", "button", "output", "p"].map((tag) => root.querySelector(tag));
  const sheet = new Image();
  let run, timer;

  function choose() {  // each menu offers only what goes with the menus before it
    let left = RUNS;
    for (const menu of root.querySelectorAll("select")) {
      const values = [...new Set(left.map((one) => one[menu.name]))].sort();
      menu.replaceChildren(...values.map((value) => new Option(value)));
      if (values.includes(wanted[menu.name])) menu.value = wanted[menu.name];
      left = left.filter((one) => one[menu.name] == menu.value);
    }
    [run] = left;
    root.ariaBusy = true;
    sheet.src = new URL(`${run.name}.webp`, folder);
    const scores = Object.keys(SCORES).filter((key) => key in run);
    const said = scores.map((key) => `${SCORES[key]} ${run[key].toFixed(key == "return_mean" ? 0 : 2)}`);
    note.textContent = `Seed ${run.seed}: ${said.join(", ")}.`;
  }

  function draw() {
    if (root.ariaBusy == "true") return;
    const side = sheet.height / run.layers.length;
    slider.max = sheet.width / side - 1;
    counter.value = `${slider.valueAsNumber + 1} of ${sheet.width / side}`;
    root.querySelectorAll("figure").forEach(({ children: [canvas, caption] }, index) => {
      const row = run.layers.indexOf(LAYERS[index]);
      canvas.width = canvas.height = side;  // which also clears it
      if (row >= 0) canvas.getContext("2d").drawImage(sheet, -slider.value * side, -row * side);
      caption.textContent = row < 0 ? `no ${LAYERS[index]}` : LAYERS[index];
    });
  }

  function advance() {
    slider.value = (slider.valueAsNumber + 1) % (Number(slider.max) + 1);
    draw();
  }

  sheet.onload = () => { root.ariaBusy = false; draw(); };
  slider.oninput = draw;
  button.onclick = () => {
    timer = timer ? clearInterval(timer) : setInterval(advance, 100);
    button.textContent = timer ? "Pause" : "Play";
  };
  for (const menu of root.querySelectorAll("select")) {
    menu.onchange = () => { wanted[menu.name] = menu.value; choose(); };
  }
  choose();
}
