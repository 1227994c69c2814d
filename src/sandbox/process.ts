import { spawn } from 'node:child_process';
import { closeSync, fstatSync, openSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { SandboxError } from './errors.js';

export type StopSignal = 'SIGTERM' | 'SIGKILL';

export interface Command {
  /** What messages call it. */
  readonly title: string;
  readonly program: string;
  readonly args: readonly string[];
  /** The whole environment. Nothing is inherited, so the user's proxy and `ETCD_*` settings have no effect. */
  readonly env?: NodeJS.ProcessEnv;
  /** Output is appended here. */
  readonly logFile: string;
}

export interface Running {
  readonly title: string;
  readonly pid: number | undefined;
  /** Resolves with how it ended, in words. Never rejects. */
  readonly ended: Promise<string>;
  /** The output of this run. */
  log(): Promise<string>;
  /** Resolves once it has ended. A SIGTERM that is not heeded is followed by SIGKILL. */
  stop(signal?: StopSignal): Promise<void>;
}

/** The program could not bind its port. */
export class PortTakenError extends SandboxError {}

/** What `ended` gives for a program that did its job. */
export const SUCCEEDED = 'exited with status 0';

const GRACE_MS = 20_000;
const READY_TIMEOUT_MS = 120_000;
const POLL_MS = 50;

export function spawnLogged({ title, program, args, env = {}, logFile }: Command, cwd: string): Running {
  const output = openSync(logFile, 'a', 0o600);
  const logStart = fstatSync(output).size;
  // Detached, so that Ctrl-C reaches only us, and we decide when the servers stop.
  const child = spawn(program, args, { cwd, env, detached: true, stdio: ['ignore', output, output] });
  closeSync(output);
  const ended = new Promise<string>((resolve) => {
    child.on('error', (error) => resolve(`could not be run (${error.message})`));
    child.on('exit', (code, signal) => resolve(signal ? `was ended by ${signal}` : `exited with status ${code ?? 0}`));
  });
  return {
    title,
    pid: child.pid,
    ended,
    log: async () => (await readFile(logFile).catch(() => Buffer.alloc(0))).subarray(logStart).toString(),
    async stop(signal = 'SIGKILL') {
      if (child.pid !== undefined) child.kill(signal);
      const escalation = setTimeout(() => child.kill('SIGKILL'), GRACE_MS);
      await ended;
      clearTimeout(escalation);
    },
  };
}

/** Waits until `isReady` holds. If it never does, the program is ended, and the error shows the tail of its log. */
export async function untilReady(
  running: Running,
  isReady: () => Promise<boolean>,
  signal: AbortSignal,
): Promise<void> {
  const deadline = Date.now() + READY_TIMEOUT_MS;
  let problem: string | undefined;
  while (problem === undefined) {
    const outcome = await Promise.race([running.ended, isReady()]);
    signal.throwIfAborted();
    if (outcome === true) return;
    if (outcome !== false) problem = outcome;
    else if (Date.now() > deadline) problem = `was not ready after ${READY_TIMEOUT_MS / 1000} s`;
    else await sleep(POLL_MS);
  }
  await running.stop();
  const failure = await failureOf(running, problem);
  signal.throwIfAborted();
  throw failure;
}

export async function failureOf(running: Running, problem: string): Promise<SandboxError> {
  const log = await running.log();
  const message = withTail(`${running.title} ${problem}`, log);
  return log.includes('address already in use') ? new PortTakenError(message) : new SandboxError(message);
}

/** A message, followed by the last lines of a program's output. */
export function withTail(message: string, output: string): string {
  const lines = output.split('\n').filter((line) => line.trim() !== '');
  if (lines.length === 0) return message;
  return [`${message}. Its log ends:`, ...lines.slice(-15).map((line) => `  ${line.slice(0, 500)}`)].join('\n');
}
