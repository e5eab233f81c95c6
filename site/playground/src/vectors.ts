export type Vector = [number, number, number];

/** The `index`th vector of one of MuJoCo's flat arrays. */
export function vector(values: ArrayLike<number>, index = 0): Vector {
  return [values[3 * index], values[3 * index + 1], values[3 * index + 2]];
}

/** A column of the `index`th of its 3 × 3 matrices. */
export function column(values: ArrayLike<number>, index: number, which: number): Vector {
  const first = 9 * index + which;
  return [values[first], values[first + 3], values[first + 6]];
}

export function dot(a: Vector, b: Vector): number {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

/** a + scale × b */
export function add(a: Vector, b: Vector, scale = 1): Vector {
  return [a[0] + scale * b[0], a[1] + scale * b[1], a[2] + scale * b[2]];
}

export function scaled(a: Vector, scale: number): Vector {
  return [scale * a[0], scale * a[1], scale * a[2]];
}

export function unit(a: Vector): Vector {
  return scaled(a, 1 / Math.sqrt(dot(a, a)));
}
