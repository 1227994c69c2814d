import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { posix } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { createGunzip } from 'node:zlib';
import { Parser } from 'tar';
import { explainError } from '../../../kube/errors.js';
import { causeLine, SourceError } from '../errors.js';

/** Helm has the same limit. */
const MAX_UNPACKED_MIB = 100;

export async function digestOfFile(path: string): Promise<string> {
  const digest = createHash('sha256');
  for await (const chunk of createReadStream(path)) digest.update(chunk as Buffer);
  return digest.digest('hex');
}

/**
 * Reads a chart's archive to its end, and returns those of the wanted files that it has. Their paths are relative to the
 * chart. Throws if the archive is damaged or is not a chart. `label` names the archive in messages.
 */
export async function readArchive(
  archive: string,
  label: string,
  wanted: readonly string[],
): Promise<Map<string, Buffer>> {
  const chunksByPath = new Map<string, Buffer[]>();
  const parser = new Parser({
    strict: true,
    zstd: false,
    onReadEntry: (entry) => {
      const path = posix.normalize(entry.path.slice(entry.path.indexOf('/') + 1));
      if (entry.type === 'File' && (path === 'Chart.yaml' || wanted.includes(path))) {
        const chunks: Buffer[] = [];
        chunksByPath.set(path, chunks);
        entry.on('data', (chunk) => chunks.push(chunk));
      }
      entry.resume();
    },
  });
  let parseError: Error | undefined;
  parser.on('error', (error: Error) => (parseError ??= error));
  // The parser would collect whatever follows the end of the tar file in memory.
  let hasEnded = false;
  parser.on('eof', () => (hasEnded = true));
  const parse = async (unpacked: AsyncIterable<Buffer>): Promise<void> => {
    let sizeBytes = 0;
    for await (const chunk of unpacked) {
      // The parser would unpack a second layer of compression by itself, and that would not be counted.
      if (sizeBytes === 0 && chunk[0] === 0x1f && chunk[1] === 0x8b) throw new Error('it is compressed twice');
      sizeBytes += chunk.length;
      if (sizeBytes > MAX_UNPACKED_MIB * 2 ** 20)
        throw new SourceError(`${label} is larger than ${MAX_UNPACKED_MIB} MiB when it is unpacked`);
      if (!hasEnded) parser.write(chunk);
      if (parseError) throw parseError;
    }
    parser.end();
    if (parseError) throw parseError;
    if (!chunksByPath.has('Chart.yaml')) throw new Error('it has no Chart.yaml');
  };
  let firstError: unknown;
  await pipeline(createReadStream(archive), createGunzip(), async (unpacked) =>
    parse(unpacked as AsyncIterable<Buffer>).catch((error: unknown) => {
      // `pipeline` would report only that its streams were aborted.
      firstError = error;
      throw error;
    }),
  ).catch((error: unknown) => (firstError ??= error));
  if (firstError instanceof SourceError) throw firstError;
  if (firstError)
    throw new SourceError(`${label} is damaged, or is not a chart: ${causeLine(explainError(firstError))}`);
  return new Map([...chunksByPath].map(([path, chunks]) => [path, Buffer.concat(chunks)]));
}
