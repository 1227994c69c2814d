import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { PassThrough, Readable } from 'node:stream';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { expect, onTestFinished } from 'vitest';
import type * as Program from '../../src/cli/program.js';

const BUILT = fileURLToPath(new URL('../../dist/vcsync.js', import.meta.url));
const FAST_TLS = fileURLToPath(new URL('fast-tls.cjs', import.meta.url));
const { runProgram }: typeof Program = await import(new URL('program.js', pathToFileURL(BUILT)).href);

export interface Result {
  status: number;
  stdout: string;
  stderr: string;
  /** Standard output, parsed. */
  readonly json: any;
}

/** Runs one command of the built program in this process. The program keeps no state outside a command, so each is a fresh start. */
export async function vcsync(
  args: string[],
  options: { stdin?: string; env?: NodeJS.ProcessEnv } = {},
): Promise<Result> {
  const output = { stdout: '', stderr: '' };
  const sink = (name: keyof typeof output) =>
    new PassThrough().setEncoding('utf8').on('data', (text: string) => (output[name] += text));
  const stop = new AbortController();
  const stdin = Readable.from([Buffer.from(options.stdin ?? '')]);
  const env = { PATH: process.env.PATH, ...options.env };
  const status = await runProgram(args, {
    stdin,
    stdout: sink('stdout'),
    stderr: sink('stderr'),
    env,
    signal: stop.signal,
  });
  stop.abort();
  await new Promise(setImmediate);
  return {
    status,
    ...output,
    get json() {
      return JSON.parse(output.stdout);
    },
  };
}

export type Process = ReturnType<typeof spawnVcsync>;

/** Starts the built program as a process of its own. It is killed when the test ends. */
export function spawnVcsync(args: string[], env: NodeJS.ProcessEnv = {}) {
  const child = spawn(process.execPath, ['--require', FAST_TLS, BUILT, ...args], {
    env: { PATH: process.env.PATH, ...env },
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  const output = { stdout: '', stderr: '' };
  child.stdout.setEncoding('utf8').on('data', (text: string) => (output.stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text: string) => (output.stderr += text));
  const exited = once(child, 'close').then(([status]) => status as number | null);
  const stop = async (signal: NodeJS.Signals = 'SIGKILL') => {
    child.kill(signal);
    return exited;
  };
  onTestFinished(async ({ task }) => {
    await stop();
    if (task.result?.state === 'fail') console.log(output.stderr.slice(-6000));
  });
  const logs = (): any[] =>
    output.stderr
      .split('\n')
      .slice(0, -1)
      .filter((line) => line.startsWith('{'))
      .map((line) => JSON.parse(line));
  /** Asks the listener, for a config with `listen: 127.0.0.1:0`. */
  const fetchPath = async (path: string) => {
    await expect.poll(() => logs().some(({ msg }) => msg === 'started')).toBe(true);
    const response = await fetch(`http://127.0.0.1:${logs().find(({ msg }) => msg === 'started').listen.port}${path}`);
    return { status: response.status, text: await response.text() };
  };
  return { child, output, exited, stop, logs, fetch: fetchPath };
}
