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
import type { ClusterClient } from './cluster-client.js';

/** Who owns a live object, according to its labels and annotations. */
export type Owner =
  | { readonly is: 'ours' }
  /** The object is ours, but it was made for an earlier source of the same name. */
  | { readonly is: 'stale' }
  | { readonly is: 'unmarked' }
  | { readonly is: 'foreign'; readonly owner: string };

/** What a rule's `match` is tested against. For a mirrored object, this describes the source and not the copy. */
export interface RuleSubject extends ObjectName {
  /** Rules do not match on the UID. It distinguishes a source from an earlier one of the same name. */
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
  /** No replace rule applies to the object, so a refused patch is reported with the server's own message. */
  readonly isIrreplaceable?: boolean;
  /** The object is created if it is missing. An existing one is never patched or replaced. */
  readonly isCreateOnly?: boolean;
  /**
   * Set if the object belongs to another tool, such as Helm. It is then never created, patched or marked. It is only
   * replaced, and the replacement keeps its field managers. `previous` is the manifest that the tool applied last.
   */
  readonly handBack?: { readonly previous: KubeObject | undefined };
  /** Why nothing may be deleted or overwritten at the moment, if that is so. */
  readonly brakeReason?: string | undefined;
}

/** One object as it should be. It is all that a plan needs to know of the source or the manifest. */
export interface WantedState {
  /** The object's original name. After a `create-first` replace, the live object has another name. */
  readonly name: ObjectName;
  /** The wanted object, including our marks. Undefined if the object should not exist. */
  readonly wanted: KubeObject | undefined;
  /**
   * Set when the live object must be deleted so that another can take its name. `wanted` is undefined until it is gone.
   * With a `successor`, nothing is deleted unless the server accepts that object in a dry run.
   */
  readonly recreate?: { readonly successor?: KubeObject | undefined } | undefined;
  /** What an unmarked object must equal for `adopt: ifEqual`. It is set if `wanted` has only the mutable fields. */
  readonly objectForAdoption?: KubeObject | undefined;
  /** If set, adopting an unmarked object adds only this, and leaves the rest of the object as it is. */
  readonly marksForAdoption?: KubeObject | undefined;
  readonly policy: ConvergePolicy;
  readonly ownerOf: (live: KubeObject) => Owner;
  /** Adds the fields that are sent at creation and never compared. */
  readonly complete?: ((object: KubeObject) => KubeObject) | undefined;
  /** Called when the server rejects a create. Returns the object without optional requests, to be sent instead. */
  readonly withoutRefused?: ((object: KubeObject, refusal: Refusal) => KubeObject | undefined) | undefined;
}

/** How to read and write the live object. */
export interface TargetAccess {
  /** The object's key in the record. */
  readonly key: string;
  readonly client: ClusterClient;
  readonly resource: Resource;
  readonly name: ObjectName;
  /** The cache holds only our own objects. Without a cache, the object is read live. */
  readonly cache?: {
    readonly get: (key: string) => KubeObject | undefined;
    readonly observe: (object: KubeObject) => void;
  };
  /** Whether the server could validate a create. It cannot if the object's namespace is yet to be set up. */
  readonly canDryRun?: () => boolean;
  /** Called before every delete. It reads the source live, and says whether the delete is still right. */
  readonly confirm?: () => Promise<boolean>;
  /** Why the deletion brake forbids a patch or a delete at this moment, if it does. */
  readonly brakeReason?: () => string | undefined;
}

export interface Target extends WantedState, TargetAccess {
  /** The object that gets the Events about this one. */
  readonly eventSubject?: (live: KubeObject | undefined) => KubeObject | undefined;
}

export function targetKey(resource: Pick<Resource, 'group' | 'plural'>, name: ObjectName): string {
  return `${resourceName(resource)}/${keyOf(name)}`;
}

export function splitTargetKey(key: string): { resource: string; objectKey: string } {
  const slash = key.indexOf('/');
  return { resource: key.slice(0, slash), objectKey: key.slice(slash + 1) };
}
