// Restores one cluster's etcd under a running syncer, checks the deletion brake, and then acts as the operator would.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import type { ProxiedRequest } from '../support/proxy.js';
import { differs, foreignKey, unlessRaced } from './books.js';
import { make } from './changes.js';
import { makeAll, type Run } from './faults.js';
import { claims, copyAt, KINDS, pods, SLOTS, sourceAt, type Slot } from './kinds.js';
import { HOST_NAMESPACE, TENANT } from './layout.js';
import { tendHost } from './node.js';
import { RECORD, stateOf } from './oracle.js';
import { configFor } from './replicas.js';
import { backUpBooks, matchSpentCopies } from './restored-books.js';
import type { Restore } from './schedule.js';
import { settle } from './settle.js';
import { PULL } from './sharing.js';
import { isLease, PATIENCE_MS, servesCustomKinds, until, within, type Side, type Stage } from './stage.js';

/** The restored cluster must not pass the lost revisions by itself, because vcsync then cannot detect the restore. */
const LOST_REVISIONS = 300;
let operatorCount = 0;

async function vcsync({ stage, deployment }: Run, ...args: string[]): Promise<string> {
  const config = configFor(stage, `operator-${++operatorCount}`, deployment);
  const command = [deployment.program, ...args, '-c', config, '--tenant', TENANT];
  const { stdout, stderr } = await promisify(execFile)(process.execPath, command, { env: {} }).catch(
    (failure: unknown) => failure as { stdout: string; stderr: string },
  );
  stage.trace(`vcsync ${args.join(' ')}\n${stdout}${stderr}`);
  return stdout + stderr;
}

const readRecord = async ({ host }: Stage) => stateOf(await host.get('secrets', HOST_NAMESPACE, RECORD));

async function recordedBrakeCause(stage: Stage): Promise<string | undefined> {
  const { brake, hostRollbackReason } = await readRecord(stage);
  return brake?.is === 'set' ? brake.reason : hostRollbackReason;
}

/** The brake protects the tenant's Pods and imports from a restored host, and the host too from a restored tenant. */
function isHeldDelete({ write, verb, resource, name = '' }: ProxiedRequest, sentTo: Side, restored: Side) {
  if (!write || verb !== 'delete') return false;
  if (sentTo === 'host') return restored === 'virtual';
  const isImport = resource === 'services' || (resource === 'secrets' && name.endsWith(PULL));
  return resource === 'pods' || (restored === 'host' && isImport);
}

/** By key, what the brake keeps from being overwritten: that a Pod has not failed, and a restored tenant's copies. */
async function protectedContent({ stage: { host, virtual } }: Run, restored: Side) {
  const content = new Map<string, unknown>();
  for (const pod of await virtual.list(pods.resource))
    content.set(`whether the tenant's ${foreignKey(pod)} has failed`, pod.status.phase === 'Failed');
  for (const kind of restored === 'virtual' ? KINDS : [])
    for (const copy of await host.list(kind.resource, undefined, `vcsync.io/tenant=${TENANT},!vcsync.io/purpose`))
      if (copy.metadata.annotations?.['vcsync.io/uid']) content.set(foreignKey(copy), kind.view(copy));
  return content;
}

/** Returns the function that ends the check. Call it just before `vcsync resume`. */
async function checkWhileBrakeHolds(run: Run, restored: Side) {
  const { stage, books } = run;
  const before = await protectedContent(run, restored);
  const listener = (request: ProxiedRequest, side: Side) => {
    if (isHeldDelete(request, side, restored)) books.violations.push(`delete past the brake: ${request.path}`);
  };
  stage.listeners.add(listener);
  return async () => {
    await run.replicas.serving();
    await stage.lull(300, 5_000);
    const after = await protectedContent(run, restored);
    for (const [key, content] of before)
      books.violations.push(...differs(`overwrite past the brake: ${key}`, after.get(key), content));
    stage.listeners.delete(listener);
  };
}

async function resume(run: Run, cause: string) {
  const events = await run.stage.virtual.list('events', 'default');
  if (!events.some(({ reason, message }) => reason === 'BrakeSet' && message.includes(cause)))
    run.books.violations.push(`brake not reported: no Event says "${cause}"`);
  const output = await vcsync(run, 'resume', '--yes');
  if (!output.includes('Released.')) run.books.violations.push(`brake not released: ${output}`);
}

/** A volume cannot shrink, so the tenant asks again for each size that the restore has taken back. */
async function repeatResizes({ stage: { host, virtual }, books }: Run) {
  const copies = await host.list(claims.resource);
  const sizeOf = ({ spec }: any) => parseInt(spec.resources.requests.storage);
  for (const slot of SLOTS.filter(({ kind }) => kind === claims)) {
    const written = books.written.get(slot.id);
    const copy = copies.find(({ metadata }) => metadata.uid === books.spent.get(written?.metadata.uid));
    if (copy && sizeOf(copy) > sizeOf(written))
      books.written.set(slot.id, await virtual.patch(sourceAt(slot), { spec: { resources: copy.spec.resources } }));
  }
}

