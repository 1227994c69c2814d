import { textAt } from '../../../json/value.js';
import type { KubeObject, Resource } from '../../../kube/object.js';
import { renameAt } from '../editing.js';
import { annotation } from '../../kind.js';
import type { SyncContext } from '../../sync-context.js';

const GROUP = 'cert-manager.io';

/**
 * Only the plural and the group are used, to find out whether the resource is mirrored. No annotation gives a kind's
 * scope, but by convention a cluster-scoped issuer has `Cluster` in its kind: `AWSPCAClusterIssuer`,
 * `ClusterOriginIssuer`.
 */
function resourceOf(kind: string, group = GROUP): Resource {
  return { group, version: 'v1', kind, plural: `${kind.toLowerCase()}s`, namespaced: !kind.includes('Cluster') };
}

/** Returns the resource that `cert-manager.io/issuer-kind` and `cert-manager.io/issuer-group` select. */
function issuerResourceOf({ metadata }: KubeObject): Resource {
  const [kind, group] = ['kind', 'group'].map((key) => textAt(metadata.annotations, `${GROUP}/issuer-${key}`));
  return resourceOf(kind === undefined || kind === '' ? 'Issuer' : kind, group === '' ? undefined : group);
}

/** The name of a cluster-scoped issuer refers to the host's, unless the tenant has a mirrored issuer of that name. */
function withNameOnHost(copy: KubeObject, key: string, resource: Resource, context: SyncContext): KubeObject {
  return renameAt(copy, annotation(`${GROUP}/${key}`), (text) => {
    const name = text.trim();
    if (resource.namespaced)
      return context.refer(resource, { namespace: context.source.metadata.namespace, name }).name;
    return context.cache.counterpart(resource, { name })?.source ? context.refer(resource, { name }).name : text;
  });
}

/** Translates the issuer that an Ingress or a Gateway asks for. */
export function withIssuerOnHost(copy: KubeObject, context: SyncContext): KubeObject {
  const translated = withNameOnHost(copy, 'issuer', issuerResourceOf(copy), context);
  return withNameOnHost(translated, 'cluster-issuer', resourceOf('ClusterIssuer'), context);
}

/** Translates the Certificate and the issuer that cert-manager has noted on a Secret. */
export function withCertificateOnHost(secret: KubeObject, context: SyncContext): KubeObject {
  const translated = withNameOnHost(secret, 'issuer-name', issuerResourceOf(secret), context);
  return withNameOnHost(translated, 'certificate-name', resourceOf('Certificate'), context);
}
