// What a namespace already has under a Tenant's name: a release, or the data that an earlier one has kept.
import * as z from 'zod';
import { tryParseJson } from '../../json/text.js';
import { operatorBundleId, ownerByMarks } from '../../bundle/ownership-marks.js';
import { executeOrThrow } from '../../converge/executor.js';
import { SECRETS } from '../../converge/record/store.js';
import { keyOf, type KubeObject } from '../../kube/object.js';
import { storedLayout } from '../../release/etcd/layout.js';
import { readWorkload } from '../../release/inspect/workloads.js';
import { filesOf, type Release } from '../../release/release.js';
import type { Tenant } from '../api/tenant.js';
import type { InstalledRelease } from '../api/values.js';
import { listHelmRevisions } from './helm-release.js';
import { installedIn } from './release-facts.js';

/** On the `authority` Secret, which is kept and deleted together with the data. Its value is a stored format. */
const KEPT_ANNOTATION = 'vcsync.io/kept-tenant';

const keptSchema = z.object({
  version: z.literal(1),
  tenantName: z.string().optional(),
  hostNamespacePattern: z.string().optional(),
  kubernetesVersion: z.string().optional(),
});

export interface ExistingRelease {
  /** `ours`: a Tenant of this name installed it. `uninstalled`: only the data of a release without a Tenant is left. */
  readonly owner: 'nobody' | 'ours' | 'other' | 'uninstalled';
  readonly installed: InstalledRelease | undefined;
}

export function isOurs(release: Release, object: KubeObject): boolean {
  return ownerByMarks(object, operatorBundleId(release), object.metadata.name).is === 'ours';
}

async function readAuthority(release: Release): Promise<KubeObject | undefined> {
  const authority = await release.host.get(SECRETS, release.nameOf('authority'));
  return authority && release.owns(authority) ? authority : undefined;
}

async function findKeptData(release: Release, { status }: Tenant): Promise<ExistingRelease> {
  const authority = await readAuthority(release);
  if (!authority) return { owner: 'nobody', installed: undefined };
  const etcd = storedLayout(filesOf(authority));
  const text = authority.metadata.annotations?.[KEPT_ANNOTATION];
  if (text === undefined) {
    // This Tenant has installed the release before, so the data is its own.
    if (status?.tenantName !== undefined) return { owner: 'ours', installed: { etcd } };
    // `helm uninstall` leaves no annotation. By default, the chart names the tenant after the release.
    return { owner: 'uninstalled', installed: { tenantName: release.name, etcd } };
  }
  const kept = keptSchema.safeParse(tryParseJson(text)).data;
  if (kept) return { owner: 'ours', installed: { ...kept, etcd } };
  throw new Error(
    `the annotation ${KEPT_ANNOTATION} of the Secret ${keyOf(authority.metadata)} is damaged, or from a newer vcsync; ` +
      'correct it, or upgrade the operator',
  );
}

export async function findExistingRelease(release: Release, tenant: Tenant): Promise<ExistingRelease> {
  const [config, revisions, ...workloads] = await Promise.all([
    release.host.get(SECRETS, release.nameOf('config')),
    listHelmRevisions(release),
    readWorkload(release, 'syncer'),
    readWorkload(release, 'control-plane'),
  ]);
  const objects = [config && release.owns(config) ? config : undefined, ...workloads].filter((one) => !!one);
  if (objects.length === 0 && revisions.length === 0) return findKeptData(release, tenant);
  const isOwn = revisions.length === 0 && objects.every((object) => isOurs(release, object));
  return { owner: isOwn ? 'ours' : 'other', installed: installedIn(release, objects) };
}

/** Notes whose data is kept, so that a Tenant that is created again gets the same identity and skips no version. */
export async function markKeptData(release: Release, { etcd, ...installed }: InstalledRelease): Promise<void> {
  const authority = await readAuthority(release);
  const text = JSON.stringify({ version: 1, ...installed });
  if (!authority || authority.metadata.annotations?.[KEPT_ANNOTATION] === text) return;
  const patch = { type: 'merge', body: { metadata: { annotations: { [KEPT_ANNOTATION]: text } } } } as const;
  const operation = { do: 'patch', name: authority.metadata, patch } as const;
  await executeOrThrow({ cluster: release.host, resource: SECRETS, operation });
}
