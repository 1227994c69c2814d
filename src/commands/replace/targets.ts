import { hash } from 'node:crypto';
import type { ResolvedManifest } from '../../bundle/apply/resolve-manifests.js';
import { anyOwnerByMarks } from '../../bundle/ownership-marks.js';
import type { ReplaceRuleConfig, RulesConfig } from '../../config/schema.js';
import type { ClusterClient } from '../../converge/cluster-client.js';
import { RecordStore } from '../../converge/record/store.js';
import type { Target } from '../../converge/target.js';
import { factsOf } from '../../kinds/catalog.js';
import { hasCode } from '../../kube/errors.js';
import type { PreviousManifests } from './previous-manifests.js';

/** The rule that the flags give to every object which no rule of the file matches. */
export type FallbackRule = Omit<ReplaceRuleConfig, 'match'>;

export interface TargetSettings {
  readonly client: ClusterClient;
  /** Holds the records of objects that have no namespace. */
  readonly namespace: string;
  readonly rules: RulesConfig;
  readonly fallback: FallbackRule | undefined;
  readonly previous: PreviousManifests;
}

export interface Candidate {
  readonly target: Target;
  readonly record: RecordStore;
}

function rulesFor({ resource }: ResolvedManifest, { rules, fallback }: TargetSettings): RulesConfig {
  if (!fallback) return rules;
  // One flag serves all kinds. Where there is nothing to orphan, the two strategies mean the same.
  const strategy = factsOf(resource).hasNoDependents ? 'recreate' : fallback.strategy;
  return { ...rules, replaceRules: [...rules.replaceRules, { ...fallback, strategy, match: { kind: resource.kind } }] };
}

/**
 * Each object has a record of its own, so that runs for different objects share nothing. It is in the object's
 * namespace, because it holds the object's content. The name is a stored format.
 */
function recordOf({ key, name }: ResolvedManifest, { client, namespace }: TargetSettings): RecordStore {
  const recordName = `vcsync.replace.${hash('sha256', key).slice(0, 20)}`;
  return new RecordStore(client.cluster, { namespace: name.namespace ?? namespace, name: recordName });
}

/** Reads an object and its record. Returns undefined if neither exists. */
export async function candidateOf(
  manifest: ResolvedManifest,
  settings: TargetSettings,
): Promise<Candidate | undefined> {
  const { key, resource, name, object } = manifest;
  const { client } = settings;
  const record = recordOf(manifest, settings);
  await record.load();
  const live = await client.cluster.get(resource, name).catch((error: unknown) => {
    // The kind is not served yet, because its CRD is new in the manifests.
    if (!hasCode(error, 404)) throw error;
    return undefined;
  });
  if (!live && !record.exists) return undefined;
  const policy = {
    adopt: 'never',
    onDrift: 'revert',
    compare: { style: 'manifest', fullyOwned: [], ignored: [] },
    rules: rulesFor(manifest, settings),
    subject: { ...name, labels: object.metadata.labels },
    handBack: { previous: live && (await settings.previous.of(live)) },
  } as const;
  return { record, target: { key, client, resource, name, wanted: object, policy, ownerOf: anyOwnerByMarks } };
}