/** The record has a problem for each PVC that has lost its volume, and for each copy that is kept. */
async function unreportedLosses({ stage, books }: Run) {
  const keys = Object.keys((await readRecord(stage)).verdicts).filter((key) => key.includes(claims.resource));
  const isKept = (slot: Slot) =>
    [...books.kept.values()].map(foreignKey).includes(foreignKey(copyAt(slot, stage.layout)));
  return SLOTS.filter(({ kind }) => kind === claims)
    .filter((slot) => isKept(slot) || books.evicted.has(books.written.get(slot.id)?.metadata.uid))
    .filter(({ namespace, name }) => !keys.some((key) => key.includes(`${namespace}/${name}`)))
    .map(({ id }) => `loss not reported: that of ${id}`);
}

/** The operator reads what was lost, and decides that the data of the kept PVCs is not needed. */
async function deleteKeptClaims(run: Run) {
  const { stage, books } = run;
  await within(PATIENCE_MS, async () => (await unreportedLosses(run)).length === 0, 300);
  books.violations.push(...(await unreportedLosses(run)));
  if (books.kept.size === 0) return;
  await settle(run);
  for (const claim of books.kept.values()) await stage.host.delete(claim).catch(unlessRaced);
  books.kept.clear();
  await settle(run);
}

/** Puts a new Pod into the slot, and waits for its copy, which the suite's scheduler has then not seen. */
async function createUnscheduledPod(run: Run, slot: Slot) {
  const { stage, books } = run;
  await make(run, { action: 'delete', slot, n: 1 });
  await settle(run);
  await make(run, { action: 'put', slot, n: 1 });
  if (books.violations.length === 0)
    await until(`the copy of ${slot.id}`, async () => Boolean(await stage.host.read(copyAt(slot, stage.layout))));
}

/** The cases in which docs/how-it-works/deletion-brake.md promises the brake, given that a new Pod was lost. */
const mustSetBrake = ({ side, bumpsRevision, isSyncerDown }: Restore) =>
  !bumpsRevision && (side === 'virtual' || !isSyncerDown);

/** Waits for the brake where it is promised, and otherwise for the brake or for the clusters to be in step. */
async function awaitBrake(run: Run, restore: Restore): Promise<string | undefined> {
  const { stage, books } = run;
  let cause: string | undefined;
  const isBrakeSet = async () => (cause = await recordedBrakeCause(stage)) !== undefined;
  const isOver = async () => (await tendHost(run), books.violations.length > 0 || isBrakeSet());
  if (!mustSetBrake(restore)) await settle(run, isBrakeSet);
  else if (!(await within(PATIENCE_MS, isOver, 300))) books.violations.push(`brake not set: after a ${restore.fault}`);
  return cause;
}

/** It starts and ends with the clusters in step, unless it finds a violation. */
export async function playRestore(run: Run, restore: Restore): Promise<void> {
  const { stage, books, replicas } = run;
  const { fault, side, bumpsRevision, isSyncerDown } = restore;
  const [api, etcd] = [stage[side], run.etcds[side]];
  const isClean = () => books.violations.length === 0;
  await createUnscheduledPod(run, restore.unscheduled);
  stage.trace(`BACKUP for a ${fault}`);
  etcd.backUp();
  const restoreBooks = backUpBooks(books, side);
  if (!bumpsRevision) await etcd.raiseRevision(LOST_REVISIONS);
  await makeAll(run, restore.changes);
  await settle(run);
  if (!isClean()) return;

  stage.trace(`RESTORE: ${fault}, with the syncer ${isSyncerDown ? 'down' : 'up'}`);
  if (isSyncerDown) await replicas.stop('SIGTERM');
  // The syncer's requests wait until the suite has read what the restore has left.
  const holds = Object.values(stage.proxies).map((proxy) => proxy.hold((request) => !isLease(request)));
  await api.plane.stop();
  await etcd.restore({ bumpsRevision });
  await api.plane.start();
  await servesCustomKinds(api);
  restoreBooks();
  await matchSpentCopies(run);
  await repeatResizes(run);
  const endCheck = mustSetBrake(restore) ? await checkWhileBrakeHolds(run, side) : undefined;
  for (const hold of holds) hold.release();
  if (isSyncerDown) await replicas.start();

  const cause = await awaitBrake(run, restore);
  await endCheck?.();
  if (cause !== undefined && isClean()) {
    await resume(run, cause);
    await settle(run);
  }
  if (isClean()) await deleteKeptClaims(run);
}
