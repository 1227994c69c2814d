// When the connection of an exec is cut, the command sees an ordinary end of its input. Frames let it tell the two
// apart: each is a line with a length, and then that many bytes. The length 0 marks the true end.
import type { Chunks } from './command.js';

const FRAME_BYTES = 2 ** 20;

/** A shell script that copies the content of frames to its output. It fails if the input stops before the last frame. */
export const READ_FRAMES_SCRIPT =
  'while read -r length; do [ "$length" = 0 ] && exit 0; head -c "$length" || exit 1; done; ' +
  'echo "the input was cut off" >&2; exit 1';

/** Joins small chunks, because the script starts a process for each frame. */
export async function* inFrames(chunks: Chunks): AsyncGenerator<Uint8Array> {
  let pending: Uint8Array[] = [];
  let length = 0;
  const takeFrame = (): Uint8Array => {
    const frame = Buffer.concat([Buffer.from(`${length}\n`), ...pending]);
    [pending, length] = [[], 0];
    return frame;
  };
  for await (const chunk of chunks) {
    const bytes = typeof chunk === 'string' ? Buffer.from(chunk) : chunk;
    pending.push(bytes);
    length += bytes.length;
    if (length >= FRAME_BYTES) yield takeFrame();
  }
  if (length > 0) yield takeFrame();
  yield takeFrame();
}
