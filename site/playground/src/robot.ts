/** dm_control's walker and cheetah: its model files in MuJoCo, with its starts and rewards. */

import loadMujoco, { type MainModule, type MjData, type MjModel } from "@mujoco/mujoco";
import { download, downloadJson, once } from "./downloads";

export type TaskName = keyof typeof TASKS;
export const EPISODE = 500; // decisions
const ACTION_REPEAT = 2;
const TORSO = 1;
const HINGE = 3;

function clamp(value: number): number {
  return Math.min(Math.max(value, 0), 1);
}

function walking(data: MjData): number {
  const shortfall = Math.max(1.2 - data.xpos[3 * TORSO + 2], 0) / 0.6;
  const standing = 0.1 ** (shortfall ** 2);
  const upright = (1 + data.xmat[9 * TORSO + 8]) / 2;
  const moving = clamp(data.sensordata[0]);
  return (((3 * standing + upright) / 4) * (5 * moving + 1)) / 6;
}

function running(data: MjData): number {
  return clamp(data.sensordata[0] / 10);
}

const TASKS = {
  "walker-walk": { file: "walker.xml", substeps: 10, settle: 0, anyAngle: true, reward: walking },
  "cheetah-run": {
    file: "cheetah.xml",
    substeps: 1,
    settle: 200,
    anyAngle: false,
    reward: running,
  },
};

const engines = new Map<string, Promise<MainModule>>();
const models = new Map<string, Promise<MjModel>>();

function engine(): Promise<MainModule> {
  return once(engines, "", async () => loadMujoco({ wasmBinary: await download("mujoco.wasm") }));
}

async function compile(file: string): Promise<MjModel> {
  const [mujoco, texts] = await Promise.all([
    engine(),
    downloadJson<Record<string, string>>("robots.json"),
  ]);
  const folder = new mujoco.MjVFS();
  for (const [name, text] of Object.entries(texts)) {
    folder.addBuffer(name, new TextEncoder().encode(text));
  }
  const model = mujoco.MjModel.from_xml_string(texts[file], folder);
  folder.delete();
  return model;
}

/** Numbers in [0, 1) from a linear congruential generator, so that two robots can start alike. */
function uniform(seed: number): () => number {
  let state = Math.imul(seed + 1, 2654435761);
  return () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return state / 2 ** 32;
  };
}

export class Robot {
  readonly data: MjData;

  private constructor(
    private readonly mujoco: MainModule,
    readonly model: MjModel,
    private readonly task: (typeof TASKS)[TaskName],
  ) {
    this.data = new mujoco.MjData(model);
  }

  static async open(name: TaskName): Promise<Robot> {
    const model = await once(models, name, () => compile(TASKS[name].file));
    return new Robot(await engine(), model, TASKS[name]);
  }

  /** How long one decision lasts, in seconds. */
  get interval(): number {
    return ACTION_REPEAT * this.task.substeps * this.model.opt.timestep;
  }

  /** Stand still in this pose. */
  place(pose: ArrayLike<number>): void {
    this.mujoco.mj_resetData(this.model, this.data);
    this.data.qpos.set(pose);
    this.mujoco.mj_forward(this.model, this.data);
  }

  /** Bend every joint at random. The walker also starts at any angle, and the cheetah settles. */
  reset(seed: number): void {
    const random = uniform(seed);
    const pose = Array.from<number>(this.model.qpos0).map((usual, joint) => {
      const [low, high] = this.model.jnt_range.subarray(2 * joint);
      if (low < high) return low + (high - low) * random();
      const turns = this.task.anyAngle && this.model.jnt_type[joint] === HINGE;
      return turns ? Math.PI * (2 * random() - 1) : usual;
    });
    this.place(pose);
    this.simulate(this.task.settle);
  }

  /** In dm_control's order, which leaves the positions and the sensors up to date. */
  private simulate(steps: number): void {
    for (let step = 0; step < steps; step++) {
      this.mujoco.mj_step2(this.model, this.data);
      this.mujoco.mj_step1(this.model, this.data);
    }
  }

  /** Take one decision, and return its reward. */
  step(action: ArrayLike<number>): number {
    this.data.ctrl.set(action);
    let reward = 0;
    for (let repeat = 0; repeat < ACTION_REPEAT; repeat++) {
      this.simulate(this.task.substeps);
      reward += this.task.reward(this.data);
    }
    return reward;
  }

  /** Kick the torso upwards, and set it spinning backwards. */
  push(): void {
    const kick = (joint: string, speed: number) => {
      const index = this.mujoco.mj_name2id(this.model, this.mujoco.mjtObj.mjOBJ_JOINT.value, joint);
      this.data.qvel[index] += speed;
    };
    kick("rootx", -2.5);
    kick("rootz", 1);
    kick("rooty", -4);
    this.mujoco.mj_forward(this.model, this.data);
  }

  close(): void {
    this.data.delete();
  }
}
