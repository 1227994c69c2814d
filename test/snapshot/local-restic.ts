import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import type { CommandOptions, CommandOutput } from '../../src/release/snapshot/jobs/command.js';
import { Restic } from '../../src/release/snapshot/repository/restic.js';
import { parseSettings } from '../../src/release/snapshot/repository/settings.js';

/** Runs the real restic on this machine, as a Job would. `remove` deletes what the shells have left. */
export function localShells(programs: string) {
  const root = mkdtempSync(join(tmpdir(), 'vcsync-restic-'));
  const commands: string[] = [];

  async function* run(folder: string, { command, stdin, onStderr, signal }: CommandOptions): CommandOutput {
    commands.push(command.join(' '));
    const env = { PATH: programs + delimiter + process.env.PATH!, RESTIC_CACHE_DIR: join(folder, 'cache') };
    const child = spawn(command[0]!, command.slice(1), { env, detached: true });
    // restic is a child of the shell, and is in its process group.
    const kill = (): void => {
      if (child.exitCode === null && child.signalCode === null) process.kill(-child.pid!, 'SIGKILL');
    };
    const ended = once(child, 'close');
    let stderr = '';
    child.stderr.on('data', (chunk: Buffer) => {
      stderr += chunk.toString();
      onStderr?.(stderr);
    });
    signal?.addEventListener('abort', kill);
    pipeline(Readable.from(stdin ?? []), child.stdin).catch(() => undefined);
    try {
      yield* child.stdout;
      const [exitCode] = await ended;
      signal?.throwIfAborted();
      return { exitCode, stderr };
    } finally {
      kill();
    }
  }

  return {
    root,
    /** Every command line so far. */
    commands,
    /** Each has an empty cache, and gives up at restic's first retry. */
    async restic(variables: Record<string, string>): Promise<Restic> {
      const privateFolder = mkdtempSync(join(root, 'shell-'));
      const shell = { privateFolder, run: (options: CommandOptions) => run(privateFolder, options) };
      const settings = parseSettings('the Secret team-a/repository', variables);
      return Restic.setUp(shell, settings, { maxRetryPauseMs: 1, lockWaitSeconds: 0 });
    },
    remove: () => rmSync(root, { recursive: true, force: true }),
  };
}
