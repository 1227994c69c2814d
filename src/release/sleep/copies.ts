// Deletes the copies of a tenant's Pods. It uses the host alone, because the tenant's API may be down.
import { patchBetween } from '../../compare/patch.js';
import { executeOrThrow, type Operation } from '../../converge/executor.js';
import { RecordStore } from '../../converge/record/store.js';
import { listAt, textAt, withValueAt } from '../../json/value.js';
import { hasCode } from '../../kube/errors.js';
import type { KubeObject } from '../../kube/object.js';
import {
  hasSleepFinalizer,
  hasStopped,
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

/** The rest of the config is not validated, so a fault there does not keep a tenant awake. */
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

/** Each write requires the resourceVersion whose outcome is in the record. After a conflict, the next step goes on. */
async function stopCopy(release: Release, copy: KubeObject): Promise<void> {
  const { deletionTimestamp, finalizers = [] } = copy.metadata;
  try {
    if (deletionTimestamp) {
      await patch(release, copy, withoutFinalizer(copy, SLEEP_FINALIZER));
      return;
    }
    const needsFinalizer = isNeverRestarted(copy) && !hasEnded(copy) && !hasSleepFinalizer(copy);
    const held = withValueAt(copy, ['metadata', 'finalizers'], [...finalizers, SLEEP_FINALIZER]);
    const object = (needsFinalizer ? await patch(release, copy, held) : undefined) ?? copy;
    await send(release, { do: 'delete', object, resourceVersion: object.metadata.resourceVersion });
  } catch (error) {
    if (!hasCode(error, 404, 409)) throw error;
  }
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
  // A Job's Pod goes first. Otherwise it might fail because a server that it uses has stopped, and that would count.
  const due = copies
    .filter((copy) => !copy.metadata.deletionTimestamp || (hasSleepFinalizer(copy) && hasStopped(copy)))
    .sort((a, b) => Number(isNeverRestarted(b)) - Number(isNeverRestarted(a)))
    .slice(0, PODS_PER_STEP);
  const errors: unknown[] = [];
  for (let start = 0; start < due.length; start += CONCURRENT_WRITES) {
    const batch = due.slice(start, start + CONCURRENT_WRITES);
    await Promise.all(batch.map(async (copy) => stopCopy(release, copy).catch((error: unknown) => errors.push(error))));
  }
  if (errors.length > 0) throw errors[0];
}
