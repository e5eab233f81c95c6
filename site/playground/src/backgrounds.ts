/** What plays behind the robot: one of the package's clips, or the reader's picture or camera. */

import { type Picture, SIZE } from "./camera";
import { download } from "./downloads";

const LARGEST_PICTURE = 30e6; // bytes; a video is streamed, so it may be of any size

export interface Background {
  at(step: number): Picture;
  /** A video or a camera stops while nobody is watching. */
  setPlaying?(playing: boolean): void;
  close?(): void;
}

/** Its message is a sentence for the reader. */
export class Refusal extends Error {}

/** A clip plays forwards and then backwards, as in training. */
export async function clip(name: string): Promise<Background> {
  const pixels = await download(`${name}.clip`);
  const length = 3 * SIZE * SIZE;
  const period = 2 * (pixels.length / length - 1);
  return {
    at(step) {
      const moment = Math.min(step % period, period - (step % period));
      return pixels.subarray(moment * length, (moment + 1) * length);
    },
  };
}

const scratch = new OffscreenCanvas(SIZE, SIZE).getContext("2d", { willReadFrequently: true });

/** The central square of a picture, shrunk to a frame's size. */
function shrunk(source: CanvasImageSource, width: number, height: number): Picture {
  if (!scratch) throw new Refusal("This browser cannot draw your picture.");
  const side = Math.min(width, height);
  scratch.fillRect(0, 0, SIZE, SIZE); // black, behind anything transparent
  scratch.imageSmoothingQuality = "high";
  scratch.drawImage(source, (width - side) / 2, (height - side) / 2, side, side, 0, 0, SIZE, SIZE);
  const { data } = scratch.getImageData(0, 0, SIZE, SIZE);
  return Uint8Array.from(data.filter((_, place) => place % 4 < 3));
}

async function photo(file: File): Promise<Background> {
  if (file.size > LARGEST_PICTURE) {
    throw new Refusal(`${file.name} is too large: a picture may have up to 30 MB.`);
  }
  const bitmap = await createImageBitmap(file);
  const picture = shrunk(bitmap, bitmap.width, bitmap.height);
  bitmap.close();
  return { at: () => picture };
}

async function filmed(source: File | MediaStream): Promise<Background> {
  const video = Object.assign(document.createElement("video"), { muted: true, loop: true });
  video.playsInline = true;
  if (source instanceof File) video.src = URL.createObjectURL(source);
  else video.srcObject = source;
  const firstFrame = new Promise((arrived) => video.requestVideoFrameCallback(arrived));
  await video.play();
  if (!video.videoWidth) throw new Error("It has sound only.");
  await firstFrame; // until then it would be drawn black
  return {
    at: () => shrunk(video, video.videoWidth, video.videoHeight),
    setPlaying: (playing) => (playing ? video.play().catch(() => {}) : video.pause()),
    close() {
      video.pause();
      if (source instanceof File) URL.revokeObjectURL(video.src);
      else for (const track of source.getTracks()) track.stop();
    },
  };
}

export async function fromFile(file: File): Promise<Background> {
  try {
    return await (file.type.startsWith("video/") ? filmed(file) : photo(file));
  } catch (error) {
    if (error instanceof Refusal) throw error;
    throw new Refusal(`${file.name} is not a picture or a video that this browser can open.`);
  }
}

export async function fromWebcam(): Promise<Background> {
  try {
    return await filmed(await navigator.mediaDevices.getUserMedia({ video: true }));
  } catch {
    throw new Refusal("The browser gave no camera, so the background stays as it was.");
  }
}
