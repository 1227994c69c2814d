import type { Json } from '../json/value.js';
import type { StatusCause } from '../kube/errors.js';
import type { KubeObject } from '../kube/object.js';

export interface KindName {
  readonly apiVersion: string;
  readonly kind: string;
}

/** A read or a dry run that pure code asks its caller to perform. A probe never changes the cluster. */
export type Probe =
  | { readonly ask: 'get'; readonly of: KindName; readonly namespace?: string | undefined; readonly name: string }
  | {
      readonly ask: 'list';
      readonly of: KindName;
      readonly namespace?: string | undefined;
      readonly labelSelector?: string;
    }
  | { readonly ask: 'dryCreate'; readonly object: KubeObject }
  | {
      readonly ask: 'dryPatch';
      readonly object: KubeObject;
      readonly patch: { readonly type: 'merge' | 'json'; readonly body: Json };
    };

/**
 * The server's rejection of one object. An outage or a missing RBAC permission is an error instead of a refusal,
 * because it says nothing about the object.
 */
export interface Refusal {
  readonly code: number;
  readonly reason: string;
  readonly message: string;
  readonly causes: readonly StatusCause[];
}

export interface Answer {
  readonly objects: readonly KubeObject[];
  readonly refusal?: Refusal;
}

/**
 * A pure computation that needs data from a cluster. It yields each probe, and the caller resumes it with the answer.
 */
export type Inquiry<Result> = Generator<Probe, Result, Answer>;

export function* get(of: KindName, namespace: string | undefined, name: string): Inquiry<KubeObject | undefined> {
  return (yield { ask: 'get', of, namespace, name }).objects[0];
}

export function* list(of: KindName, namespace?: string, labelSelector?: string): Inquiry<readonly KubeObject[]> {
  return (yield { ask: 'list', of, namespace, labelSelector }).objects;
}
