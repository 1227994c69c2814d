import type { ComparePolicy } from '../compare/diff.js';
import type { RulesConfig } from '../config/schema.js';
import type { Refusal } from '../kinds/inquiry.js';
import {
  resourceName,
  keyOf,
  type KubeObject,
  type ObjectName,
  type Resource,
  type StringMap,
} from '../kube/object.js';
import type { Problem } from './record/record.js';
import type { ClusterClient } from './cluster-client.js';

/** Whose a live object is, by its marks. */
export type Owner =
  | { readonly is: 'ours' }
  /** Ours, but made for an earlier source of the same name. */
  | { readonly is: 'outlived' }
  | { readonly is: 'unmarked' }
  | { readonly is: 'foreign'; readonly owner: string };

/** What a rule's `match` is tested against: the object as its owner knows it. */
export interface RuleSubject extends ObjectName {
  /** No rule matches it. It tells a source from an earlier one of the same name. */
  readonly uid?: string | undefined;
  readonly labels?: StringMap | undefined;
  readonly tenant?: string | undefined;
  readonly bundle?: string | undefined;
}

export interface ConvergePolicy {
  readonly adopt: 'never' | 'ifEqual' | 'always';
  readonly onDrift: 'revert' | 'report';
  readonly compare: ComparePolicy;
  readonly rules: RulesConfig;
  readonly subject: RuleSubject;
  /** No rule replaces it, so a refused patch is reported as the server gave it. */
  readonly isIrreplaceable?: boolean;
  /** Why nothing may be deleted or overwritten just now. */
  readonly hold?: string | undefined;
}

/** One object as it should be, and the way to the live one. The mirror and bundles both come down to these. */
export interface Target {
  /** Its key in the record. */
  readonly key: string;
  readonly client: ClusterClient;
  readonly resource: Resource;
  /** Its plain name. After `create-first`, the live object has another. */
  readonly name: ObjectName;
  /** With its marks. Undefined where it should not exist. */
  readonly wanted: KubeObject | undefined;
  /** What an unmarked object must equal for `ifEqual`, where `wanted` says too little. */
  readonly toEqual?: KubeObject | undefined;
  readonly policy: ConvergePolicy;
  readonly ownerOf: (live: KubeObject) => Owner;
  /** Holds our own objects only. Without a cache, the live object is read. */
  readonly cache?: {
    readonly get: (key: string) => KubeObject | undefined;
    readonly observe: (object: KubeObject) => void;
  };
  /** The name is unlikely to be taken, so a create need not look first. */
  readonly nameIsUnique?: boolean;
  /** Adds what is sent at creation and never compared. */
  readonly complete?: ((object: KubeObject) => KubeObject) | undefined;
  /** The object without a wish that the server has refused, to be created in its place. */
  readonly concede?: ((object: KubeObject, refusal: Refusal) => KubeObject | undefined) | undefined;
  /** Asked before every delete: a live read that the source is still as `wanted` assumes. */
  readonly confirm?: () => Promise<boolean>;
  /** Told of each new verdict before it is recorded, so that a crash cannot swallow it. */
  readonly announce?: (problem: Problem) => Promise<void>;
}

export function targetKey(resource: Pick<Resource, 'group' | 'plural'>, name: ObjectName): string {
  return `${resourceName(resource)}/${keyOf(name)}`;
}

export function splitTargetKey(key: string): { resource: string; objectKey: string } {
  const slash = key.indexOf('/');
  return { resource: key.slice(0, slash), objectKey: key.slice(slash + 1) };
}
