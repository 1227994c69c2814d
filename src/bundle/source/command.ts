import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { constants } from 'node:fs';
import { access } from 'node:fs/promises';
import { delimiter, isAbsolute, join } from 'node:path';
import { errnoOf } from '../../kube/errors.js';
import { SourceError } from './errors.js';
import { rendererMemoryMib, watchMemory } from './render/memory-limit.js';
import { queueDownload, queueRender } from './render/render-queue.js';

export interface SourceContext {
  readonly env: NodeJS.ProcessEnv;
  readonly signal: AbortSignal;
  /** Set for a chart that is known to generate no random value. It is then rendered only once. */
  readonly isChartDeterministic?: boolean;
}

export interface ExternalCommand {
  readonly program: 'git' | 'helm' | 'kustomize';
  readonly args: readonly string[];
  /** The complete environment of the program. Nothing is inherited. */
  readonly env: NodeJS.ProcessEnv;
  readonly input?: string;
  readonly timeoutMs: number;
  /** Set if Helm only reads a repository. Such a command does not wait for the renderers. */
  readonly isDownload?: boolean;
  /** Returns the cause to report if the output exceeds its limit. */
  readonly describeExcess?: ((limitMib: number) => string) | undefined;
  /** Builds the error message from standard error, or from another cause. */
  readonly explain: (cause: string, stdout?: string) => string | Promise<string>;
}

/** A renderer's output becomes the bundle's manifests, so it has the same limit. */
const MAX_OUTPUT_MIB = 32;
const MAX_STDERR_LENGTH = 64 * 1024;

export async function findExecutable(program: string, { PATH = '' }: NodeJS.ProcessEnv): Promise<string> {
  for (const folder of PATH.split(delimiter).filter((one) => isAbsolute(one))) {
    const path = join(folder, program);
    if (
      await access(path, constants.X_OK).then(
        () => true,
        () => false,
      )
    )
      return path;
  }
  throw new SourceError(`this source needs ${program}, which is not on PATH`);
}

function killGroup(pid: number | undefined): void {
  try {
    if (pid !== undefined) process.kill(-pid, 'SIGKILL');
  } catch {
    // The process has already exited.
  }
}

/** Runs a program and returns its standard output. A renderer is queued, and its timeout starts when it does. */
export async function outputOf(command: ExternalCommand, context: SourceContext): Promise<string> {
  if (command.program === 'git') return run(command, context);
  return (command.isDownload ? queueDownload : queueRender)(async () => run(command, context), context.signal);
}

/**
 * The program runs in its own process group, so it cannot prompt on a terminal, and its children are killed with it.
 */
async function run(command: ExternalCommand, { env, signal }: SourceContext): Promise<string> {
  const { program, args, input, timeoutMs, explain } = command;
  const path = await findExecutable(program, env);
  signal.throwIfAborted();
  const memoryMib = program === 'git' ? undefined : rendererMemoryMib();
  // Both renderers are Go programs. This makes them collect garbage before they reach the limit.
  const memoryEnv = memoryMib === undefined ? {} : { GOMEMLIMIT: `${Math.floor(memoryMib * 0.8)}MiB` };
  // Run in the root folder, so that the program finds no local config files.
  const child = spawn(path, args, { env: { ...command.env, ...memoryEnv }, cwd: '/', detached: true });
  if (child.pid === undefined) {
    // When no file descriptor is left, the child has no pipes, so handle this before they are used.
    const [error] = (await once(child, 'error')) as [Error];
    throw new SourceError(await explain(`${program} cannot be started (${errnoOf(error)})`));
  }
  const chunks: Buffer[] = [];
  let outputBytes = 0;
  let stderr = '';
  let killReason: string | undefined;
  const stop = (why: string): void => {
    killReason ??= why;
    killGroup(child.pid);
    // A descendant that has left the group may hold the pipes open.
    child.stdout.destroy();
    child.stderr.destroy();
  };
  child.stdout.on('data', (chunk: Buffer) => {
    chunks.push(chunk);
    outputBytes += chunk.length;
    if (outputBytes > MAX_OUTPUT_MIB * 2 ** 20)
      stop(
        command.describeExcess?.(MAX_OUTPUT_MIB) ??
          `${program} wrote more than ${MAX_OUTPUT_MIB} MiB; split the bundle`,
      );
  });
  child.stderr.setEncoding('utf8').on('data', (text: string) => {
    if (stderr.length < MAX_STDERR_LENGTH) stderr += text;
  });
  child.stdin.on('error', () => undefined).end(input);
  const interrupt = (): void => stop('interrupted');
  const timer = setTimeout(() => stop(`${program} did not finish within ${timeoutMs / 1000}s`), timeoutMs);
  const remedy = command.isDownload ? 'the index or the archive is too large' : 'split the bundle';
  const onExcess = (isAlone: boolean): void =>
    stop(
      `${program}${isAlone ? '' : ' and the renderers beside it'} needed more than ${memoryMib} MiB of memory; ${remedy}`,
    );
  const stopWatching = memoryMib === undefined ? undefined : watchMemory(child.pid, memoryMib, onExcess);
  signal.addEventListener('abort', interrupt);
  const status = await new Promise<number | string | null>((resolve) => {
    child.on('close', (code, killer) => resolve(code ?? killer));
  });
  clearTimeout(timer);
  stopWatching?.();
  signal.removeEventListener('abort', interrupt);
  signal.throwIfAborted();
  if (status === 0 && killReason === undefined) return Buffer.concat(chunks).toString();
  if (killReason !== undefined) throw new SourceError(await explain(killReason));
  const stdout = Buffer.concat(chunks).toString('utf8', 0, MAX_STDERR_LENGTH);
  throw new SourceError(await explain(stderr.trim() || `${program} ended with ${String(status)}`, stdout));
}
