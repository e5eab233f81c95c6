/** Starts the page's two sections. `tools/playground_check.py` measures what it exports. */

import { Latents } from "./latents";
import { Race } from "./race";

export { clip } from "./backgrounds";
export { Scene } from "./scene";

for (const [id, Section] of Object.entries({ race: Race, latents: Latents })) {
  const root = document.getElementById(id);
  if (root) new Section(root);
}
