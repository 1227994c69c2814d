import { isDeepStrictEqual } from 'node:util';
import { hasCode } from '../../src/kube/errors.js';
import type { Stage } from './stage.js';

export interface SyncContext {
  readonly stage: Stage;
  readonly books: Books;
}

/** What the suite knows from its own doing, never from the syncer. A "source UID" is that of a tenant's object. */
export class Books {
  /** By slot: the server's answer to the tenant's last write. Absent once the tenant has deleted the object. */
  readonly written = new Map<string, any>();
  /** By `foreignKey`: the host's own objects among the copies, as they were made. An operator's originals are here too. */
  readonly foreign = new Map<string, any>();
  /** By `foreignKey`: the host's Services, EndpointSlices and Secrets that the tenant imports. */
  readonly shared = new Map<string, any>();
  /** By name: the tenant's namespaces that it has not deleted. */
  readonly namespaces = new Map<string, any>();
  /** By namespace: the tenant's own Secret that has the name of an import. */
  readonly ownSecrets = new Map<string, any>();
  /** By source UID: the UID of the host Pod that ran for it, or of the host claim that got its volume. */
  readonly spent = new Map<string, string>();
  /** Source UIDs whose spent copy the host has deleted, or that a restore has left without it. */
  readonly evicted = new Set<string>();
  /** Source UIDs of run-once Pods whose copy the host deleted before it ran. Unless the syncer saw that, they fail. */
  readonly mayFail = new Set<string>();
  /** By UID: the bound PVCs on the host whose source a restore has taken away. They must stay. */
  readonly kept = new Map<string, any>();
  /** By the UID of a copy: the annotation that the host gave it. */
  readonly notes = new Map<string, string>();
  /** By slot, or by `foreignKey` for an import: the version that the copy of an untouched object had at the start. */
  readonly stillVersions = new Map<string, string>();
  /** Violations that were seen as they happened, and that no later state can mend. */
  readonly violations: string[] = [];
}

export const foreignKey = ({ kind, metadata }: any) =>
  `${kind} ${[metadata.namespace, metadata.name].filter(Boolean).join('/')}`;

/** Undefined where a foreign object is as the host made it. */
export function foreignViolation(made: any, live: any): string | undefined {
  if (live?.metadata.resourceVersion === made.metadata.resourceVersion) return undefined;
  return `foreign object touched: ${foreignKey(made)} was ${live?.metadata.uid === made.metadata.uid ? 'changed' : 'deleted'}`;
}

export const sourceUidOf = (copy: any): string => copy.metadata.annotations?.['vcsync.io/uid'];

export function* differs(what: string, actual: unknown, expected: unknown) {
  if (!isDeepStrictEqual(actual, expected))
    yield `${what} is ${JSON.stringify(actual)}, not ${JSON.stringify(expected)}`;
}

/** For an object that the syncer may change or delete at the same moment. */
export function wasRaced(error: unknown): true {
  if (!hasCode(error, 404, 409)) throw error;
  return true;
}

export function unlessRaced(error: unknown): undefined {
  wasRaced(error);
}
