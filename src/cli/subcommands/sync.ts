import { convergeOnce } from '../../commands/once.js';
import { setUp } from '../../runtime/setup/setup.js';
import { setupOptionsOf, type Io } from '../io.js';
import { Progress } from '../progress.js';
import { printReport, type OutputFormat } from '../report-text.js';

export interface SyncOptions {
  readonly config: string;
  readonly tenant?: string;
  readonly output?: OutputFormat;
  readonly retry?: boolean;
  readonly exitCode?: boolean;
}

/** Runs `sync` or `plan`. A plan is the same pass, but it executes nothing. */
export async function syncCommand(mode: 'sync' | 'plan', options: SyncOptions, io: Io): Promise<number> {
  const setup = await setUp(options.config, setupOptionsOf(io, options));
  const progress = new Progress(io, mode === 'plan' ? 'Planning' : 'Syncing');
  const { report } = await progress.during(
    convergeOnce(setup, {
      mode,
      retryRefused: options.retry,
      onEntry: progress.onEntry,
      env: io.env,
      signal: io.signal,
    }),
  );
  printReport(report, { isPlan: mode === 'plan', output: options.output }, io);
  return report.exitStatus(options.exitCode);
}
