import { stat } from 'node:fs/promises';
import { pause } from '../kube/abort.js';
import { errnoOf } from '../kube/errors.js';

const POLL_MS = 500;
/** A file that has stood still for this long is taken to be written whole. */
const DEBOUNCE_MS = 150;

/** Follows symlinks, so a swap anywhere on the way shows as another file. A pipe never changes. */
async function versionOf(file: string): Promise<string> {
  try {
    const stats = await stat(file, { bigint: true });
    return stats.isFile() ? [stats.dev, stats.ino, stats.size, stats.mtimeNs, stats.ctimeNs].join() : 'no file';
  } catch (error) {
    return errnoOf(error);
  }
}

/** Says when the config file is to be read again. It polls, since file events miss symlink swaps and some mounts. */
export class ReloadTrigger {
  private version: string | undefined;
  private isRequested = false;

  constructor(private readonly file: string) {}

  /** Call it before the file is first read, so that no change falls between the two. */
  async start(): Promise<void> {
    this.version = await versionOf(this.file);
  }

  request(): void {
    this.isRequested = true;
  }

  /** Why the next reload is due, or undefined once the signal has aborted. What piles up meanwhile counts once. */
  async next(signal: AbortSignal): Promise<string | undefined> {
    for (let last = this.version; ;) {
      await pause(last === this.version ? POLL_MS : DEBOUNCE_MS, signal).catch(() => undefined);
      if (signal.aborted) return undefined;
      const now = await versionOf(this.file);
      if (now === last && (this.isRequested || now !== this.version)) {
        const reason = this.isRequested ? 'SIGHUP' : 'the file has changed';
        this.version = now;
        this.isRequested = false;
        return reason;
      }
      last = now;
    }
  }
}
