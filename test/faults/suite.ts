// Rounds of faults and changes, each followed by the checks.
import { writeFileSync } from 'node:fs';
import { DEPENDENCY_DEADLINE_MS } from '../../src/converge/report/reporter.js';
import { Books } from './books.js';
import { make, makeForeign, vacate } from './changes.js';
import { INJECTORS, type Injected, type Run } from './faults.js';
import { certificates, UNISSUED, copyAt, SLOTS, STILL } from './kinds.js';
import { layoutOf, TENANT } from './layout.js';
import { checkHostNamespaces } from './namespaces.js';
import { tendHost } from './node.js';
import { newReplicas, type Deployment } from './replicas.js';
import { startRestorableEtcds } from './restorable-etcd.js';
import { playRestore } from './restores.js';
import {
  FAULT_TYPES,
  FULL_ROUND,
  RESTORE_TYPES,
  restoresOf,
  roundOf,
  type Restore,
  type RestoreType,
  type Step,
} from './schedule.js';
import { settle } from './settle.js';
import { forbidWritesToShared, populateSharing } from './sharing.js';
import { isLease, SIDES, startStage, SYNCER_USER, until } from './stage.js';

export interface SuiteOptions extends Deployment {
  readonly seed: number;
  /** Rounds are run until so many faults have hit, and one of every type. */
  readonly faults: number;
  readonly hostNamespaces?: boolean;
  /** The restores that end each round. Default: all four. */
  readonly restores?: readonly RestoreType[];
  readonly traceFile: string;
  readonly onRound?: (report: Report) => void;
}

export interface Report {
  rounds: number;
  changes: number;
  frozenPastLease: number;
  readonly hits: Record<string, number>;
  readonly violations: string[];
}

export const totalOf = ({ hits }: Report) => Object.values(hits).reduce((sum, count) => sum + count);

const STILL_SLOTS = SLOTS.filter(({ name }) => name === STILL);

/** The host's own objects need the namespaces, and only the syncer may create those. */
async function createHostNamespaces(run: Run) {
  await run.replicas.start();
  await until('the host namespaces', async () => (await checkHostNamespaces(run)).length === 0);
  await run.replicas.stop('SIGTERM');
  await tendHost(run);
}

/** Of each kind: an object of the host's own, one of another tenant, and a backup that has the marks of a copy. */
async function populate(run: Run) {
  await populateSharing(run);
  if (run.stage.layout.hasHostNamespaces) await createHostNamespaces(run);
  for (const slot of SLOTS) await make(run, { action: 'put', slot, n: 1 + 60 * slot.index });
  for (const slot of STILL_SLOTS) {
    const name = (suffix: string) => `${copyAt(slot, run.stage.layout).metadata.name}-${suffix}`;
    const marked = (tenant: string) => ({
      labels: { 'vcsync.io/tenant': tenant },
      annotations: { 'vcsync.io/name': 'a', 'vcsync.io/namespace': slot.namespace },
    });
    await makeForeign(run, slot, { name: name('own') });
    await makeForeign(run, slot, { name: name('other'), ...marked('other') });
    await makeForeign(run, slot, { name: name('backup'), ...marked(TENANT) });
  }
}

/** The syncer's writes by the servers' audit logs, with dry runs and without Leases. */
async function auditedWrites({ stage }: Run) {
  const ofSide = SIDES.map(async (side) =>
    (await stage[side].plane.writes(SYNCER_USER))
      .filter((write) => !isLease(write))
      .map(({ verb, resource, name }) => `${verb} ${resource} ${name} in ${side}`),
  );
  return Promise.all(ofSide);
}

async function writesOfRestart(run: Run): Promise<string[]> {
  await run.replicas.stop('SIGTERM');
  const before = await auditedWrites(run);
  run.stage.trace('restart');
  await run.replicas.start();
  await run.stage.lull(300, 2_000);
  return (await auditedWrites(run)).flatMap((writes, side) => writes.slice(before[side]?.length));
}

/**
 * A Certificate that waits for its Secret gets an Event once its copy has reached a certain age. That write is due
 * whether or not the syncer restarts, so the check starts only after the last one has become due.
 */
