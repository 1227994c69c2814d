// The Secret that owns a tenant's Pods on the host. Its name, type and finalizer are a stored format.
import { patchBetween } from '../../compare/patch.js';
import { executeOrThrow } from '../../converge/executor.js';
import { SECRETS } from '../../converge/record/store.js';
import type { JsonObject } from '../../json/value.js';
import type { Cluster } from '../../kube/client/cluster.js';
import type { KubeObject } from '../../kube/object.js';
import type { TenantOnHost } from '../mapping/mappers.js';
import { TENANT_LABEL } from '../mapping/names.js';
import { PODS } from '../resources.js';

/** The type is the mark, with the version of the format. Unlike a label, it cannot be removed from a Secret. */
export const POD_OWNER_TYPE = 'vcsync.io/pod-owner.v1';
export const POD_OWNER_PREFIX = 'vcsync.pod-owner.';
const POD_OWNER_FINALIZER = 'vcsync.io/pod-owner';

/** What a plan knows about the owner. A Secret that is terminating, or that is not ours, is `unusable`. */
export type PodOwnerState =
  /** With `namespace`, the owner is that Namespace instead of the Secret. */
  | { readonly is: 'usable'; readonly uid: string; readonly namespace?: string | undefined }
  | { readonly is: 'unusable' }
  /** The watch of the Secret is down, so no owner reference is added or removed. */
  | { readonly is: 'unknown' };

export function podOwnerName({ name, hostNamespace }: TenantOnHost): { namespace: string; name: string } {
  return { namespace: hostNamespace, name: POD_OWNER_PREFIX + name };
}

export function newPodOwner(tenant: TenantOnHost): KubeObject {
  const description = `This Secret owns the Pods of the tenant ${tenant.name}. Deleting it can delete all of them.`;
  return {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: {
      ...podOwnerName(tenant),
      annotations: { 'kubernetes.io/description': description },
      finalizers: [POD_OWNER_FINALIZER],
    },
    type: POD_OWNER_TYPE,
    immutable: true,
  };
}

/** An earlier release mirrored a tenant's Secret of any name and type, so a copy is ruled out too. */
export function isPodOwner(secret: KubeObject): boolean {
  return secret.type === POD_OWNER_TYPE && secret.metadata.labels?.[TENANT_LABEL] === undefined;
}

export function hasFinalizer({ metadata }: KubeObject): boolean {
  return metadata.finalizers?.includes(POD_OWNER_FINALIZER) ?? false;
}

/** Whether an owner reference names the tenant's owner, or an earlier Secret of that name. */
export function refersToPodOwner(reference: JsonObject, tenant: TenantOnHost, namespace?: string): boolean {
  if (reference.apiVersion !== 'v1') return false;
  if (namespace !== undefined) return reference.kind === 'Namespace' && reference.name === namespace;
  return reference.kind === 'Secret' && reference.name === podOwnerName(tenant).name;
}

/** Lists the Pods that the host would delete along with the owner. The list is read live. */
export async function listOwnedPods(host: Cluster, { metadata }: KubeObject): Promise<KubeObject[]> {
  const pods = await host.list(PODS, { namespace: metadata.namespace, metadataOnly: true });
  return pods.filter(
    (pod) => !pod.metadata.deletionTimestamp && pod.metadata.ownerReferences?.some(({ uid }) => uid === metadata.uid),
  );
}

/** Adds or removes our finalizer. It throws a conflict if the Secret has changed since it was read. */
export async function setFinalizer(
  host: Cluster,
  owner: KubeObject,
  wanted: 'present' | 'absent',
): Promise<KubeObject | undefined> {
  const others = owner.metadata.finalizers?.filter((finalizer) => finalizer !== POD_OWNER_FINALIZER) ?? [];
  const finalizers = wanted === 'present' ? [...others, POD_OWNER_FINALIZER] : others;
  const patch = patchBetween(owner, { ...owner, metadata: { ...owner.metadata, finalizers } });
  return executeOrThrow({ cluster: host, resource: SECRETS, operation: { do: 'patch', name: owner.metadata, patch } });
}
