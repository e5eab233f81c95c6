/** Fetches the files that `tools/playground.py` packs, each once, and counts their bytes. */

const received = new Map<string, number>();
const files = new Map<string, Promise<Uint8Array>>();
let sizes: Record<string, number> | undefined;

/** Dispatches "change" as bytes arrive. */
export const downloads = new EventTarget();

/** The share of the requested bytes that have arrived. */
export function progress(): number {
  const wanted = [...received.keys()].reduce((sum, name) => sum + (sizes?.[name] ?? 0), 0);
  return wanted ? [...received.values()].reduce((sum, bytes) => sum + bytes, 0) / wanted : 0;
}

async function request(name: string): Promise<Response> {
  const response = await fetch(new URL(name, import.meta.url));
  if (!response.ok) throw new Error(`${name} gave status ${response.status}.`);
  return response;
}

/** The files are compressed beforehand, since a static host need not compress them. */
async function unpack(name: string): Promise<Uint8Array> {
  received.set(name, 0);
  sizes ??= await (await request("sizes.json")).json();
  const counter = new TransformStream({
    transform(chunk, next) {
      received.set(name, (received.get(name) ?? 0) + chunk.length);
      downloads.dispatchEvent(new Event("change"));
      next.enqueue(chunk);
    },
  });
  const body = (await request(`${name}.packed`)).body?.pipeThrough(counter);
  const plain = new Response(body?.pipeThrough(new DecompressionStream("gzip")));
  return new Uint8Array(await plain.arrayBuffer());
}

/** Share one attempt among all callers. A failure is forgotten, so that the next call retries. */
export function once<T>(kept: Map<string, Promise<T>>, key: string, make: () => Promise<T>) {
  const attempt = kept.get(key) ?? make();
  kept.set(key, attempt);
  attempt.catch(() => kept.delete(key));
  return attempt;
}

export function download(name: string): Promise<Uint8Array> {
  const file = once(files, name, () => unpack(name));
  file.catch(() => received.delete(name));
  return file;
}

export async function downloadJson<T>(name: string): Promise<T> {
  return JSON.parse(new TextDecoder().decode(await download(name)));
}