async function passOperatorDeadlines({ stage }: Run): Promise<void> {
  const dueTimesMs = (await stage.host.list(certificates.resource))
    .filter(({ spec }) => spec.secretName.startsWith(UNISSUED))
    .map(({ metadata }) => Date.parse(metadata.creationTimestamp) + DEPENDENCY_DEADLINE_MS);
  await until('the deadlines of waiting Certificates', () => dueTimesMs.every((dueMs) => Date.now() > dueMs));
}

/**
 * The process that is stopped may have had a note for its record, or an Event, waiting out a backoff. The next may
 * write those and nothing else, and the one after it nothing at all.
 */
async function checkRestart(run: Run): Promise<void> {
  const isBookkeeping = (write: string) => write.includes(' events ') || write.includes(` vcsync.tenant.${TENANT} `);
  await passOperatorDeadlines(run);
  let writes = await writesOfRestart(run);
  if (writes.length > 0 && writes.every(isBookkeeping)) writes = await writesOfRestart(run);
  run.books.violations.push(...writes.map((write) => `write on a restart: ${write}`));
}

async function playRound(
  run: Run,
  steps: readonly Step[],
  restores: readonly Restore[],
  { hits }: Report,
): Promise<void> {
  const { stage, books } = run;
  const set: { step: Step; index: number; injected: Injected }[] = [];
  for (const [index, step] of steps.entries()) {
    if (books.violations.length > 0) break;
    stage.trace(`STEP ${index + 1}: ${step.fault}, ${step.side} (${step.n})`);
    set.push({ step, index, injected: await INJECTORS[step.fault](run, step) });
    for (const earlier of set) if (earlier.index + earlier.step.lasts === index) earlier.injected.lift?.();
  }
  for (const { injected } of set) injected.lift?.();
  stage.trace('no more faults');
  await settle(run);
  for (const { step, injected } of set) if (injected.hasHit()) hits[step.fault]!++;
  // A fault that has not struck yet must not strike the operator's commands.
  for (const proxy of Object.values(stage.proxies)) proxy.heal();
  for (const restore of restores) {
    if (books.violations.length > 0) break;
    await playRestore(run, restore);
    stage.flushTrace();
    hits[restore.fault]!++;
  }
  if (books.violations.length === 0) await checkRestart(run);
  // So that no name stays taken for round after round.
  for (const slot of SLOTS) await vacate(run, slot);
  for (const proxy of Object.values(stage.proxies)) proxy.clearRequests();
}

/** It stops at the first round that has a violation. */
export async function runSuite({
  seed,
  faults,
  hostNamespaces = false,
  restores = RESTORE_TYPES,
  traceFile,
  onRound,
  ...deployment
}: SuiteOptions): Promise<Report> {
  writeFileSync(traceFile, '');
  const etcds = await startRestorableEtcds();
  const stage = await startStage(traceFile, layoutOf(hostNamespaces), etcds).catch(async (error: unknown) => {
    await etcds.stop();
    throw error;
  });
  const books = new Books();
  const { violations } = books;
  const hits = Object.fromEntries([...FAULT_TYPES, ...restores].map((type) => [type, 0]));
  const report = { rounds: 0, changes: 0, frozenPastLease: 0, hits, violations };
  const replicas = newReplicas(stage, deployment, (crash) => violations.push(crash));
  const run: Run = { stage, books, replicas, etcds, deployment, tally: report };
  forbidWritesToShared(run);
  try {
    await populate(run);
    await replicas.start();
    await settle(run);
    for (const slot of STILL_SLOTS)
      books.stillVersions.set(slot.id, (await stage.host.read(copyAt(slot, stage.layout)))?.metadata.resourceVersion);
    while (violations.length === 0 && (totalOf(report) < faults || Object.values(hits).includes(0))) {
      stage.trace(`ROUND ${++report.rounds}`);
      const steps = roundOf(seed, report.rounds, Math.min(faults, FULL_ROUND));
      await playRound(run, steps, restoresOf(seed, report.rounds, restores), report);
      stage.flushTrace();
      onRound?.(report);
    }
    if (violations.length === 0) await settle(run);
    return report;
  } finally {
    await replicas.end();
    await stage.stop();
    await etcds.stop();
  }
}
