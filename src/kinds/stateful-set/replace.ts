import { numberAt, textAt, type Json } from '../../json/value.js';
import type { KubeObject } from '../../kube/object.js';
import { adoptionRefusal, awaitAdoption, controlledBy, countWithNoun, selectedBy } from '../dependents.js';
import type { ReplaceAssessment, MigrationStep, StartedReplace, ReplaceRequest } from '../facts.js';
import { list, type Inquiry } from '../inquiry.js';
import { POD } from '../pod.js';
import { isLargerQuantity } from '../quantity.js';
import { isUnobserved } from '../readiness.js';
import { needsRestart, nextRestartStep, templatesOf } from './pods.js';
import { canExpand, CLAIM, sizeOf } from '../volumes.js';

function ordinalOf(object: KubeObject, prefix: string): number | undefined {
  const { name } = object.metadata;
  const rest = name.slice(prefix.length + 1);
  return name.startsWith(`${prefix}-`) && /^\d+$/.test(rest) ? Number(rest) : undefined;
}

/** Lists a StatefulSet's PersistentVolumeClaims with their templates, including the claims of scaled-down Pods. */
function* claimsOf(set: KubeObject): Inquiry<{ claim: KubeObject; template: Json }[]> {
  const templates = [...templatesOf(set)];
  if (templates.length === 0) return [];
  const claims = yield* list(CLAIM, set.metadata.namespace);
  return templates.flatMap(([name, template]) =>
    claims
      .filter((claim) => ordinalOf(claim, `${name}-${set.metadata.name}`) !== undefined)
      .map((claim) => ({ claim, template })),
  );
}

function* claimsToExpand(
  set: KubeObject,
): Inquiry<{ claim: KubeObject; size: Json | undefined; isExpandable: boolean }[]> {
  const found = [];
  for (const { claim, template } of yield* claimsOf(set)) {
    if (isLargerQuantity(sizeOf(template), sizeOf(claim)))
      found.push({ claim, size: sizeOf(template), isExpandable: yield* canExpand(claim) });
  }
  return found;
}

function dataLossReason({ wanted, live }: ReplaceRequest): string | undefined {
  const templates = templatesOf(wanted);
  for (const [name, old] of templatesOf(live)) {
    if (!templates.has(name))
      return `the claim template "${name}" is renamed or removed, so its data would be left behind`;
    if (isLargerQuantity(sizeOf(old), sizeOf(templates.get(name))))
      return `the claim template "${name}" is smaller, and the claims that hold its data cannot shrink`;
  }
  return undefined;
}

function* assessCreateFirst({ wanted, live, options }: ReplaceRequest): Inquiry<ReplaceAssessment> {
  const consequences = ['new Pods start under the new name, and the old ones stop once those are ready'];
  if (templatesOf(wanted).size + templatesOf(live).size === 0) return { consequences };
  if (!options.allowEmptyVolumes)
    return { refusal: 'a new name means new, empty volumes; add allowEmptyVolumes: true to the rule, or use orphan' };
  return {
    consequences: [
      ...consequences,
      `the new volumes start empty; ${countWithNoun((yield* claimsOf(live)).length, 'old PVC')} kept`,
    ],
  };
}

function* assessPods({ wanted, live, options }: ReplaceRequest): Inquiry<ReplaceAssessment> {
  const pods = yield* controlledBy(live, POD);
  if (options.strategy !== 'orphan')
    return { consequences: [`${countWithNoun(pods.length, 'Pod')} restarted at once`] };
  const refusal = adoptionRefusal(wanted, pods);
  if (refusal) return { refusal };
  const podsToRestart = pods.filter((pod) => needsRestart(pod, wanted));
  if (podsToRestart.length === 0) return { consequences: [`${countWithNoun(pods.length, 'Pod')} kept and adopted`] };
  if (options.allowPodRestart)
    return {
      consequences: [`${countWithNoun(podsToRestart.length, 'Pod')} restarted, one at a time`],
      restartsPods: true,
    };
  return {
    refusal:
      'running Pods cannot take a new serviceName or claim template; add allowPodRestart: true to the rule to restart them one at a time',
  };
}

export function* assessReplace(request: ReplaceRequest): Inquiry<ReplaceAssessment> {
  if (request.options.strategy === 'create-first') return yield* assessCreateFirst(request);
  const dataLoss = dataLossReason(request);
  if (dataLoss && !(request.options.strategy === 'recreate' && request.options.allowDataLoss))
    return { refusal: dataLoss };
  const pods = yield* assessPods(request);
  if ('refusal' in pods) return pods;
  const expansions = yield* claimsToExpand(request.wanted);
  const counts = {
    kept: (yield* claimsOf(request.live)).length,
    grown: expansions.filter(({ isExpandable }) => isExpandable).length,
    'not grown: not bound, or the class does not allow it': expansions.filter(({ isExpandable }) => !isExpandable)
      .length,
  };
  const claims = Object.entries(counts).flatMap(([outcome, count]) =>
    count > 0 ? [`${countWithNoun(count, 'PVC')} ${outcome}`] : [],
  );
  return { ...pods, consequences: [...pods.consequences, ...claims] };
}

/** Removes the old StatefulSet's ownership of its PersistentVolumeClaims, so that the garbage collector keeps them. */
export function* stepBeforeDelete(old: KubeObject): Inquiry<MigrationStep | undefined> {
  if (textAt(old, 'spec', 'persistentVolumeClaimRetentionPolicy', 'whenDeleted') === 'Delete') {
    return {
      do: 'patch',
      object: old,
      patch: { spec: { persistentVolumeClaimRetentionPolicy: { whenDeleted: 'Retain' } } },
    };
  }
  const claims = (yield* claimsOf(old)).map(({ claim }) => claim);
  if (claims.length === 0) return undefined;
  // Until the controller has observed the Retain policy, it may still add owner references.
  if (isUnobserved(old) && numberAt(old, 'status', 'observedGeneration') !== undefined) {
    return { do: 'wait', reason: 'its controller has not seen that the PVCs are to be retained' };
  }
  // The controller removes owner references only from the claims of existing Pods, so we remove the others.
  const owned = claims.find((claim) => claim.metadata.ownerReferences?.some(({ uid }) => uid === old.metadata.uid));
  const ownerReferences = owned?.metadata.ownerReferences?.filter(({ uid }) => uid !== old.metadata.uid);
  return owned && { do: 'patch', object: owned, patch: { metadata: { ownerReferences } } };
}

export function* stepAfterCreate(
  set: KubeObject,
  { strategy, restartsPods }: StartedReplace,
): Inquiry<MigrationStep | undefined> {
  const expansion = (yield* claimsToExpand(set)).find(({ isExpandable }) => isExpandable);
  if (expansion)
    return {
      do: 'patch',
      object: expansion.claim,
      patch: { spec: { resources: { requests: { storage: expansion.size } } } },
    };
  if (strategy !== 'orphan') return undefined;
  const pods = (yield* selectedBy(set, POD)).filter((pod) => ordinalOf(pod, set.metadata.name) !== undefined);
  return awaitAdoption(pods) ?? (restartsPods ? nextRestartStep(set, pods) : undefined);
}
