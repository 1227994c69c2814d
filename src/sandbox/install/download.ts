import { createHash } from 'node:crypto';
import { createWriteStream } from 'node:fs';
import { basename } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { messageOf, SandboxError } from '../errors.js';
import type { InstallContext } from './context.js';

export interface Checksum {
  readonly algorithm: 'sha256' | 'sha512';
  readonly hex: string;
}

/** Fetches a small text file. */
export function downloadText(url: string, { signal }: InstallContext): Promise<string> {
  return fetching(url, signal, (response) => response.text());
}

/**
 * Downloads a file, and throws unless it is complete and matches the checksum. After an error, the caller removes the
 * file.
 */
export async function downloadFile(
  url: string,
  path: string,
  checksum: Checksum,
  { progress, signal }: InstallContext,
): Promise<void> {
  const hash = createHash(checksum.algorithm);
  progress?.(`Downloading ${url}`);
  await fetching(url, signal, async (response) => {
    const report = reporter(basename(url), Number(response.headers.get('content-length')), progress);
    await pipeline(async function* () {
      for await (const chunk of (response.body ?? []) as AsyncIterable<Uint8Array>) {
        hash.update(chunk);
        report(chunk.length);
        yield chunk;
      }
    }, createWriteStream(path));
  });
  const actual = hash.digest('hex');
  if (actual !== checksum.hex.toLowerCase()) {
    throw new SandboxError(
      `${url} does not match its published ${checksum.algorithm} checksum (expected ${checksum.hex}, got ${actual}); nothing was installed`,
    );
  }
}

/** `fetch` follows redirects, and gives up on a connection that has been silent for five minutes. */
async function fetching<T>(
  url: string,
  signal: AbortSignal | undefined,
  read: (response: Response) => Promise<T>,
): Promise<T> {
  try {
    const response = await fetch(url, { signal: signal ?? null });
    if (response.ok) return await read(response);
    await response.body?.cancel();
    throw new Error(`the server answered ${response.status}`);
  } catch (error) {
    signal?.throwIfAborted();
    // `fetch` itself says only "fetch failed" or "terminated".
    const cause = error instanceof Error ? (error.cause ?? error) : error;
    throw new SandboxError(`cannot download ${url}: ${messageOf(cause) || messageOf(error)}`, { cause: error });
  }
}

/** Reports each tenth of the file, or each 10 MB where its size is unknown. */
function reporter(name: string, totalBytes: number, progress: InstallContext['progress']): (bytes: number) => void {
  const megabytes = (bytes: number): string => `${(bytes / 1e6).toFixed(1)} MB`;
  let receivedBytes = 0;
  let reported = 0;
  return (bytes) => {
    receivedBytes += bytes;
    const step = Math.floor(totalBytes > 0 ? (receivedBytes * 10) / totalBytes : receivedBytes / 1e7);
    if (step === reported) return;
    reported = step;
    progress?.(`${name}: ${totalBytes > 0 ? `${step * 10}% of ${megabytes(totalBytes)}` : megabytes(receivedBytes)}`);
  };
}
