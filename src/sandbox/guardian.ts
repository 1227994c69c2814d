import { spawn } from 'node:child_process';
import { Socket } from 'node:net';

/** What must not outlive this process. */
export interface Remains {
  /** Killed. A negative id is a process group. */
  readonly pids: readonly number[];
  /** Removed, with all that they hold. */
  readonly paths: readonly string[];
  /** Removed in this order, if they are empty. */
  readonly directories: readonly string[];
}

export interface Guardian {
  /** Replaces what the guardian would clear away. */
  watch(remains: Remains): void;
  /** Ends the guardian, and leaves everything as it is. */
  dismiss(): Promise<void>;
}

// Text, not a module, so that it runs the same from the sources and from the bundle.
const SCRIPT = `
const fs = require('node:fs');
const attempt = (step) => { try { step(); } catch {} };
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => {});
let remains = { pids: [], paths: [], directories: [] };
require('node:readline').createInterface({ input: process.stdin })
  .on('line', (line) => attempt(() => { remains = JSON.parse(line); }))
  .on('close', () => {
    for (const pid of remains.pids) attempt(() => process.kill(pid, 'SIGKILL'));
    for (const path of remains.paths) attempt(() => fs.rmSync(path, { recursive: true, force: true, maxRetries: 5 }));
    for (const path of remains.directories) attempt(() => fs.rmdirSync(path));
  });
`;

/**
 * Starts a small process that cleans up when its pipe from us closes. The kernel closes that pipe however we end, so
 * this covers exits, crashes and every signal, SIGKILL included, with no signal handler in the caller's process.
 */
export function startGuardian(): Guardian {
  const child = spawn(process.execPath, ['-e', SCRIPT], {
    // A session of its own keeps it out of reach of a signal sent to our process group.
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
    env: { ...process.env, NODE_OPTIONS: '' },
  });
  const ended = new Promise((resolve) => child.on('exit', resolve).on('error', resolve));
  // The guardian is only a fallback: an orderly stop cleans up without it.
  child.stdin.on('error', () => undefined);
  child.unref();
  if (child.stdin instanceof Socket) child.stdin.unref();
  return {
    watch(remains) {
      child.stdin.write(`${JSON.stringify(remains)}\n`);
    },
    async dismiss() {
      child.ref();
      child.kill('SIGKILL');
      await ended;
    },
  };
}
