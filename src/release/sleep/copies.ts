// Deletes the copies of a tenant's Pods. It uses the host alone, because the tenant's API may be down.
import { patchBetween } from '../../compare/patch.js';
import { executeOrThrow, type Operation } from '../../converge/executor.js';
import { RecordStore } from '../../converge/record/store.js';
import { listAt, textAt, withValueAt } from '../../json/value.js';
import { hasCode } from '../../kube/errors.js';
import type { KubeObject } from '../../kube/object.js';
import {
  hasSleepFinalizer,
  hasFinalStatus,
  outcomeOf,
  SLEEP_FINALIZER,
  withoutFinalizer,
} from '../../mirror/kinds/pods/sleep.js';
import { hasEnded, isNeverRestarted } from '../../mirror/kinds/pods/state.js';
import type { TenantOnHost } from '../../mirror/mapping/mappers.js';
import { recordName, UID_MARK } from '../../mirror/mapping/names.js';
import { PODS } from '../../mirror/resources.js';
import { readConfigSecret } from '../inspect/config-secret.js';
import type { Release } from '../release.js';

/** One step writes to at most this many Pods, so that it does not block its caller for long. */
const PODS_PER_STEP = 200;
const CONCURRENT_WRITES = 10;

/** Reads where the tenant's copies are. The rest of the config is not validated, so a fault there prevents no sleep. */
export async function readTenant(release: Release): Promise<TenantOnHost> {
  const config = await readConfigSecret(release);
  if (!config) {
    throw new Error(
      `the Secret ${release.name}-config does not exist, so the tenant's Pods cannot be found; ` +
        'upgrade the release to write it again',
    );
  }
  const pattern = textAt(listAt(config.document.value, 'tenants')[0], 'hostNamespaces', 'pattern');
  const hostNamespaces = pattern === undefined ? undefined : { pattern };
  return { name: config.tenant.name, hostNamespace: release.namespace, hostNamespaces };
}

export async function loadRecord({ host }: Release, tenant: TenantOnHost): Promise<RecordStore> {
  const record = new RecordStore(host, recordName(tenant));
  await record.load();
  return record;
}

async function send({ host }: Release, operation: Operation): Promise<KubeObject | undefined> {
  return executeOrThrow({ cluster: host, resource: PODS, operation });
}

async function patch(release: Release, live: KubeObject, next: KubeObject): Promise<KubeObject | undefined> {
  return send(release, { do: 'patch', name: live.metadata, patch: patchBetween(live, next) });
}

/** Whether the Pod runs to completion, and has not completed yet. */
const mayStillSucceed = (copy: KubeObject): boolean => isNeverRestarted(copy) && !hasEnded(copy);

/**
 * Deletes a copy, or removes the finalizer from one that is terminating. Returns false if the copy has changed since it
 * was listed. The record may then lack its outcome, so it is left for the next step.
 */
async function stopCopy(release: Release, copy: KubeObject): Promise<boolean> {
  const { deletionTimestamp, finalizers = [] } = copy.metadata;
  try {
    if (deletionTimestamp) {
      await patch(release, copy, withoutFinalizer(copy, SLEEP_FINALIZER));
      return true;
    }
    const needsFinalizer = mayStillSucceed(copy) && !hasSleepFinalizer(copy);
    const withFinalizer = withValueAt(copy, ['metadata', 'finalizers'], [...finalizers, SLEEP_FINALIZER]);
    const object = (needsFinalizer ? await patch(release, copy, withFinalizer) : undefined) ?? copy;
    await send(release, { do: 'delete', object, resourceVersion: object.metadata.resourceVersion });
    return true;
  } catch (error) {
    if (!hasCode(error, 404, 409)) throw error;
    return hasCode(error, 404);
  }
}

/** Returns whether all of the copies were handled. An error is thrown only after every copy has been tried. */
async function stopEach(release: Release, copies: readonly KubeObject[]): Promise<boolean> {
  const results: PromiseSettledResult<boolean>[] = [];
  for (let start = 0; start < copies.length; start += CONCURRENT_WRITES) {
    const batch = copies.slice(start, start + CONCURRENT_WRITES);
    results.push(...(await Promise.allSettled(batch.map(async (copy) => stopCopy(release, copy)))));
  }
  for (const result of results) if (result.status === 'rejected') throw result.reason;
  return results.every((result) => result.status === 'fulfilled' && result.value);
}

/** Stores what has become of each copy, and then deletes some of them. No syncer of the tenant may be running. */
export async function stopCopies(release: Release, tenant: TenantOnHost, copies: readonly KubeObject[]): Promise<void> {
  if (copies.length === 0) return;
  const record = await loadRecord(release, tenant);
  await record.update((draft) => {
    // The entries of an earlier sleep stay, because the tenant's API may not have answered since.
    const { pods } = (draft.sleep ??= { version: 1, pods: {} });
    for (const copy of copies) {
      const uid = copy.metadata.annotations?.[UID_MARK];
      if (uid) pods[uid] = outcomeOf(copy, pods[uid]);
    }
  });
  const toDelete = copies.filter(({ metadata }) => !metadata.deletionTimestamp);
  const jobPods = toDelete.filter(mayStillSucceed);
  const withUnneededFinalizer = copies.filter(
    (copy) => copy.metadata.deletionTimestamp && hasSleepFinalizer(copy) && hasFinalStatus(copy),
  );
  // The other Pods wait until each Job's Pod is terminating. A Job would count a failure that a stopped server causes.
  const first = [...jobPods, ...withUnneededFinalizer].slice(0, PODS_PER_STEP);
  if (!(await stopEach(release, first))) return;
  const others = toDelete.filter((copy) => !mayStillSucceed(copy));
  await stopEach(release, others.slice(0, PODS_PER_STEP - first.length));
}
