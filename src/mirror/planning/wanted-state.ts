// Turns a translation into the wanted state that `decide` compares with the live copy.
import type { RulesConfig } from '../../config/schema.js';
import { RECREATED_SOURCE_RULE } from '../../converge/replace/rules.js';
import type { ConvergePolicy, WantedState } from '../../converge/target.js';
import type { KubeObject } from '../../kube/object.js';
import type { SyncRules } from '../lifecycle/lifecycle.js';
import { withSourceRevision } from '../mapping/source-revision.js';
import type { TranslatedCopy } from '../mapping/translate.js';
import type { Snapshot } from '../snapshot.js';

/**
 * An object that vcsync derives holds nothing of the tenant's, so it is replaced without a replace rule in the config.
 */
function rulesForDerived(kind: string): RulesConfig {
  return { immutableFields: [], replaceRules: [{ ...RECREATED_SOURCE_RULE, match: { kind }, allowDataLoss: true }] };
}

function policyOf(snapshot: Snapshot, { isIrreplaceable, keepsDrift }: SyncRules): ConvergePolicy {
  const { tenant, name, source, rules, brake } = snapshot;
  const { kind, config, to, mapper, isDerived } = snapshot.syncSpec;
  const { fullyOwned = [], hostOwned = [], bulk = [] } = kind.fields ?? {};
  const isNameOurs = mapper.hasUniqueNames || mapper.namespaceSelector !== undefined;
  return {
    adopt: kind.onUnmarkedObject === 'adopt' && isNameOurs ? 'always' : config.adopt,
    onDrift: keepsDrift || config.onDrift === 'report' ? 'report' : 'revert',
    compare: {
      style: to.side === 'host' ? 'copy' : 'manifest',
      fullyOwned,
      ignored: [...hostOwned, ...bulk, ...config.hostOwned],
    },
    rules: isDerived ? rulesForDerived(to.resource.kind) : isIrreplaceable ? { ...rules, replaceRules: [] } : rules,
    isIrreplaceable,
    subject: { tenant: tenant.name, ...name, uid: source?.metadata.uid, labels: source?.metadata.labels },
    brakeReason: brake.reason,
  };
}

/** What is sent to create a copy: the compared part, the rest of the translation, and the source's revision. */
function objectToCreate(snapshot: Snapshot, translation: TranslatedCopy, compared: KubeObject): KubeObject {
  const { source, syncSpec, brake, record } = snapshot;
  const whole = translation.atCreation === translation.compared ? compared : translation.atCreation;
  const annotations = { ...whole.metadata.annotations, ...compared.metadata.annotations };
  const copy = { ...whole, metadata: { ...whole.metadata, ...compared.metadata, annotations } };
  // The revision of another cluster would mean nothing once the right cluster is back.
  const notesRevision = source && syncSpec.to.side === 'host' && !brake.isAnotherCluster;
  return notesRevision ? withSourceRevision(copy, source, record) : copy;
}

/** The state in which the copy does not exist. */
export function stateWithoutCopy(snapshot: Snapshot, rules: SyncRules = {}): WantedState {
  const { name, source, syncSpec } = snapshot;
  return {
    name: syncSpec.mapper.copyOf(name),
    wanted: undefined,
    policy: policyOf(snapshot, rules),
    ownerOf: (live) => syncSpec.mapper.ownerOf(live, name, source?.metadata.uid),
  };
}

export function stateWithCopy(snapshot: Snapshot, translation: TranslatedCopy, rules: SyncRules): WantedState {
  const { atCreation, compared } = translation;
  return {
    objectForAdoption: rules.isIrreplaceable ? atCreation : undefined,
    ...stateWithoutCopy(snapshot, rules),
    name: { namespace: compared.metadata.namespace, name: compared.metadata.name },
    wanted: compared,
    complete: (object) => objectToCreate(snapshot, translation, object),
    withoutRefused: (object, refusal) => snapshot.syncSpec.kind.fields?.withoutRefused?.(object, refusal, compared),
  };
}
