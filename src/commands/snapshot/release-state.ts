// What a release keeps on the host: its keys, values, config and records.
import { text } from 'node:stream/consumers';
import { bundleRecordName } from '../../bundle/controller/history.js';
import { SECRETS } from '../../converge/record/store.js';
import { stringifyJson, tryParseJson } from '../../json/text.js';
import { objectAt } from '../../json/value.js';
import { helmReleaseOf } from '../../kinds/installers.js';
import type { KubeObject } from '../../kube/object.js';
import { recordName } from '../../mirror/mapping/names.js';
import { readHelmValues } from '../../operator/install/helm-release.js';
import { readConfigSecret } from '../../release/inspect/config-secret.js';
import { filesOf, Release } from '../../release/release.js';
import type { SnapshotContext } from '../../release/snapshot/context.js';
import { releaseStateSchema, type Manifest, type Part, type ReleaseState } from '../../release/snapshot/format.js';
import type { Repository } from '../../release/snapshot/repository/repository.js';
import { findTenantObject, hasBundleLabel } from '../managed-release.js';

const FILE = 'release.json';

/** Returns the Tenant's spec, or else Helm's values. If the chart is a subchart, these are the parent's values. */
async function readValues({ release, syncer }: SnapshotContext): Promise<ReleaseState['values']> {
  const tenantObject = hasBundleLabel(syncer) ? await findTenantObject(release) : undefined;
  if (tenantObject) return { from: 'tenant', content: objectAt(tenantObject, 'spec') };
  const installer = helmReleaseOf(syncer);
  if (installer?.namespace !== release.namespace) return undefined;
  const content = await readHelmValues(new Release(release.host, installer.namespace, installer.name));
  return content && { from: 'helm', content };
}

async function readRecordSecrets({ release, tenant }: SnapshotContext): Promise<KubeObject[]> {
  const bundles = (await readConfigSecret(release))?.tenant.bundles ?? [];
  const names = [recordName(tenant).name, ...bundles.map((bundle) => bundleRecordName(tenant, bundle))];
  const secrets = names.map(async (name) => release.host.get(SECRETS, { namespace: release.namespace, name }));
  return (await Promise.all(secrets)).filter((secret) => secret !== undefined);
}

export async function readReleaseState(context: SnapshotContext): Promise<ReleaseState> {
  const { host, namespace, name } = context.release;
  const authority = await context.release.secret('authority');
  if (!authority) throw new Error(`the Secret ${name}-authority does not exist; wait until ${name} is ready`);
  return {
    authority: filesOf(authority),
    values: await readValues(context),
    config: filesOf(await host.get(SECRETS, { namespace, name: `${name}-config` }))['config.yaml'] ?? '',
    records: await readRecordSecrets(context),
  };
}

export async function storeReleaseState(repository: Repository, id: string, state: ReleaseState): Promise<Part> {
  return repository.storeFile(id, FILE, ReadableStream.from([stringifyJson(state)]));
}

export async function loadReleaseState(repository: Repository, manifest: Manifest): Promise<ReleaseState> {
  const content = tryParseJson(await text(repository.readFile(manifest.releaseState, FILE)));
  // The error of the schema is left out, because it could quote a key.
  const { data } = releaseStateSchema.safeParse(content);
  if (!data) throw new Error(`the file ${FILE} of the snapshot ${manifest.id} is damaged; use another snapshot`);
  return data;
}
