import { CRDS } from '../../../converge/cluster-client.js';
import { listAt, objectAt, own, textAt, type Json, type JsonObject } from '../../../json/value.js';
import type { KubeObject } from '../../../kube/object.js';
import type { KindImport } from '../../kind.js';
import { IMPORTED_LABEL } from '../../mapping/names.js';
import { withoutLastApplied } from '../../mapping/translate.js';

const versionsOf = (crd: KubeObject | undefined, flag: 'served' | 'storage'): Json[] =>
  listAt(crd, 'spec', 'versions').filter((version) => own(version, flag) === true);

function servedByBoth(crd: KubeObject, tenantVersions: readonly Json[]): Json[] {
  return versionsOf(crd, 'served').filter((one) =>
    tenantVersions.some((other) => own(other, 'name') === own(one, 'name')),
  );
}

/**
 * Returns the versions for the tenant's CRD. The tenant's API server cannot call the host's conversion webhook, so such
 * a CRD gets one version. Stored objects cannot be converted either, so that version stays while the host serves it.
 */
function versionsForTenant(crd: KubeObject, tenantCrd: KubeObject | undefined): Json[] {
  if (textAt(crd, 'spec', 'conversion', 'strategy') !== 'Webhook') return listAt(crd, 'spec', 'versions');
  const [stored] = servedByBoth(crd, versionsOf(tenantCrd, 'storage'));
  return stored ? [{ ...objectAt(stored), storage: true }] : versionsOf(crd, 'storage');
}

/** Picks the version in which objects are mirrored. `tenantCrd` is the CRD in the tenant's cluster, imported or not. */
export function versionToMirror(
  crd: KubeObject,
  tenantCrd: KubeObject | undefined,
  preferred: string,
): Json | undefined {
  const common = servedByBoth(crd, versionsOf(tenantCrd, 'served'));
  const versions = common.length > 0 ? common : servedByBoth(crd, versionsForTenant(crd, tenantCrd));
  return versions.find((one) => own(one, 'name') === preferred) ?? versions[0];
}

/** Converts a CRD of the host to the one that is imported into the tenant's cluster. */
export function crdForTenant(crd: KubeObject, tenantCrd?: KubeObject): KubeObject {
  const { conversion, ...spec } = objectAt(crd, 'spec');
  const versions = versionsForTenant(crd, tenantCrd);
  const annotations = Object.entries(withoutLastApplied(crd.metadata.annotations)).filter(
    ([key]) => !key.startsWith('cert-manager.io/inject-'),
  );
  return {
    ...crd,
    metadata: { ...crd.metadata, annotations: Object.fromEntries(annotations) },
    spec: { ...spec, versions } satisfies JsonObject,
  };
}

/** Whether a CRD in the tenant's cluster is this tenant's copy of the host's. */
export function isImportedCrd(crd: KubeObject, tenant: string): boolean {
  return crd.metadata.labels?.[IMPORTED_LABEL] === tenant;
}

/** Identifies the version of a CRD that the tenant has installed itself. Undefined if the CRD is imported or absent. */
export function ownCrdRevision(crd: KubeObject | undefined, tenant: string): string | undefined {
  return crd && !isImportedCrd(crd, tenant) ? `${crd.metadata.uid ?? ''} ${crd.metadata.generation ?? 0}` : undefined;
}

/** Imports the host's CRDs. A CRD that the tenant has installed itself is left alone. */
export const importedCrds: KindImport = {
  resource: CRDS,
  lifecycle: 'plain',
  cache: { readsMetadataOf: [CRDS] },
  toVirtual(crd, context): KubeObject {
    // The lookup causes a new pass whenever the tenant's CRD changes. `hasCrdChanged` runs after that pass.
    context.cache.metadataOf(CRDS, { name: crd.metadata.name });
    return crdForTenant(crd, context.copy);
  },
  onUnmarkedObject: 'leave',
};
