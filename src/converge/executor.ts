// The only code that writes a synced object. A lint rule holds the rest of the source to that.
import type { Patch } from '../compare/patch.js';
import type { JsonObject } from '../json/value.js';
import { factsOf } from '../kinds/catalog.js';
import type { Refusal } from '../kinds/inquiry.js';
import type { Cluster } from '../kube/client/cluster.js';
import { hasCode } from '../kube/errors.js';
import type { KubeObject, ObjectName, Resource, StringMap } from '../kube/object.js';
import { asRefusal } from './probes.js';
import { redactError } from './redact.js';

interface Create {
  readonly do: 'create';
  readonly object: KubeObject;
  /** Called when the server rejects the create. Returns the object without optional requests, to be sent instead. */
  readonly withoutRefused?: ((object: KubeObject, refusal: Refusal) => KubeObject | undefined) | undefined;
}

interface Delete {
  readonly do: 'delete';
  /** Its UID is always a precondition of the delete. */
  readonly object: KubeObject;
  readonly gracePeriodSeconds?: number | undefined;
  readonly propagation?: 'Background' | 'Orphan';
  /** A further precondition, for a delete that depends on the object's present state. */
  readonly resourceVersion?: string | undefined;
  /** If given, the object is read live first. It is deleted only if it passes this test and its spec is unchanged. */
  readonly isStillUnwanted?: (live: KubeObject) => boolean;
}

export type Operation =
  | Create
  | Delete
  | {
      readonly do: 'patch';
      readonly name: ObjectName;
      readonly patch: Patch | { readonly type: 'strategic'; readonly body: JsonObject };
      readonly subresource?: string | undefined;
      readonly fieldManager?: string | undefined;
    }
  | { readonly do: 'bind'; readonly object: KubeObject; readonly nodeName: string; readonly annotations: StringMap }
  | { readonly do: 'requestToken'; readonly serviceAccount: ObjectName; readonly spec: JsonObject };

export interface WriteRequest {
  /** The client checks the tenant's Lease immediately before it sends each write. */
  readonly cluster: Cluster;
  readonly resource: Resource;
  readonly operation: Operation;
  /** `dryRun` has the server validate a create or a patch. `skip` checks the guards and sends nothing. */
  readonly mode?: 'send' | 'dryRun' | 'skip';
  /** Reads live what the write depends on. The write is not sent if this returns false. */
  readonly confirm?: (() => Promise<boolean>) | undefined;
  /** Why the deletion brake forbids this write, if it does. It is asked after `confirm`, which can set the brake. */
  readonly brakeReason?: (() => string | undefined) | undefined;
  /** The secret values of these objects are removed from whatever the server answers. */
  readonly sensitive?: readonly (KubeObject | undefined)[];
}

export type WriteResult =
  /** `object` is the server's answer to a create, a patch or a token request, or an object that is now terminating. */
  | { readonly is: 'done'; readonly object?: KubeObject | undefined }
  | { readonly is: 'refused'; readonly refusal: Refusal; readonly error: unknown }
  | { readonly is: 'held'; readonly reason: string }
  | { readonly is: 'unconfirmed' };

/** The state that a plan was made from has changed. Nothing was written, and the object must be planned again. */
export class StaleError extends Error {
  override readonly name = 'StaleError';

  constructor(readonly of: 'source' | 'object') {
    super(`the ${of} has changed since it was read`);
  }
}

/** Checks every guard, and then sends one write. A conflict, an outage or a missing RBAC permission is thrown. */
export async function execute(request: WriteRequest): Promise<WriteResult> {
  if (request.confirm && !(await request.confirm())) return { is: 'unconfirmed' };
  const reason = request.brakeReason?.();
  if (reason !== undefined) return { is: 'held', reason };
  if (request.mode === 'skip') return { is: 'done' };
  try {
    return { is: 'done', object: await send(request) };
  } catch (error) {
    redactError(factsOf(request.resource), error, request.sensitive ?? []);
    if (hasCode(error, 409)) throw error;
    return { is: 'refused', refusal: asRefusal(error), error };
  }
}

/** `execute` for a write that belongs to no plan, such as one of a teardown. A refusal is thrown too. */
export async function executeOrThrow(
  request: Pick<WriteRequest, 'cluster' | 'resource' | 'operation'>,
): Promise<KubeObject | undefined> {
  const result = await execute(request);
  if (result.is === 'refused') throw result.error;
  return result.is === 'done' ? result.object : undefined;
}

async function send({ cluster, resource, operation, mode }: WriteRequest): Promise<KubeObject | undefined> {
  const dryRun = mode === 'dryRun';
  switch (operation.do) {
    case 'create':
      return create(cluster, resource, operation, dryRun);
    case 'patch': {
      const { name, patch, subresource, fieldManager } = operation;
      return cluster.patch(resource, name, patch.body, { type: patch.type, subresource, fieldManager, dryRun });
    }
    case 'bind': {
      const { namespace, name, uid } = operation.object.metadata;
      const binding = {
        apiVersion: 'v1',
        kind: 'Binding',
        metadata: { namespace, name, uid, annotations: operation.annotations },
        target: { kind: 'Node', name: operation.nodeName },
      };
      await cluster.create(resource, binding, { subresource: 'binding', dryRun });
      return undefined;
    }
    case 'requestToken': {
      const { serviceAccount, spec } = operation;
      const body = {
        apiVersion: 'authentication.k8s.io/v1',
        kind: 'TokenRequest',
        metadata: { ...serviceAccount },
        spec,
      };
      return cluster.create(resource, body, { subresource: 'token', dryRun });
    }
    case 'delete':
      return remove(cluster, resource, operation, dryRun);
  }
}

async function create(cluster: Cluster, resource: Resource, operation: Create, dryRun: boolean): Promise<KubeObject> {
  for (let { object } = operation; ;) {
    try {
      return await cluster.create(resource, object, { dryRun });
    } catch (error) {
      const reduced = hasCode(error, 422) ? operation.withoutRefused?.(object, asRefusal(error)) : undefined;
      if (!reduced) throw error;
      object = reduced;
    }
  }
}

/** Deleting an object that is already gone succeeds. */
async function remove(
  cluster: Cluster,
  resource: Resource,
  operation: Delete,
  dryRun: boolean,
): Promise<KubeObject | undefined> {
  const { object, gracePeriodSeconds, propagation, isStillUnwanted } = operation;
  let { resourceVersion } = operation;
  if (isStillUnwanted) {
    const live = await cluster.get(resource, object.metadata);
    if (!live) return undefined;
    if (!hasSameSpec(live, object) || !isStillUnwanted(live)) throw new StaleError('object');
    resourceVersion = live.metadata.resourceVersion;
  }
  try {
    const { uid = '' } = object.metadata;
    return await cluster.delete(resource, object.metadata, {
      uid,
      resourceVersion,
      propagation,
      gracePeriodSeconds,
      dryRun,
    });
  } catch (error) {
    if (!hasCode(error, 404)) throw error;
    return undefined;
  }
}

/** Without a generation, any change counts as a change of the spec. */
function hasSameSpec({ metadata: a }: KubeObject, { metadata: b }: KubeObject): boolean {
  if (a.uid !== b.uid) return false;
  return a.generation === undefined ? a.resourceVersion === b.resourceVersion : a.generation === b.generation;
}
