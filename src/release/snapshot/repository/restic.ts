// Runs restic through a `Shell`, such as that of a Job's Pod.
//
// The credentials are sent once, on a standard input, and are kept in files. So they are in no argument and no Pod's
// spec, and a Job outside the release's namespace needs no copy of the Secret. restic's output comes back to the
// command, which redacts it, and never goes to a Pod's log.
import * as z from 'zod';
import { tryParseJson } from '../../../json/text.js';
import type { Part } from '../format.js';
import {
  collectOutput,
  type Chunks,
  type CommandOptions,
  type CommandOutput,
  type CommandResult,
} from '../jobs/command.js';
import { withWholeOutput } from '../jobs/whole-output.js';
import { EXEC_IN_ROOT_SCRIPT, PREPARE_ROOT_SCRIPT } from './chroot.js';
import { EXIT_CODE, failureOf, RepositoryError } from './failure.js';
import { FILE_VARIABLES, type RepositorySettings } from './settings.js';

export interface Shell {
  readonly run: (options: CommandOptions) => CommandOutput;
  /** An existing folder for the credentials, which only this shell can read. */
  readonly privateFolder: string;
  /** If set, restic runs under chroot in this folder, where it has no shell and no `passwordFile`. */
  readonly rootFolder?: string | undefined;
}

export interface ResticOptions {
  /** restic passes it on to the program of `--stdin-from-command`, as file descriptor 3. */
  readonly stdin?: Chunks;
  readonly timeoutMs?: number;
  /** Appended to the password for this run. */
  readonly passwordSuffix?: string;
}

export interface ResticTimeouts {
  /** restic retries a request for 15 minutes, doubling its pause. A pause of this length ends the run instead. */
  readonly maxRetryPauseMs: number;
  readonly lockWaitSeconds: number;
}

const DEFAULT_TIMEOUTS: ResticTimeouts = { maxRetryPauseMs: 10_000, lockWaitSeconds: 120 };

/** It notes its process ID, so that a Pod that is stopped can let restic remove its lock. */
const START_SCRIPT = '. "$1/env"; echo $$ >>"$1/pids"; export RESTIC_PASSWORD="$RESTIC_PASSWORD$2"; shift 2';

const summarySchema = z.object({
  snapshot_id: z.string(),
  total_bytes_processed: z.number(),
  data_added_packed: z.number(),
});

const quoted = (text: string): string => `'${text.replaceAll("'", `'\\''`)}'`;

function runScript({ rootFolder }: Shell): string {
  if (rootFolder === undefined) return `${START_SCRIPT}; exec restic "$@" 3<&0 </dev/null`;
  return `${START_SCRIPT}; root=${quoted(rootFolder)}${EXEC_IN_ROOT_SCRIPT}`;
}

function setupScript({ privateFolder: folder, rootFolder }: Shell, { variables }: RepositorySettings): string {
  const write = (name: string, content: string): string =>
    `printf %s ${quoted(content)} >${quoted(`${folder}/${name}`)}`;
  const entries = Object.entries(variables);
  const exports = entries.map(
    ([key, value]) => `export ${key}=${quoted(FILE_VARIABLES.includes(key) ? `${folder}/${key}` : value)}`,
  );
  const files = entries.filter(([key]) => key === 'RESTIC_PASSWORD' || FILE_VARIABLES.includes(key));
  return [
    'set -e',
    'umask 077',
    ...(rootFolder === undefined ? [] : [`root=${quoted(rootFolder)}`, PREPARE_ROOT_SCRIPT]),
    ...files.map(([key, value]) => write(key, value)),
    write('env', exports.join('\n')),
    '',
  ].join('\n');
}

function longestRetryPauseMs(stderr: string): number {
  const pauses = [...stderr.matchAll(/returned error, retrying after (?:(\d+)m)?([\d.]+)s/g)];
  return Math.max(0, ...pauses.map(([, minutes = '0', seconds]) => (Number(minutes) * 60 + Number(seconds)) * 1000));
}

export class Restic {
  private constructor(
    private readonly shell: Shell,
    readonly settings: RepositorySettings,
    private readonly timeouts: ResticTimeouts,
  ) {}

  /** Hands the credentials to the shell. */
  static async setUp(shell: Shell, settings: RepositorySettings, timeouts = DEFAULT_TIMEOUTS): Promise<Restic> {
    const end = await collectOutput(shell.run({ command: ['sh', '-s'], stdin: [setupScript(shell, settings)] }));
    if (end.exitCode !== 0) throw failureOf(settings, end);
    return new Restic(shell, settings, timeouts);
  }

  get passwordFile(): string {
    return `${this.shell.privateFolder}/RESTIC_PASSWORD`;
  }

  /** Throws a `RepositoryError` if the repository keeps failing, or the timeout passes. */
  async *stream(args: readonly string[], { stdin, timeoutMs, passwordSuffix = '' }: ResticOptions = {}): CommandOutput {
    const { shell, settings, timeouts } = this;
    const giveUp = new AbortController();
    const onStderr = (stderr: string): void => {
      const lines = stderr.slice(0, stderr.lastIndexOf('\n') + 1);
      if (longestRetryPauseMs(lines) >= timeouts.maxRetryPauseMs)
        giveUp.abort(failureOf(settings, { exitCode: 1, stderr: lines }));
    };
    const onTimeout = (): void =>
      giveUp.abort(new RepositoryError(settings, 'unreachable', 'it gave no answer in time'));
    const timer = timeoutMs === undefined ? undefined : setTimeout(onTimeout, timeoutMs);
    const flags = [`--retry-lock=${timeouts.lockWaitSeconds}s`, '--quiet'];
    const command = ['sh', '-c', runScript(shell), 'sh', shell.privateFolder, passwordSuffix, ...flags, ...args];
    try {
      const options = { command, onStderr, signal: giveUp.signal };
      return yield* stdin ? shell.run({ ...options, stdin }) : withWholeOutput(shell.run, options);
    } finally {
      clearTimeout(timer);
    }
  }

  /** Returns the result, whatever the exit status is. */
  async attempt(args: readonly string[], options?: ResticOptions): Promise<CommandResult> {
    return collectOutput(this.stream(args, options));
  }

  /** Throws a `RepositoryError` unless restic succeeds. */
  async run(args: readonly string[], options?: ResticOptions): Promise<CommandResult> {
    const result = await this.attempt(args, options);
    if (result.exitCode !== 0) throw failureOf(this.settings, result);
    return result;
  }

  /** Runs `restic backup`. If some files could not be read, it still stores a part, and `unreadErrors` is their errors. */
  async backUp(args: readonly string[], options?: ResticOptions): Promise<{ part: Part; unreadErrors?: string }> {
    const result = await this.attempt(['backup', '--json', ...args], options);
    const summary = summarySchema.safeParse(tryParseJson(result.stdout.trim().split('\n').at(-1) ?? '')).data;
    if (!summary || ![0, EXIT_CODE.incomplete].includes(result.exitCode)) throw failureOf(this.settings, result);
    const part = {
      resticId: summary.snapshot_id,
      bytes: summary.total_bytes_processed,
      addedBytes: summary.data_added_packed,
    };
    return result.exitCode === 0 ? { part } : { part, unreadErrors: result.stderr };
  }
}
