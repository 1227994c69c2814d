import { isManagedByOperator } from '../../commands/managed-release.js';
import { finishBeforeWake } from '../../commands/snapshot/interrupted.js';
import type { KubeObject } from '../../kube/object.js';
import { hostLoadingOptions, openRelease, type Release, type ReleaseFlags } from '../../release/release.js';
import { previewSleep, type SleepImpact } from '../../release/sleep/impact.js';
import { repeatUntilDone } from '../../release/sleep/repeat.js';
import { isSyncer, SLEEP_LABEL, sleepCauseOf } from '../../release/sleep/state.js';
import { advanceSleep, advanceWake } from '../../release/sleep/steps.js';
import { listWorkloads } from '../../release/sleep/workloads.js';
import { EXIT } from '../../runtime/exit-status.js';
import type { Io } from '../io.js';
import { confirm, printable, printError } from '../terminal.js';
import { waitingOf } from '../waiting.js';

export interface WakeFlags extends ReleaseFlags {
  readonly timeout: string;
}

export interface SleepFlags extends WakeFlags {
  readonly yes?: boolean;
  readonly dryRun?: boolean;
}

async function requireWorkloads(release: Release): Promise<KubeObject[]> {
  const workloads = await listWorkloads(release);
  if (workloads.some(isSyncer)) return workloads;
  throw new Error(`the namespace ${release.namespace} has no release ${release.name}; name another with -n`);
}

function useTenantInstead({ namespace, name }: Release, sleep: boolean): string {
  const patch = JSON.stringify({ spec: { sleep } });
  return (
    `the operator manages ${name}, so set spec.sleep of its Tenant instead: ` +
    `kubectl -n ${namespace} patch tenant ${name} --type=merge -p '${patch}'`
  );
}

function refuse(io: Io, message: string): number {
  printError(io, message);
  return EXIT.blocked;
}

function impactText(name: string, { podCount, lostPods, interruptedJobs }: SleepImpact): string {
  const section = (heading: string, names: readonly string[]): string[] =>
    names.length > 0 ? [heading, ...names.map((one) => `  ${printable(one)}`)] : [];
  return [
    `${name} has ${podCount} ${podCount === 1 ? 'Pod' : 'Pods'} to delete from the host.`,
    ...section('These Pods have no controller, and would be lost:', lostPods),
    ...section('These Jobs would be interrupted, and get a new Pod on waking:', interruptedJobs),
    '',
  ].join('\n');
}

export async function sleepCommand(flags: SleepFlags, [name = '']: string[], io: Io): Promise<number> {
  const waiting = waitingOf(flags, io);
  const release = await openRelease(name, flags, io);
  const workloads = await requireWorkloads(release);
  const impact = await previewSleep(release);
  io.stdout.write(impactText(name, impact));
  if (flags.dryRun) return EXIT.done;

  if (await isManagedByOperator(release, workloads)) return refuse(io, useTenantInstead(release, true));
  if (!workloads.some(({ metadata }) => metadata.labels?.[SLEEP_LABEL] !== undefined))
    return refuse(
      io,
      `the syncer of ${name} is too old for a sleep, and could repeat a Job; upgrade the release first`,
    );
  if (impact.lostPods.length > 0 && !flags.yes && !(io.stdin.isTTY && (await confirm(io, 'Go on?'))))
    return refuse(io, 'nothing was changed, because Pods would be lost; pass --yes to go on');

  await repeatUntilDone({ ...waiting, release }, async () => advanceSleep(release));
  io.stdout.write(`${name} is asleep.\n`);
  return EXIT.done;
}

export async function wakeCommand(flags: WakeFlags, [name = '']: string[], io: Io): Promise<number> {
  const waiting = waitingOf(flags, io);
  const release = await openRelease(name, flags, io);
  const workloads = await requireWorkloads(release);
  const wasInterrupted = await finishBeforeWake({ ...waiting, release }, hostLoadingOptions(flags, io.env));
  if (!wasInterrupted && (await isManagedByOperator(release, workloads)))
    return refuse(io, useTenantInstead(release, false));
  if (sleepCauseOf(workloads) === 'values')
    return refuse(io, `the chart's values keep ${name} asleep; upgrade the release with --set sleep=false`);

  await repeatUntilDone({ ...waiting, release }, async () => advanceWake(release));
  io.stdout.write(`${name} is awake.\n`);
  return EXIT.done;
}
