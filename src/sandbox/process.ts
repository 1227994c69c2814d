import { spawn } from 'node:child_process';
import { closeSync, fstatSync, openSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { SandboxError } from './errors.js';

export type StopSignal = 'SIGTERM' | 'SIGKILL';

export interface SpawnOptions {
  /** The name of the process in messages. */
  readonly title: string;
  readonly program: string;
  readonly args: readonly string[];
  /** The whole environment. Nothing is inherited, so the user's proxy and `ETCD_*` settings have no effect. */
  readonly env?: NodeJS.ProcessEnv;
  /** Output is appended here. */
  readonly logFile: string;
}

export interface RunningProcess {
  readonly title: string;
  readonly pid: number | undefined;
  /** Resolves with a description of how the process ended. Never rejects. */
  readonly ended: Promise<string>;
  /** The output of this run. */
  log(): Promise<string>;
  /** Stops the process, and resolves when it has ended. If it ignores SIGTERM, it gets SIGKILL. */
  stop(signal?: StopSignal): Promise<void>;
}

/** The program could not bind its port. */
export class PortTakenError extends SandboxError {}

/** The value of `ended` for a program that succeeded. */
export const SUCCEEDED = 'exited with status 0';

const GRACE_MS = 20_000;
const READY_TIMEOUT_MS = 120_000;
const POLL_MS = 50;

export function spawnLogged({ title, program, args, env = {}, logFile }: SpawnOptions, cwd: string): RunningProcess {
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

/** Waits until `isReady` returns true. Otherwise it stops the process, and throws an error with the end of its log. */
export async function untilReady(
  running: RunningProcess,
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

export async function failureOf(running: RunningProcess, problem: string): Promise<SandboxError> {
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
