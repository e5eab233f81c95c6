/** Two scenes that start alike and keep real time, with the controls that both sections share. */

import { type Background, Refusal } from "./backgrounds";
import { type Picture, SIZE } from "./camera";
import { downloads, progress } from "./downloads";
import { EPISODE, type TaskName } from "./robot";
import { Scene } from "./scene";

const LONGEST_CATCH_UP = 0.1; // seconds; a slow device slows the robots down, and stays responsive

export function menu(label: string, name: string, options: Record<string, string>): string {
  const items = Object.entries(options).map(([value, text]) => `<option value="${value}">${text}`);
  return `<label>${label}<select class="form-select" name="${name}">${items.join("")}</select></label>`;
}

export function button(name: string, text: string): string {
  return `<button type="button" class="btn btn-outline-primary" name="${name}">${text}</button>`;
}

export function screen(name: string, caption: string): string {
  const canvas = `<canvas id="${name}" width="${SIZE}" height="${SIZE}" aria-hidden="true"></canvas>`;
  return `<figure>${canvas}<figcaption>${caption}</figcaption></figure>`;
}

export const ROBOTS = menu("Robot", "task", { "walker-walk": "Walker", "cheetah-run": "Cheetah" });
export const MESSAGES = `<progress aria-label="Download"></progress><p role="status"></p>`;

export abstract class Stage {
  protected scenes: Scene[] = [];
  protected steps = 0;
  private seed = 0;
  private wanted = !matchMedia("(prefers-reduced-motion: reduce)").matches;
  private inView = false;
  private behind = 0; // seconds
  private clock = 0;
  private work = Promise.resolve();

  /** The method of each scene, and what plays behind each. */
  protected abstract methods(): string[];
  protected abstract backgrounds(): Background[];
  protected abstract loadBackgrounds(): Promise<void>;
  protected abstract show(): Promise<void>;

  constructor(
    protected readonly root: HTMLElement,
    html: string,
  ) {
    root.innerHTML = html;
    this.on("play", "click", async () => {
      this.wanted = !this.wanted;
    });
    this.on("task", "change", () => this.open());
    downloads.addEventListener("change", () => {
      this.find<HTMLProgressElement>("progress").value = progress();
    });
    document.addEventListener("visibilitychange", () => this.updatePlaying());
    new IntersectionObserver((entries) => {
      this.inView = entries[entries.length - 1].isIntersecting;
      this.updatePlaying();
    }).observe(root);
    this.updatePlaying();
    requestAnimationFrame((now) => this.tick(now));
  }

  protected find<T extends HTMLElement>(selector: string): T {
    return this.root.querySelector(selector) as T;
  }

  protected control(name: string): HTMLInputElement {
    return this.find(`[name=${name}]`);
  }

  protected on(name: string, event: string, job: () => Promise<void>): void {
    this.control(name).addEventListener(event, () => this.attempt(job));
  }

  protected say(sentence: string): void {
    this.find("[role=status]").textContent = sentence;
  }

  /** Jobs wait their turn, so that none changes a scene in the middle of a step. */
  private queue(job: () => Promise<void>): Promise<void> {
    this.work = this.work.then(job).catch((error) => {
      const usual = "Something could not be loaded or run, so choose again or reload the page.";
      if (!(error instanceof Refusal)) console.error(error);
      this.say(error instanceof Refusal ? error.message : usual);
    });
    return this.work;
  }

  /** Do what the reader asked for, and show the result even if the stage is paused. */
  protected async attempt(job: () => Promise<void>): Promise<void> {
    await this.queue(async () => {
      this.say("");
      this.root.ariaBusy = "true";
      await job();
      if (this.scenes.length) await this.show();
    });
    this.root.ariaBusy = "false";
    this.updatePlaying();
  }

  protected async open(): Promise<void> {
    for (const scene of this.scenes.splice(0)) scene.robot.close();
    for (const canvas of this.root.querySelectorAll("canvas")) canvas.width = SIZE; // clears it
    const task = this.control("task").value as TaskName;
    const scenes = Promise.all(this.methods().map((method) => Scene.open(task, method)));
    [this.scenes] = await Promise.all([scenes, this.loadBackgrounds()]);
    await this.restart();
  }

  protected async restart(): Promise<void> {
    this.seed += 1;
    this.steps = 0;
    for (const scene of this.scenes) scene.reset(this.seed);
    await this.step();
  }

  protected async step(): Promise<void> {
    const backgrounds = this.backgrounds();
    for (const [index, scene] of this.scenes.entries()) {
      await scene.step(backgrounds[index].at(this.steps));
    }
    this.steps += 1;
  }

  private get playing(): boolean {
    return this.wanted && this.inView && !document.hidden;
  }

  private updatePlaying(): void {
    this.control("play").textContent = this.wanted ? "Pause" : "Play";
    if (!this.scenes.length) return;
    for (const background of this.backgrounds()) background.setPlaying?.(this.playing);
  }

  private async tick(now: number): Promise<void> {
    const elapsed = (now - this.clock) / 1000;
    this.clock = now;
    await this.queue(async () => {
      if (!this.playing || !this.scenes.length) return;
      const { interval } = this.scenes[0].robot;
      this.behind = Math.min(this.behind + elapsed, LONGEST_CATCH_UP);
      if (this.behind < interval) return;
      for (; this.behind >= interval; this.behind -= interval) {
        await (this.steps > EPISODE ? this.restart() : this.step());
      }
      await this.show();
    });
    requestAnimationFrame((next) => this.tick(next));
  }

  protected paint(name: string, picture: Picture): void {
    const image = new ImageData(SIZE, SIZE);
    image.data.fill(255);
    picture.forEach((value, place) => {
      image.data[place + Math.floor(place / 3)] = value;
    });
    this.find<HTMLCanvasElement>(`#${name}`).getContext("2d")?.putImageData(image, 0, 0);
  }
}
