import { replaceOnce } from '../../commands/replace/replace.js';
import type { FallbackRule } from '../../commands/replace/targets.js';
import { DEFAULT_TIMEOUT_MS } from '../../converge/replace/rules.js';
import { badFlag } from '../../yaml/input-error.js';
import type { Io } from '../io.js';
import { Progress } from '../progress.js';
import { printReport } from '../report-text.js';
import { readStdin } from '../terminal.js';
import { checkLabel, timeoutMsOf, waitPrinter, type ApplyFlags } from './apply.js';

type SharedFlag = 'filename' | 'namespace' | 'kubeconfig' | 'context' | 'rules' | 'validate' | 'timeout';

export interface ReplaceFlags extends Pick<ApplyFlags, SharedFlag | 'dryRun' | 'exitCode' | 'output'> {
  readonly strategy?: string;
  readonly allowDataLoss?: boolean;
  readonly allowPodRestart?: boolean;
}

function fallbackRuleOf(flags: ReplaceFlags, timeoutMs = DEFAULT_TIMEOUT_MS): FallbackRule | undefined {
  const { strategy, allowDataLoss = false, allowPodRestart = false } = flags;
  if (strategy === 'create-first')
    throw badFlag(
      '--strategy',
      'create-first renames the object, so Helm or kubectl would not find it again; use recreate or orphan',
    );
  if (strategy !== undefined && strategy !== 'recreate' && strategy !== 'orphan')
    throw badFlag('--strategy', 'must be recreate or orphan');
  if (allowPodRestart && strategy !== 'orphan') throw badFlag('--allow-pod-restart', 'needs --strategy orphan');
  if (allowDataLoss && !strategy) throw badFlag('--allow-data-loss', 'needs --strategy; in a rule, set allowDataLoss');
  return strategy && { strategy, allowDataLoss, allowPodRestart, allowEmptyVolumes: false, timeout: { ms: timeoutMs } };
}

export async function replaceCommand(flags: ReplaceFlags, io: Io): Promise<number> {
  const { namespace, kubeconfig, context, validate, output, dryRun = false } = flags;
  checkLabel('--namespace', namespace);
  if (flags.exitCode && !dryRun)
    throw badFlag('--exit-code', 'needs --dry-run, since a replace leaves nothing pending');
  const timeoutMs = timeoutMsOf(flags.timeout);
  const fallback = fallbackRuleOf(flags, timeoutMs);
  const stdin = flags.filename.includes('-') ? await readStdin(io, 'manifests') : new Uint8Array();
  const progress = new Progress(io, dryRun ? 'Planning' : 'Replacing');
  const replacing = replaceOnce({
    namespace,
    kubeconfig,
    context,
    validate,
    fallback,
    timeoutMs,
    paths: flags.filename,
    readStdin: async () => Promise.resolve(stdin),
    rulesFile: flags.rules,
    mode: dryRun ? 'plan' : 'execute',
    onPlan: (plan) => {
      progress.erase();
      if (output === 'json') return;
      printReport(plan, { isPlan: true }, io);
      io.stdout.write('\n');
    },
    onWait: waitPrinter(io, progress),
    env: io.env,
    signal: io.signal,
  });
  const report = await progress.during(replacing);
  printReport(report, { isPlan: dryRun, output }, io);
  return report.exitStatus(flags.exitCode);
}
