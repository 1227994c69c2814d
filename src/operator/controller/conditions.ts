import { executeOrThrow } from '../../converge/executor.js';
import { equal, type Json } from '../../json/value.js';
import type { Cluster } from '../../kube/client/cluster.js';
import type { KubeObject, Resource } from '../../kube/object.js';
import type { Condition } from '../api/schema-parts.js';

const MAX_MESSAGE_LENGTH = 2000;

type WithConditions = KubeObject & { status?: { conditions?: Condition[] | undefined } };

export interface ConditionUpdate {
  readonly type: string;
  readonly holds: boolean;
  readonly reason: string;
  readonly message?: string | undefined;
}

export const timeNow = (): string => new Date().toISOString().replace(/\.\d+/, '');

export function conditionOf({ status }: WithConditions, type: string): Condition | undefined {
  return status?.conditions?.find((condition) => condition.type === type);
}

/** Helm lists the faults of values in a random order. Another order must cause no write and no Event. */
function stableMessage(message: string, earlier = ''): string {
  const wordsOf = (text: string): string[] => text.split(/[\s,]+/).sort();
  return equal(wordsOf(message), wordsOf(earlier)) ? earlier : message;
}

/** Returns the object's conditions with these updates, which describe its present generation. */
export function withConditions(object: WithConditions, updates: readonly ConditionUpdate[]): Condition[] {
  const updated = updates.map(({ type, holds, reason, message = '' }): Condition => {
    const [earlier, status] = [conditionOf(object, type), holds ? 'True' : 'False'] as const;
    return {
      type,
      status,
      reason,
      message: stableMessage(message.slice(0, MAX_MESSAGE_LENGTH), earlier?.message),
      observedGeneration: object.metadata.generation,
      lastTransitionTime: (earlier?.status === status ? earlier.lastTransitionTime : undefined) ?? timeNow(),
    };
  });
  const others = (object.status?.conditions ?? []).filter(({ type }) => !updates.some((one) => one.type === type));
  return [...updated, ...others];
}

/**
 * Replaces the status if it differs, and returns the object as it is then. The write fails if the object has been
 * created again, but not if it has been edited: each condition names the generation that it describes.
 */
export async function writeStatus<T extends KubeObject>(
  cluster: Cluster,
  resource: Resource,
  object: T,
  status: T['status'],
): Promise<T> {
  const value = JSON.parse(JSON.stringify(status)) as Json;
  if (equal(object.status, value)) return object;
  const body = [
    { op: 'test', path: '/metadata/uid', value: object.metadata.uid },
    { op: 'add', path: '/status', value },
  ];
  const patch = { type: 'json', body } as const;
  const operation = { do: 'patch', name: object.metadata, subresource: 'status', patch } as const;
  return (await executeOrThrow({ cluster, resource, operation })) as T;
}
