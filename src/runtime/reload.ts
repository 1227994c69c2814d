import { stat } from 'node:fs/promises';
import { pause } from '../kube/abort.js';
import { errnoOf } from '../kube/errors.js';

const POLL_MS = 500;
/** A changed file is read only after it has stayed the same for this long, so that it is not read half written. */
const DEBOUNCE_MS = 150;

/** Identifies the file's version. It follows symlinks, so swapping one counts as a change. A pipe never changes. */
async function versionOf(file: string): Promise<string> {
  try {
    const stats = await stat(file, { bigint: true });
    return stats.isFile() ? [stats.dev, stats.ino, stats.size, stats.mtimeNs, stats.ctimeNs].join() : 'no file';
  } catch (error) {
    return errnoOf(error);
  }
}

/** Signals when to reload the config file. It polls, because file events miss symlink swaps and some mounts. */
export class ReloadTrigger {
  private version: string | undefined;
  private isRequested = false;

  constructor(private readonly file: string) {}

  /** Call this before the file is first read, so that no change is missed. */
  async start(): Promise<void> {
    this.version = await versionOf(this.file);
  }

  request(): void {
    this.isRequested = true;
  }

  /**
   * Waits for the next reload and returns its reason, or undefined if the signal aborts. Several changes count as one.
   */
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
