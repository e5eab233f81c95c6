// Figures with sliders, on the exact formulas for the two switches of chapters 3 and 5.
// `make site-check` compares what they show with the laboratory.
{
  const bits = (p) => (p <= 0 || p >= 1 ? 0 : -p * Math.log2(p) - (1 - p) * Math.log2(1 - p));
  const AGENT_SURPRISE = bits(0.95);  // h_S. Each switch has one bit of entropy
  const REVEALED = 1 - AGENT_SURPRISE;  // I_A

  const SLIDERS = {  // the label, the least, the most, and the start
    persistence: ["persistence of the distractor", 0.5, 1, 0.9],
    state: ["state's KL weight, c<sub>S</sub>", 0, 2, 1],
    exogenous: ["exogenous KL weight, c<sub>E</sub>", 0, 2, 0.4],
    inverse: ["regulariser's weight, c<sub>invdyn</sub>", 0, 4, 0],
  };

  const FIGURES = {
    single: {
      sliders: ["persistence"],
      scores({ persistence }) {
        const agent = 1 - AGENT_SURPRISE;
        const distractor = 1 - bits(persistence);
        return { nothing: 0, distractor, agent, both: agent + distractor };
      },
    },
    solutions: {
      sliders: ["persistence", "state", "exogenous", "inverse"],
      scores({ persistence, state, exogenous, inverse }) {
        const agentInState = 1 - state * AGENT_SURPRISE + inverse * REVEALED;
        const agentOutside = 1 - exogenous - inverse * REVEALED;
        const distractorInState = 1 - state * bits(persistence);
        const distractorOutside = 1 - exogenous;
        return {
          desired: agentInState + distractorOutside,
          flipped: agentOutside + distractorInState,
          both: agentInState + distractorInState,
          neither: agentOutside + distractorOutside,
        };
      },
    },
  };

  const root = document.querySelector(".sliders");
  const figure = FIGURES[root.dataset.figure];
  root.innerHTML = figure.sliders.map((name) => {
    const [label, min, max, value] = SLIDERS[name];
    return `<label><span>${label}</span> <output></output>
      <input type="range" aria-label="${label.replace(/<[^>]*>/g, "")}" name="${name}" min="${min}" max="${max}" step="0.01" value="${value}"></label>`;
  }).join("") + '<div class="bars"></div><p aria-live="polite"></p>';

  function draw() {
    const values = {};
    for (const slider of root.querySelectorAll("input")) {
      values[slider.name] = slider.valueAsNumber;
      slider.previousElementSibling.value = slider.valueAsNumber.toFixed(2);
    }
    const scores = figure.scores(values);
    const high = Math.max(...Object.values(scores));
    const low = Math.min(0, ...Object.values(scores));
    const span = Math.max(2, high) - low;
    const best = Object.keys(scores).filter((name) => scores[name] > high - 1e-9);
    root.querySelector(".bars").innerHTML = Object.entries(scores).map(([name, score]) => {
      const left = (100 * (Math.min(0, score) - low)) / span;
      const width = (100 * Math.abs(score)) / span;
      const kind = best.includes(name) ? "best" : "";
      return `<span>${name}</span><div><div class="${kind}" style="margin-left: ${left}%; width: ${width}%"></div></div>
        <span data-name="${name}">${score.toFixed(3)}</span>`;
    }).join("");
    root.querySelector("p").textContent = `The objective, in bits. Highest: ${best.join(" and ")}.`;
  }

  root.addEventListener("input", draw);
  addEventListener("pageshow", draw);  // Back restores the sliders after this script has run
  draw();
}
