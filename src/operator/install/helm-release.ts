// Helm's own Secrets of a release, one for each revision.
import { gunzipSync } from 'node:zlib';
import { InputProblemCollector } from '../../bundle/manifest/input-problems.js';
import { manifestsIn } from '../../bundle/manifest/manifests.js';
import { executeOrThrow } from '../../converge/executor.js';
import { SECRETS } from '../../converge/record/store.js';
import { tryParseJson } from '../../json/text.js';
import { objectAt, textAt, type Json, type JsonObject } from '../../json/value.js';
import { helmReleaseOf } from '../../kinds/installers.js';
import type { KubeObject } from '../../kube/object.js';
import { deleteIfPresent } from '../../mirror/teardown.js';
import { filesOf, type Release } from '../../release/release.js';
import { FaultError } from '../fault.js';

/** Helm finds a release by the label `owner: helm`. This value is a stored format. */
const ADOPTED_OWNER = 'vcsync-adopted';
const MAX_RELEASE_BYTES = 16 * 2 ** 20;

async function listSecrets({ host, namespace, name }: Release, owner: string): Promise<KubeObject[]> {
  const selection = { labelSelector: `owner=${owner},name=${name}`, fieldSelector: 'type=helm.sh/release.v1' };
  return host.list(SECRETS, { namespace, metadataOnly: true, ...selection });
}

/** Returns the metadata of each revision, newest first. The history of an uninstalled release does not count. */
export async function listHelmRevisions(release: Release): Promise<KubeObject[]> {
  const versionOf = ({ metadata }: KubeObject): number => Number(metadata.labels?.version);
  const revisions = (await listSecrets(release, 'helm')).sort((a, b) => versionOf(b) - versionOf(a));
  return revisions[0]?.metadata.labels?.status === 'uninstalled' ? [] : revisions;
}

export function isInstalledByHelm(release: Release, object: KubeObject): boolean {
  const installer = helmReleaseOf(object);
  return installer?.namespace === release.namespace && installer.name === release.name;
}

async function readRevision({ host }: Release, { metadata }: KubeObject): Promise<Json | undefined> {
  const packed = Buffer.from(filesOf(await host.get(SECRETS, metadata)).release ?? '', 'base64');
  return tryParseJson(gunzipSync(packed, { maxOutputLength: MAX_RELEASE_BYTES }).toString());
}

/** Returns the values that the user gave to the deployed revision, or else to the newest one. */
export async function readHelmValues(release: Release): Promise<JsonObject | undefined> {
  const revisions = await listHelmRevisions(release);
  const revision = revisions.find(({ metadata }) => metadata.labels?.status === 'deployed') ?? revisions[0];
  return revision && objectAt(await readRevision(release, revision), 'config');
}

/** Returns the objects of the newest revision. Throws if that is not a finished revision of the tenant's chart. */
export async function readHelmObjects(release: Release): Promise<KubeObject[]> {
  const [newest] = await listHelmRevisions(release);
  if (!newest) return [];
  const refuse = (problem: string): FaultError =>
    new FaultError('AdoptionRefused', `the Helm release ${release.name} ${problem}`);
  if (!['deployed', 'failed'].includes(newest.metadata.labels?.status ?? ''))
    throw refuse('is in the middle of an operation; let Helm finish, or run helm rollback');
  const stored = await readRevision(release, newest);
  if (textAt(stored, 'chart', 'metadata', 'name') !== 'vcsync')
    throw refuse("is not a release of vcsync's chart; give the Tenant another name");
  const file = { name: newest.metadata.name, bytes: Buffer.from(textAt(stored, 'manifest') ?? '') };
  return manifestsIn(file, new InputProblemCollector(() => undefined)).map(({ object }) => object);
}

/** Afterwards Helm no longer knows the release, so `helm uninstall` finds nothing to delete. */
export async function hideFromHelm(release: Release): Promise<void> {
  const patch = { type: 'merge', body: { metadata: { labels: { owner: ADOPTED_OWNER } } } } as const;
  // The newest goes last, so that Helm never takes an older revision for the installed one.
  for (const { metadata } of (await listHelmRevisions(release)).reverse())
    await executeOrThrow({
      cluster: release.host,
      resource: SECRETS,
      operation: { do: 'patch', name: metadata, patch },
    });
}

/** Their names would otherwise make a later `helm install` fail. */
export async function deleteHiddenRevisions(release: Release): Promise<void> {
  for (const secret of await listSecrets(release, ADOPTED_OWNER)) await deleteIfPresent(release.host, SECRETS, secret);
}
