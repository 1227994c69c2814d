import { RECORD_TYPE, SECRETS } from '../../converge/record/store.js';
import { parsePaths } from '../../json/path.js';
import { withValueAt } from '../../json/value.js';
import type { KubeObject } from '../../kube/object.js';
import { annotation, type KindImport, type KindSync } from '../kind.js';
import { CONFIG_MAPS } from '../resources.js';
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
function withoutHelmOwner(copy: KubeObject): KubeObject {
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

/**
 * The receiving cluster acts on Secrets of these types. It fills in its own token, accepts a login, or reads a record.
 */
const ACTIVE_TYPES = ['kubernetes.io/service-account-token', 'bootstrap.kubernetes.io/token', RECORD_TYPE];

/** Changes a Secret's type and labels so that the receiving cluster and its tools do not act on it. */
function inactiveSecret(copy: KubeObject): KubeObject {
  return withoutHelmOwner(ACTIVE_TYPES.some((type) => type === copy.type) ? { ...copy, type: 'Opaque' } : copy);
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
  toHost: (copy, context) => inactiveSecret(context.keepsNames(SECRETS) ? copy : withCertificateOnHost(copy, context)),
};

export const importedSecrets: KindImport = {
  resource: SECRETS,
  lifecycle: 'plain',
  fields: secrets.fields,
  cache: secrets.cache,
  toVirtual: (secret) => (secret.type === RECORD_TYPE ? undefined : inactiveSecret(secret)),
};
