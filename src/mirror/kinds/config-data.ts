import { RECORD_TYPE, SECRETS } from '../../converge/record/store.js';
import { parsePaths } from '../../json/path.js';
import { withValueAt } from '../../json/value.js';
import type { KubeObject } from '../../kube/object.js';
import { annotation, type KindImport, type KindSync } from '../kind.js';
import { POD_OWNER_PREFIX, POD_OWNER_TYPE } from '../pod-owner/secret.js';
import { CONFIG_MAPS } from '../resources.js';
import { Untranslatable } from '../untranslatable.js';
import { withCertificateOnHost } from './traffic/cert-manager.js';

/** With these annotations, a replicator on the host would copy the object to other namespaces, or fill it from one. */
export const REPLICATION_KEYS = [
  ...['replicate-from', 'replicate-to', 'replicate-to-matching'].map((key) => `replicator.v1.mittwald.de/${key}`),
  ...['reflects', 'reflection-auto-enabled'].map((key) => `reflector.v1.k8s.emberstack.com/${key}`),
  'kubed.appscode.com/sync',
];
const REPLICATION = REPLICATION_KEYS.map(annotation);

/**
 * Removes the label `owner: helm`. Helm treats an object with it as a release, and applies it with its user's
 * permissions.
 */
export function withoutHelmOwner(copy: KubeObject): KubeObject {
  return copy.metadata.labels?.owner === 'helm' ? withValueAt(copy, ['metadata', 'labels', 'owner'], undefined) : copy;
}

export const configMaps: KindSync = {
  resource: CONFIG_MAPS,
  lifecycle: 'plain',
  fields: { withheld: REPLICATION, fullyOwned: parsePaths('data', 'binaryData') },
  cache: { onlyReferenced: true, isMounted: true },
  toHost: withoutHelmOwner,
};

export const importedConfigMaps: KindImport = {
  resource: CONFIG_MAPS,
  lifecycle: 'plain',
  fields: configMaps.fields,
  cache: configMaps.cache,
  toVirtual: withoutHelmOwner,
};

/** The types of the Secrets that hold a cluster's own tokens. */
export const TOKEN_TYPES = ['kubernetes.io/service-account-token', 'bootstrap.kubernetes.io/token'];
/** The types of vcsync's own Secrets, which are never imported. */
const OWN_TYPES = [RECORD_TYPE, POD_OWNER_TYPE];

/**
 * The receiving cluster acts on Secrets of these types. It fills in its own token, accepts a login, or reads a record.
 */
const ACTIVE_TYPES = [...TOKEN_TYPES, ...OWN_TYPES];

/** Changes a Secret's type and labels so that the receiving cluster and its tools do not act on it. */
function inactiveSecret(copy: KubeObject): KubeObject {
  return withoutHelmOwner(ACTIVE_TYPES.some((type) => type === copy.type) ? { ...copy, type: 'Opaque' } : copy);
}

/** Under `naming: keep`, a tenant could otherwise take the name of the Secret that owns its Pods, or adopt that Secret. */
function refuseReservedName({ metadata }: KubeObject): void {
  if (metadata.name.startsWith(POD_OWNER_PREFIX))
    throw new Untranslatable(
      'metadata.name',
      `a name that starts with ${POD_OWNER_PREFIX} is reserved; rename the Secret`,
    );
}

export const secrets: KindSync = {
  resource: SECRETS,
  lifecycle: 'plain',
  fields: {
    fullyOwned: parsePaths('data'),
    withheld: [
      ...REPLICATION,
      annotation('kubernetes.io/service-account.name'),
      annotation('kubernetes.io/service-account.uid'),
    ],
  },
  cache: { onlyReferenced: true, isMounted: true },
  toHost: (copy, context) => {
    if (!context.keepsNames(SECRETS)) return inactiveSecret(withCertificateOnHost(copy, context));
    refuseReservedName(copy);
    return inactiveSecret(copy);
  },
};

export const importedSecrets: KindImport = {
  resource: SECRETS,
  lifecycle: 'plain',
  fields: secrets.fields,
  cache: secrets.cache,
  toVirtual: (secret) => (OWN_TYPES.some((type) => type === secret.type) ? undefined : inactiveSecret(secret)),
};
