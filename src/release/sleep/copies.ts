// Finds and deletes the copies of a tenant's Pods. It uses the host alone, because the tenant's API may be down.
import * as z from 'zod';
import { patchBetween } from '../../compare/patch.js';
import { executeOrThrow, type Operation } from '../../converge/executor.js';
import { RecordStore, SECRETS } from '../../converge/record/store.js';
import { withValueAt } from '../../json/value.js';
import { hasCode } from '../../kube/errors.js';
import type { KubeObject } from '../../kube/object.js';
import { listHostNamespaces } from '../../mirror/host-namespaces/list.js';
import {
  hasSleepFinalizer,
  hasStopped,
  outcomeOf,
  SLEEP_FINALIZER,
  withoutFinalizer,
} from '../../mirror/kinds/pods/sleep.js';
import { hasEnded, isNeverRestarted } from '../../mirror/kinds/pods/state.js';
import { toHostMapper, type TenantOnHost } from '../../mirror/mapping/mappers.js';
import { recordName, UID_MARK } from '../../mirror/mapping/names.js';
import { PODS } from '../../mirror/resources.js';
import { parseYaml } from '../../yaml/documents.js';
import { filesOf, type Release } from '../release.js';

/** One step writes to at most this many Pods, so that it does not block its caller for long. */
const PODS_PER_STEP = 200;
const CONCURRENT_WRITES = 10;

/** Only these keys are read, so a fault elsewhere in the config does not keep a tenant awake. */
const configSchema = z.object({
  tenants: z.tuple([z.object({ name: z.string(), hostNamespaces: z.object({ pattern: z.string() }).optional() })]),
});

export async function readTenant(release: Release): Promise<TenantOnHost> {
  const name = { namespace: release.namespace, name: `${release.name}-config` };
  const secret = await release.host.get(SECRETS, name);
  const text = secret && release.owns(secret) ? filesOf(secret)['config.yaml'] : undefined;
  const parsed = configSchema.safeParse(parseYaml(text ?? '', `the Secret ${name.name}`)[0]?.value);
  if (parsed.success) return { ...parsed.data.tenants[0], hostNamespace: release.namespace };
  throw new Error(
    `the Secret ${name.namespace}/${name.name} is missing or names no tenant, so the tenant's Pods cannot be found; ` +
      'upgrade the release to restore it',
  );
}

export async function loadRecord({ host }: Release, tenant: TenantOnHost): Promise<RecordStore> {
  const record = new RecordStore(host, recordName(tenant));
  await record.load();
  return record;
}

/** Lists the Pods whose marks agree with their name. A copy that was made under an earlier `naming` counts too. */
export async function listPodCopies({ host }: Release, tenant: TenantOnHost): Promise<KubeObject[]> {
  const [translating, keeping] = [toHostMapper(tenant, PODS, 'translate'), toHostMapper(tenant, PODS, 'keep')];
  const namespaces = tenant.hostNamespaces
    ? (await listHostNamespaces(host, tenant)).map(({ metadata }) => metadata.name)
    : [tenant.hostNamespace];
  const copies: KubeObject[] = [];
  for (const namespace of namespaces) {
    const pods = await host.list(PODS, { namespace, labelSelector: translating.copySelector });
    copies.push(...pods.filter((pod) => translating.sourceOf(pod) ?? keeping.sourceOf(pod)));
  }
  return copies;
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
