import { spawn } from 'node:child_process';
import { Socket } from 'node:net';

/** The processes and files that must not outlive this process. */
export interface CleanupList {
  /** The processes to kill. A negative ID is a process group. */
  readonly pids: readonly number[];
  /** The files and directories to remove recursively. */
  readonly paths: readonly string[];
  /** The directories to remove, in this order, if they are empty. */
  readonly directories: readonly string[];
}

export interface CleanupProcess {
  /** Replaces the list of things to clean up. */
  update(list: CleanupList): void;
  /** Stops the cleanup process without cleaning anything up. */
  stop(): Promise<void>;
}

// The script is a string instead of a module, so that it runs the same way from the sources and from the bundle.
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
 * Starts a small process that cleans up when its stdin pipe closes. The kernel closes that pipe however this process
 * ends, so this covers exits, crashes and every signal, including SIGKILL, without a signal handler.
 */
export function startCleanupProcess(): CleanupProcess {
  const child = spawn(process.execPath, ['-e', SCRIPT], {
    // In its own session, the child does not receive signals that are sent to our process group.
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
    env: { ...process.env, NODE_OPTIONS: '' },
  });
  const ended = new Promise((resolve) => child.on('exit', resolve).on('error', resolve));
  // Ignore pipe errors. The cleanup process is only a fallback, and a normal stop cleans up without it.
  child.stdin.on('error', () => undefined);
  child.unref();
  if (child.stdin instanceof Socket) child.stdin.unref();
  return {
    update(list) {
      child.stdin.write(`${JSON.stringify(list)}\n`);
    },
    async stop() {
      child.ref();
      child.kill('SIGKILL');
      await ended;
    },
  };
}
