import { BUNDLE_LABEL } from '../../bundle/ownership-marks.js';
import { pause } from '../../kube/abort.js';
import { hasCode, lacksPermission } from '../../kube/errors.js';
import type { KubeObject } from '../../kube/object.js';
import { TENANTS } from '../../operator/api/resources.js';
import { openRelease, type Release, type ReleaseFlags } from '../../release/release.js';
import { previewSleep, type SleepImpact } from '../../release/sleep/impact.js';
import { isSyncer, SLEEP_LABEL, sleepCauseOf } from '../../release/sleep/state.js';
import { advanceSleep, advanceWake, type StepResult } from '../../release/sleep/steps.js';
import { listWorkloads } from '../../release/sleep/workloads.js';
import { EXIT } from '../../runtime/exit-status.js';
import type { Io } from '../io.js';
import { confirm, printable, printError } from '../terminal.js';
import { timeoutMsOf } from './apply.js';

export interface WakeFlags extends ReleaseFlags {
  readonly timeout: string;
}

export interface SleepFlags extends WakeFlags {
  readonly yes?: boolean;
  readonly dryRun?: boolean;
}

const POLL_MS = 500;
/** A wait is printed at most this often. */
const PRINT_EVERY_MS = 5_000;

async function requireWorkloads(release: Release): Promise<KubeObject[]> {
  const workloads = await listWorkloads(release);
  if (workloads.some(isSyncer)) return workloads;
  throw new Error(`the namespace ${release.namespace} has no release ${release.name}; name another with -n`);
}

/** The operator applies a release as a bundle. For a user who may not read Tenants, that is evidence enough. */
async function isManagedByOperator(release: Release, workloads: readonly KubeObject[]): Promise<boolean> {
  if (!workloads.some(({ metadata }) => metadata.labels?.[BUNDLE_LABEL] !== undefined)) return false;
  try {
    return (await release.host.get(TENANTS, { namespace: release.namespace, name: release.name })) !== undefined;
  } catch (error) {
    if (!lacksPermission(error) && !hasCode(error, 404)) throw error;
    return lacksPermission(error);
  }
}

function pointToTenant({ namespace, name }: Release, sleep: boolean): string {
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

async function repeatUntilDone(step: () => Promise<StepResult>, timeoutMs: number, io: Io): Promise<void> {
  const startMs = performance.now();
  let printed = { atMs: startMs, waitsFor: '' };
  for (let result = await step(); result.is !== 'done'; result = await step()) {
    const [{ waitsFor }, atMs] = [result, performance.now()];
    if (atMs - startMs >= timeoutMs) throw new Error(`timed out waiting for ${waitsFor}; run it again to finish`);
    if (waitsFor !== printed.waitsFor && atMs - printed.atMs >= PRINT_EVERY_MS) {
      io.stderr.write(`Waiting for ${printable(waitsFor)}.\n`);
      printed = { atMs, waitsFor };
    }
    await pause(POLL_MS, io.signal);
  }
}

export async function sleepCommand(flags: SleepFlags, [name = '']: string[], io: Io): Promise<number> {
  const timeoutMs = timeoutMsOf(flags.timeout) ?? Infinity;
  const release = await openRelease(name, flags, io);
  const workloads = await requireWorkloads(release);
  const impact = await previewSleep(release);
  io.stdout.write(impactText(name, impact));
  if (flags.dryRun) return EXIT.done;

  if (await isManagedByOperator(release, workloads)) return refuse(io, pointToTenant(release, true));
  if (!workloads.some(({ metadata }) => metadata.labels?.[SLEEP_LABEL] !== undefined))
    return refuse(
      io,
      `the syncer of ${name} is too old for a sleep, and could repeat a Job; upgrade the release first`,
    );
  if (impact.lostPods.length > 0 && !flags.yes && !(io.stdin.isTTY && (await confirm(io, 'Go on?'))))
    return refuse(io, 'nothing was changed, because Pods would be lost; pass --yes to go on');

  await repeatUntilDone(async () => advanceSleep(release), timeoutMs, io);
  io.stdout.write(`${name} is asleep.\n`);
  return EXIT.done;
}

export async function wakeCommand(flags: WakeFlags, [name = '']: string[], io: Io): Promise<number> {
  const timeoutMs = timeoutMsOf(flags.timeout) ?? Infinity;
  const release = await openRelease(name, flags, io);
  const workloads = await requireWorkloads(release);
  if (await isManagedByOperator(release, workloads)) return refuse(io, pointToTenant(release, false));
  if (sleepCauseOf(workloads) === 'values')
    return refuse(io, `the chart's values keep ${name} asleep; upgrade the release with --set sleep=false`);

  await repeatUntilDone(async () => advanceWake(release), timeoutMs, io);
  io.stdout.write(`${name} is awake.\n`);
  return EXIT.done;
}
