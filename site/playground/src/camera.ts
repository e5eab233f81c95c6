/**
 * Draws what the package's camera draws: capsules and a floor, before a background.
 * It casts four rays through each pixel. That is quick at this size, and needs no WebGL.
 */

import type { Robot } from "./robot";
import { add, column, dot, scaled, unit, type Vector, vector } from "./vectors";

export const SIZE = 48;
const SIDE = 2 * SIZE;
const FACETED = 0.96; // the package draws a capsule with eight flat sides, so a little thinner
const FLOOR = 0; // the first shape; the others are capsules

/** SIZE × SIZE × 3 colours, from 0 to 255. */
export type Picture = Uint8Array;

interface Capsule {
  centre: Vector;
  axis: Vector;
  radius: number;
  halfLength: number;
}

/** How far a ray from the origin goes before it meets the capsule, or NaN if it misses. */
function distanceTo({ centre, axis, radius, halfLength }: Capsule, ray: Vector): number {
  const across = add(ray, axis, -dot(ray, axis));
  const offset = add(centre, axis, -dot(centre, axis));
  const nearer = (a: number, b: number, c: number) => (b - Math.sqrt(b * b - a * c)) / a;
  const tube = nearer(dot(across, across), dot(across, offset), dot(offset, offset) - radius ** 2);
  const along = tube * dot(ray, axis) - dot(centre, axis);
  if (!(Math.abs(along) > halfLength)) return tube;
  const end = add(centre, axis, Math.sign(along) * halfLength);
  return nearer(dot(ray, ray), dot(ray, end), dot(end, end) - radius ** 2);
}

/** A square wave of period 2 between -1 and 1, averaged over `width` around `x`. */
function stripes(x: number, width: number): number {
  const integral = (end: number) => 1 - Math.abs(end - 2 * Math.floor(end / 2) - 1);
  return (integral(x + width / 2) - integral(x - width / 2)) / width;
}

/** Places are measured from the camera, along the world's axes. */
export class Camera {
  private readonly axes: Vector[]; // right, up and backwards
  private readonly pitch: number; // between two rays, at a depth of 1
  private readonly rays: Vector[] = [];
  private readonly depths = new Float64Array(SIDE * SIDE);
  private readonly colours = new Float64Array(3 * SIDE * SIDE);

  constructor(private readonly robot: Robot) {
    robot.place(robot.model.qpos0);
    this.axes = [0, 1, 2].map((which) => column(robot.data.cam_xmat, 0, which));
    this.pitch = Math.tan((robot.model.cam_fovy[0] * Math.PI) / 360) / SIZE;
    const [right, up, back] = this.axes;
    for (let index = 0; index < SIDE * SIDE; index++) {
      const x = this.pitch * ((index % SIDE) + 0.5 - SIZE);
      const y = this.pitch * (SIZE - 0.5 - Math.floor(index / SIDE));
      this.rays.push(add(add(scaled(back, -1), right, x), up, y));
    }
  }

  private seen(places: ArrayLike<number>, index: number): Vector {
    return add(vector(places, index), vector(this.robot.data.cam_xpos), -1);
  }

  /** The chequers blur with distance, as a texture's smaller copies do. */
  private drawFloor(): void {
    const centre = this.seen(this.robot.data.geom_xpos, FLOOR);
    const [halfLength, halfWidth] = vector(this.robot.model.geom_size, FLOOR);
    const up = this.axes[1];
    const lamp = this.seen(this.robot.data.light_xpos, 0);
    this.rays.forEach((ray, index) => {
      const depth = centre[2] / ray[2];
      const x = depth * ray[0] - centre[0];
      const y = depth * ray[1] - centre[1];
      if (depth <= 0 || Math.abs(x) > halfLength || Math.abs(y) > halfWidth) return;
      const upwards = add(up, ray, -up[2] / ray[2]);
      const blur = 1.5 * depth * this.pitch * Math.max(1, Math.sqrt(dot(upwards, upwards)));
      const shade = 0.05 * stripes(x, blur) * stripes(y - halfWidth, blur);
      const light = Math.min(this.lighting(scaled(ray, depth), [0, 0, 1], lamp)[0], 1);
      this.depths[index] = depth;
      for (let channel = 0; channel < 3; channel++) {
        this.colours[3 * index + channel] = light * (0.15 + 0.1 * channel + shade);
      }
    });
  }

