import { createReadStream } from 'node:fs';

/**
 * Returns a function that calls `onLine` for each complete line added to the file since the last call. Calls may
 * overlap.
 */
export function followLines(path: string, onLine: (line: string) => void): () => Promise<void> {
  let offset = 0;
  let reading = Promise.resolve();

  async function read(): Promise<void> {
    let unfinished = Buffer.alloc(0);
    for await (const chunk of createReadStream(path, { start: offset })) {
      const bytes = Buffer.concat([unfinished, chunk as Buffer]);
      const end = bytes.lastIndexOf('\n') + 1;
      for (const line of bytes.toString('utf8', 0, end).split('\n')) if (line !== '') onLine(line);
      offset += end;
      unfinished = bytes.subarray(end);
    }
  }

  return () => (reading = reading.then(read));
}
