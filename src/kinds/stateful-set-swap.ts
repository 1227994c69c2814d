import { numberAt, textAt, type Json } from '../json/value.js';
import type { KubeObject } from '../kube/object.js';
import { adoptionRefusal, awaitAdoption, controlledBy, counting, selectedBy } from './dependents.js';
import type { Assessment, MigrationStep, Course, Swap } from './facts.js';
import { list, type Inquiry } from './inquiry.js';
import { POD } from './pod.js';
import { exceeds } from './quantity.js';
import { isUnobserved } from './readiness.js';
import { isMisfit, restartMisfit, templatesOf } from './stateful-set-pods.js';
import { canGrow, CLAIM, sizeOf } from './volumes.js';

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

function* claimsToGrow(set: KubeObject): Inquiry<{ claim: KubeObject; size: Json | undefined; can: boolean }[]> {
  const found = [];
  for (const { claim, template } of yield* claimsOf(set)) {
    if (exceeds(sizeOf(template), sizeOf(claim)))
      found.push({ claim, size: sizeOf(template), can: yield* canGrow(claim) });
  }
  return found;
}

function strandedData({ wanted, live }: Swap): string | undefined {
  const templates = templatesOf(wanted);
  for (const [name, old] of templatesOf(live)) {
    if (!templates.has(name))
      return `the claim template "${name}" is renamed or removed, so its data would be left behind`;
    if (exceeds(sizeOf(old), sizeOf(templates.get(name))))
      return `the claim template "${name}" is smaller, and the claims that hold its data cannot shrink`;
  }
  return undefined;
}

function* assessCreateFirst({ wanted, live, consent }: Swap): Inquiry<Assessment> {
  const consequences = ['new Pods start under the new name, and the old ones stop once those are ready'];
  if (templatesOf(wanted).size + templatesOf(live).size === 0) return { consequences };
  if (!consent.allowEmptyVolumes)
    return { refusal: 'a new name means new, empty volumes; add allowEmptyVolumes: true to the rule, or use orphan' };
  return {
    consequences: [
      ...consequences,
      `the new volumes start empty; ${counting((yield* claimsOf(live)).length, 'old claim')} kept`,
    ],
  };
}

function* assessPods({ wanted, live, consent }: Swap): Inquiry<Assessment> {
  const pods = yield* controlledBy(live, POD);
  if (consent.strategy !== 'orphan') return { consequences: [`${counting(pods.length, 'Pod')} restarted at once`] };
  const refusal = adoptionRefusal(wanted, pods);
  if (refusal) return { refusal };
  const misfits = pods.filter((pod) => isMisfit(pod, wanted));
  if (misfits.length === 0) return { consequences: [`${counting(pods.length, 'Pod')} kept and adopted`] };
  if (consent.allowPodRestart)
    return { consequences: [`${counting(misfits.length, 'Pod')} restarted, one at a time`], restartsPods: true };
  return {
    refusal:
      'running Pods cannot take a new serviceName or claim template; add allowPodRestart: true to the rule to restart them one at a time',
  };
}

export function* assess(swap: Swap): Inquiry<Assessment> {
  if (swap.consent.strategy === 'create-first') return yield* assessCreateFirst(swap);
  const stranded = strandedData(swap);
  if (stranded && !(swap.consent.strategy === 'recreate' && swap.consent.allowDataLoss)) return { refusal: stranded };
  const pods = yield* assessPods(swap);
  if ('refusal' in pods) return pods;
  const growing = yield* claimsToGrow(swap.wanted);
  const counts = {
    kept: (yield* claimsOf(swap.live)).length,
    grown: growing.filter(({ can }) => can).length,
    'not grown: not bound, or the class does not allow it': growing.filter(({ can }) => !can).length,
  };
  const claims = Object.entries(counts).flatMap(([fate, count]) =>
    count > 0 ? [`${counting(count, 'claim')} ${fate}`] : [],
  );
  return { ...pods, consequences: [...pods.consequences, ...claims] };
}

/** Removes the old StatefulSet's ownership of its PersistentVolumeClaims, so that the garbage collector keeps them. */
export function* release(old: KubeObject): Inquiry<MigrationStep | undefined> {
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
    return { do: 'wait', reason: 'its controller has not seen that the claims are to be retained' };
  }
  // The controller removes owner references only from the claims of existing Pods, so we remove the others.
  const owned = claims.find((claim) => claim.metadata.ownerReferences?.some(({ uid }) => uid === old.metadata.uid));
  const ownerReferences = owned?.metadata.ownerReferences?.filter(({ uid }) => uid !== old.metadata.uid);
  return owned && { do: 'patch', object: owned, patch: { metadata: { ownerReferences } } };
}

export function* settle(set: KubeObject, { strategy, restartsPods }: Course): Inquiry<MigrationStep | undefined> {
  const growing = (yield* claimsToGrow(set)).find(({ can }) => can);
  if (growing)
    return {
      do: 'patch',
      object: growing.claim,
      patch: { spec: { resources: { requests: { storage: growing.size } } } },
    };
  if (strategy !== 'orphan') return undefined;
  const pods = (yield* selectedBy(set, POD)).filter((pod) => ordinalOf(pod, set.metadata.name) !== undefined);
  return awaitAdoption(pods) ?? (restartsPods ? restartMisfit(set, pods) : undefined);
}
