import { applyOnce } from '../../commands/apply.js';
import { parseDuration } from '../../config/duration.js';
import { badFlag } from '../../yaml/input-error.js';
import { dnsLabelSchema } from '../../config/schema-parts.js';
import type { Io } from '../io.js';
import { Progress } from '../progress.js';
import { printReport, type OutputFormat } from '../report-text.js';
import { printError, readStdin } from '../terminal.js';

export interface ApplyFlags {
  readonly filename: readonly string[];
  readonly name: string;
  readonly namespace?: string;
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly rules?: string;
  readonly validate: 'strict' | 'warn';
  readonly adopt?: boolean;
  readonly prune?: boolean;
  readonly allowEmpty?: boolean;
  readonly roll: boolean;
  readonly wait?: boolean;
  readonly timeout?: string;
  readonly retry?: boolean;
  readonly dryRun?: boolean;
  readonly exitCode?: boolean;
  readonly output?: OutputFormat;
}

/** A wait that is shorter than this is not printed. */
const QUIET_MS = 1_000;

export function checkLabel(flag: string, value: string | undefined): void {
  const [issue] = dnsLabelSchema.optional().safeParse(value).error?.issues ?? [];
  if (issue) throw badFlag(flag, issue.message);
}

export function timeoutMsOf(text: string | undefined): number | undefined {
  try {
    const timeoutMs = text === undefined ? undefined : parseDuration(text).ms;
    if (timeoutMs === 0) throw new SyntaxError('must be more than 0');
    return timeoutMs;
  } catch (error) {
    throw error instanceof SyntaxError ? badFlag('--timeout', error.message) : error;
  }
}

/** Returns a function that prints what an object waits for, after `QUIET_MS` and whenever the reason changes. */
export function waitPrinter(io: Io, progress: Progress): (about: string, reason: string) => void {
  const waits = new Map<string, { sinceMs: number; shown?: string }>();
  return (about, reason) => {
    const wait = waits.get(about) ?? { sinceMs: performance.now() };
    waits.set(about, wait);
    if (wait.shown === reason || performance.now() - wait.sinceMs < QUIET_MS) return;
    wait.shown = reason;
    progress.erase();
    printError(io, `waiting for ${about}: ${reason}`);
  };
}

export async function applyCommand(flags: ApplyFlags, io: Io): Promise<number> {
  const { name, namespace, kubeconfig, context, validate, output } = flags;
  const { adopt = false, prune = false, allowEmpty = false, wait = false, retry = false, dryRun = false } = flags;
  checkLabel('--name', name);
  checkLabel('--namespace', namespace);
  if (flags.exitCode && !dryRun) throw badFlag('--exit-code', 'needs --dry-run, since an apply leaves nothing pending');
  const timeoutMs = timeoutMsOf(flags.timeout);
  // Read standard input first, so that the progress line does not overwrite what the user types.
  const stdin = flags.filename.includes('-') ? await readStdin(io, 'manifests') : new Uint8Array();
  const progress = new Progress(io, dryRun ? 'Planning' : 'Applying');
  const applying = applyOnce({
    name,
    namespace,
    kubeconfig,
    context,
    validate,
    adopt,
    prune,
    allowEmpty,
    wait,
    retry,
    paths: flags.filename,
    readStdin: async () => Promise.resolve(stdin),
    rollOnConfigChange: flags.roll,
    rulesFile: flags.rules,
    timeoutMs,
    mode: dryRun ? 'plan' : 'execute',
    onWait: waitPrinter(io, progress),
    onEntry: progress.onEntry,
    env: io.env,
    signal: io.signal,
  });
  const report = await progress.during(applying);
  printReport(report, { isPlan: dryRun, output }, io);
  return report.exitStatus(flags.exitCode);
}