  /** OpenGL's diffuse and specular terms, for MuJoCo's headlight and the robot's spotlight. */
  private lighting(place: Vector, normal: Vector, lamp: Vector): [number, number] {
    const toEye = unit(scaled(place, -1));
    const terms = (toLight: Vector): [number, number] => {
      const facing = dot(normal, toLight);
      return facing > 0 ? [facing, dot(normal, unit(add(toLight, toEye))) ** 64] : [0, 0];
    };
    const toLamp = unit(add(lamp, place, -1));
    const beam = toLamp[2] > Math.SQRT1_2 ? toLamp[2] ** 10 : 0;
    const head = terms(this.axes[2]);
    const spot = terms(toLamp);
    return [0.4 + 0.8 * head[0] + 0.7 * beam * spot[0], 0.05 * head[1] + 0.15 * beam * spot[1]];
  }

  /** The first and last rays along one of the picture's axes that may meet the capsule. */
  private span({ centre, axis, radius, halfLength }: Capsule, direction: Vector): number[] {
    const edges = [-halfLength, halfLength].flatMap((along) => {
      const end = add(centre, axis, along);
      const perMetre = -1 / (dot(end, this.axes[2]) * this.pitch);
      return [-1.2, 1.2].map((margin) => SIZE + perMetre * (dot(end, direction) + margin * radius));
    });
    return [Math.max(Math.floor(Math.min(...edges)), 0), Math.min(Math.max(...edges), SIDE - 1)];
  }

  private drawCapsule(shape: number): void {
    const { model, data } = this.robot;
    const [radius, halfLength] = vector(model.geom_size, shape);
    const centre = this.seen(data.geom_xpos, shape);
    const axis = column(data.geom_xmat, shape, 2);
    const capsule = { centre, axis, radius: FACETED * radius, halfLength };
    const paint = vector(model.mat_rgba.subarray(4 * model.geom_matid[shape]));
    const lamp = this.seen(data.light_xpos, 0);
    const [left, right] = this.span(capsule, this.axes[0]);
    const [top, bottom] = this.span(capsule, scaled(this.axes[1], -1));
    for (let row = top; row <= bottom; row++) {
      for (let index = row * SIDE + left; index <= row * SIDE + right; index++) {
        const depth = distanceTo(capsule, this.rays[index]);
        if (!(depth < this.depths[index])) continue;
        const place = scaled(this.rays[index], depth);
        const outwards = add(place, centre, -1);
        const along = Math.min(Math.max(dot(outwards, axis), -halfLength), halfLength);
        const [diffuse, specular] = this.lighting(place, unit(add(outwards, axis, -along)), lamp);
        this.depths[index] = depth;
        for (let channel = 0; channel < 3; channel++) {
          this.colours[3 * index + channel] = Math.min(diffuse * paint[channel] + specular, 1);
        }
      }
    }
  }

  /** The robot as it stands now. The background shows wherever a ray meets nothing. */
  draw(background: Picture): Picture {
    this.depths.fill(Infinity);
    this.drawFloor();
    for (let shape = FLOOR + 1; shape < this.robot.model.ngeom; shape++) this.drawCapsule(shape);
    return background.map((behind, place) => {
      const pixel = Math.floor(place / 3);
      const corner = 2 * (SIDE * Math.floor(pixel / SIZE) + (pixel % SIZE));
      const ray = (index: number) =>
        this.depths[index] < Infinity ? 255 * this.colours[3 * index + (place % 3)] : behind;
      const total = ray(corner) + ray(corner + 1) + ray(corner + SIDE) + ray(corner + SIDE + 1);
      return Math.round(total / 4);
    });
  }
}
