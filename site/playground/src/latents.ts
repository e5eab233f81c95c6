/** CLEAR redraws two scenes, from latents that the reader can freeze or swap. */

import { type Background, clip } from "./backgrounds";
import type { Picture } from "./camera";
import { button, MESSAGES, menu, ROBOTS, Stage, screen } from "./stage";

const SIDES = ["first", "second"];
const MODES = {
  live: "Leave both alone",
  state: "Freeze the state",
  background: "Freeze the background",
  swap: "Swap the backgrounds",
};

function pane(side: string): string {
  const frame = screen(`${side}-frame`, "What CLEAR gets");
  return `<div class="screens">${frame}${screen(`${side}-drawn`, "What it draws")}</div>`;
}

const HTML = `
  <div class="controls">${ROBOTS}${menu("Latents", "mode", MODES)}${button("play", "Play")}</div>
  ${MESSAGES}<div class="panes">${SIDES.map(pane).join("")}</div>`;

export class Latents extends Stage {
  private clips: Background[] = [];
  private frozen: { frame: Picture; memory: Float32Array }[] = [];

  constructor(root: HTMLElement) {
    super(root, HTML);
    this.on("mode", "change", async () => this.freeze());
    // CLEAR is a further download, so it waits until the reader has come this far.
    const arrival = new IntersectionObserver((entries) => {
      if (!entries.some((entry) => entry.isIntersecting)) return;
      arrival.disconnect();
      this.attempt(() => this.open());
    });
    arrival.observe(this.find(".panes"));
  }

  private freeze(): void {
    this.frozen = this.scenes.map(({ frame, agent }) => ({ frame, memory: agent.memory }));
  }

  protected methods(): string[] {
    return ["clear", "clear"];
  }

  protected backgrounds(): Background[] {
    return this.clips;
  }

  protected async loadBackgrounds(): Promise<void> {
    this.clips = await Promise.all([clip("training-0"), clip("training-2")]);
  }

  protected async open(): Promise<void> {
    await super.open();
    this.freeze();
  }

  protected async show(): Promise<void> {
    const mode = this.control("mode").value;
    for (const [index, { frame, agent }] of this.scenes.entries()) {
      const memory = mode === "state" ? this.frozen[index].memory : agent.memory;
      let source = frame;
      if (mode === "background") source = this.frozen[index].frame;
      if (mode === "swap") source = this.scenes[1 - index].frame;
      this.paint(`${SIDES[index]}-frame`, frame);
      this.paint(`${SIDES[index]}-drawn`, (await agent.view(source, memory)).drawn);
    }
  }
}
