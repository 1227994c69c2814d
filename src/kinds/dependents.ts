import { at, textAt } from '../json/value.js';
import type { KubeObject } from '../kube/object.js';
import type { MigrationStep } from './facts.js';
import { list, type Inquiry, type KindName } from './inquiry.js';
import { matchesLabels, selectorText } from './label-selector.js';

function controllerOf(object: KubeObject): string | undefined {
  return textAt(
    object.metadata.ownerReferences?.find((owner) => owner.controller === true),
    'uid',
  );
}

/** Lists the objects of a kind that match a workload's selector, whichever controller owns them. */
export function* selectedBy(workload: KubeObject, of: KindName): Inquiry<readonly KubeObject[]> {
  return yield* list(of, workload.metadata.namespace, selectorText(at(workload, 'spec', 'selector')));
}

export function* controlledBy(workload: KubeObject, of: KindName): Inquiry<KubeObject[]> {
  return (yield* selectedBy(workload, of)).filter((object) => controllerOf(object) === workload.metadata.uid);
}

/** Returns the reason why the wanted workload cannot adopt these objects, or undefined if it can. */
export function adoptionRefusal(wanted: KubeObject, dependents: readonly KubeObject[]): string | undefined {
  const unmatched = dependents.find(({ metadata }) => !matchesLabels(at(wanted, 'spec', 'selector'), metadata.labels));
  return (
    unmatched &&
    `the new selector does not match the ${unmatched.kind} ${unmatched.metadata.name}, which would be left behind; roll out the new labels first`
  );
}

export function awaitAdoption(selected: readonly KubeObject[]): MigrationStep | undefined {
  const orphan = selected.find((object) => controllerOf(object) === undefined && !object.metadata.deletionTimestamp);
  return orphan && { do: 'wait', reason: `the ${orphan.kind} ${orphan.metadata.name} is not adopted yet` };
}

export function countWithNoun(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}
