import { spawn, type ChildProcess } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';
import { fileURLToPath } from 'node:url';

const PROBE = fileURLToPath(new URL('probe.cjs', import.meta.url));

export interface Usage {
  readonly cpuSeconds: number;
  readonly peakMiB: number;
  readonly residentMiB: number;
  readonly heapMiB: number;
}

/** `vcsync run` or `vcsync operator`, as a process of its own with its default settings. */
export class Syncer {
  private readonly startedAtMs = performance.now();
  private readonly child: ChildProcess;
  private readonly exited: Promise<unknown>;
  private readonly events = new EventEmitter();
  private readonly caughtUpTenants = new Set<string>();

  constructor(args: readonly string[], { program, nodeFlags }: { program: string; nodeFlags: readonly string[] }) {
    this.child = spawn(process.execPath, [...nodeFlags, '--require', PROBE, program, ...args], {
      stdio: ['ignore', 'inherit', 'pipe', 'ipc'],
    });
    this.exited = once(this.child, 'close');
    createInterface({ input: this.child.stderr as Readable }).on('line', (line) => {
      if (line.includes('"caught up"'))
        this.events.emit('caughtUp', this.caughtUpTenants.add((JSON.parse(line) as { tenant: string }).tenant));
      else if (!/^\{"level":"(info|warn)"/.test(line)) console.error(line);
    });
  }

  /** Returns the seconds from process start until that many tenants have finished their initial sync. */
  async caughtUp(tenants = 1): Promise<number> {
    while (this.caughtUpTenants.size < tenants) await this.unlessExited(once(this.events, 'caughtUp'));
    return (performance.now() - this.startedAtMs) / 1000;
  }

  /** Returns the process's resource usage. With `collect`, it runs a full garbage collection first. */
  async usage(collect = false): Promise<Usage> {
    this.child.send({ collect });
    return ((await this.unlessExited(once(this.child, 'message'))) as [Usage])[0];
  }

  async stop(signal: NodeJS.Signals = 'SIGTERM'): Promise<void> {
    this.child.kill(signal);
    await this.exited;
  }

  private async unlessExited<T>(promise: Promise<T>): Promise<T> {
    const result = await Promise.race([promise, this.exited.then(() => undefined)]);
    if (result === undefined) throw new Error('vcsync has ended');
    return result;
  }
}
