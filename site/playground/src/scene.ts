/** The closed loop: the camera draws the robot, the agent acts on the frame, and the robot moves. */

import { Agent } from "./agent";
import { Camera, type Picture, SIZE } from "./camera";
import { Robot, type TaskName } from "./robot";

export class Scene {
  readonly camera: Camera;
  frame: Picture = new Uint8Array(3 * SIZE * SIZE);
  earned = 0;
  action?: Float32Array;

  private constructor(
    readonly robot: Robot,
    readonly agent: Agent,
  ) {
    this.camera = new Camera(robot);
  }

  static async open(task: TaskName, method: string): Promise<Scene> {
    return new Scene(...(await Promise.all([Robot.open(task), Agent.open(task, method)])));
  }

  reset(seed: number): void {
    this.robot.reset(seed);
    this.agent.reset();
    this.action = undefined;
    this.earned = 0;
  }

  /** Carry out the last decision, if there was one, and make the next. */
  async step(background: Picture): Promise<void> {
    if (this.action) this.earned += this.robot.step(this.action);
    this.frame = this.camera.draw(background);
    this.action = await this.agent.act(this.frame);
  }
}
