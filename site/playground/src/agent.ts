/** A shipped run's exported policy, and a second graph that shows what its method keeps. */

import { env, InferenceSession, Tensor } from "onnxruntime-web/wasm";
import { type Picture, SIZE } from "./camera";
import { download, downloadJson, once } from "./downloads";

const sessions = new Map<string, Promise<InferenceSession>>();

function session(name: string): Promise<InferenceSession> {
  return once(sessions, name, async () => {
    const [runtime, graph] = await Promise.all([download("onnxruntime.wasm"), download(name)]);
    env.wasm.wasmBinary = runtime;
    env.wasm.numThreads = 1;
    return InferenceSession.create(graph);
  });
}

function inputs(frame: Picture, memory: Float32Array): Record<string, Tensor> {
  return {
    frame: new Tensor(frame, [1, SIZE, SIZE, 3]),
    memory: new Tensor(memory, [1, memory.length]),
  };
}

export interface Layers {
  kept: Picture;
  drawn: Picture;
}

export class Agent {
  private constructor(
    private readonly policy: InferenceSession,
    private readonly viewer: InferenceSession | undefined,
    public memory: Float32Array,
  ) {}

  static async open(task: string, method: string): Promise<Agent> {
    const name = `${task}_${method}`;
    const runs = await downloadJson<Record<string, { memory: number; view: boolean }>>("runs.json");
    const [policy, viewer] = await Promise.all([
      session(`${name}.onnx`),
      runs[name].view ? session(`${name}_view.onnx`) : undefined,
    ]);
    return new Agent(policy, viewer, new Float32Array(runs[name].memory));
  }

  reset(): void {
    this.memory = new Float32Array(this.memory.length);
  }

  async act(frame: Picture): Promise<Float32Array> {
    const answer = await this.policy.run(inputs(frame, this.memory));
    this.memory = answer.next_memory.data as Float32Array;
    return answer.action.data as Float32Array;
  }

  /** CLEAR draws the robot from the state in `memory`, and the background from `frame`. */
  async view(frame: Picture, memory = this.memory): Promise<Layers> {
    if (!this.viewer) return { kept: frame, drawn: frame };
    const { kept, drawn } = await this.viewer.run(inputs(frame, memory));
    return { kept: kept.data as Picture, drawn: drawn.data as Picture };
  }
}
