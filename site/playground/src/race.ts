/** Two agents before one background, which the reader chooses. */

import { type Background, clip, fromFile, fromWebcam } from "./backgrounds";
import { EPISODE } from "./robot";
import { button, MESSAGES, menu, ROBOTS, Stage, screen } from "./stage";

const SIDES = ["left", "right"];
const METHODS = { "clear-lens": "clear-lens", bc: "Cloning", clear: "CLEAR" };
const CLIPS = {
  "unseen-1": "New: a photographer",
  "unseen-0": "New: galaxies",
  "unseen-2": "New: gravel",
  "unseen-4": "New: a pattern",
  "training-0": "From training: coffee",
  "training-1": "From training: a cat",
  "training-2": "From training: a rocket",
  "training-3": "From training: an astronaut",
};

function pane(side: string): string {
  return `<div>${menu(`Agent on the ${side}`, side, METHODS)}
    <p>Return <b id="${side}-return">0</b> <span id="${side}-last"></span></p>
    <div class="screens">
      ${screen(`${side}-frame`, "What it gets")}${screen(`${side}-kept`, "What it keeps")}
    </div></div>`;
}

const HTML = `
  <div class="controls">${ROBOTS}${menu("Background", "clip", CLIPS)}</div>
  <div class="controls">
    ${button("play", "Play")}${button("push", "Push")}${button("restart", "Restart")}
    ${button("choose", "Your photo or video")}${button("webcam", "Your webcam")}
    <input type="file" name="file" accept="image/*,video/*" hidden>
  </div>
  ${MESSAGES}<div class="panes">${SIDES.map(pane).join("")}</div>
  <p id="race-steps"></p>`;

export class Race extends Stage {
  private background?: Background;

  constructor(root: HTMLElement) {
    super(root, HTML);
    this.control("right").value = "bc";
    this.find("[name=clip]").append(Object.assign(new Option("Yours", "yours"), { hidden: true }));
    for (const side of SIDES) this.on(side, "change", () => this.open());
    this.on("restart", "click", () => (this.scenes.length ? this.restart() : this.open()));
    this.on("push", "click", async () => {
      for (const scene of this.scenes) scene.robot.push();
    });
    this.on("clip", "change", async () => this.use(await clip(this.control("clip").value)));
    this.control("webcam").addEventListener("click", () => this.useOwn(fromWebcam()));
    this.listenForFiles();
    this.attempt(() => this.open());
  }

  private listenForFiles(): void {
    const input = this.control("file");
    const take = (files?: FileList | null) => files?.length && this.useOwn(fromFile(files[0]));
    this.control("choose").addEventListener("click", () => input.click());
    input.addEventListener("change", () => {
      take(input.files);
      input.value = ""; // so that the same file can be chosen again
    });
    document.addEventListener("dragover", (event) => event.preventDefault());
    document.addEventListener("drop", (event) => {
      event.preventDefault();
      take(event.dataTransfer?.files);
    });
  }

  /** The robots go on while the browser asks for permission, or reads the file. */
  private async useOwn(opening: Promise<Background>): Promise<void> {
    await Promise.allSettled([opening]);
    await this.attempt(async () => {
      await this.use(await opening);
      this.control("clip").value = "yours";
    });
  }

  private async use(background: Background): Promise<void> {
    this.background?.close?.();
    this.background = background;
    await this.step();
  }

  protected methods(): string[] {
    return SIDES.map((side) => this.control(side).value);
  }

  protected backgrounds(): Background[] {
    return this.background ? [this.background, this.background] : [];
  }

  protected async loadBackgrounds(): Promise<void> {
    this.background ??= await clip(this.control("clip").value);
  }

  protected async restart(): Promise<void> {
    for (const [index, { earned }] of this.scenes.entries()) {
      const finished = this.steps > EPISODE ? `(last: ${earned.toFixed(0)})` : "";
      this.find(`#${SIDES[index]}-last`).textContent = finished;
    }
    await super.restart();
  }

  protected async show(): Promise<void> {
    for (const [index, { frame, agent, earned }] of this.scenes.entries()) {
      this.paint(`${SIDES[index]}-frame`, frame);
      this.paint(`${SIDES[index]}-kept`, (await agent.view(frame)).kept);
      this.find(`#${SIDES[index]}-return`).textContent = earned.toFixed(0);
    }
    this.find("#race-steps").textContent = `Step ${this.steps - 1} of ${EPISODE}`;
  }
}
