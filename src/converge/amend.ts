import { patchBetween } from '../compare/patch.js';
import { EVERY, formatPath, type FieldPath } from '../json/path.js';
import { entries, equal, isObject, own, type Json } from '../json/value.js';
import type { Cluster } from '../kube/client/cluster.js';
import { resourceName, type KubeObject, type Resource, type StringMap } from '../kube/object.js';
import type { RecordStore } from './record/store.js';

/** A wanted state for part of an object that exists. It needs no memory, since those fields have one owner. */
export type Amendment = { readonly object: KubeObject } & (
  | {
      readonly do: 'set';
      readonly next: KubeObject;
      readonly subresource?: 'status' | 'resize' | 'ephemeralcontainers';
    }
  | { readonly do: 'bind'; readonly nodeName: string; readonly annotations: StringMap }
  | {
      readonly do: 'delete';
      readonly gracePeriodSeconds: number | undefined;
      /** A precondition, for a delete that rests on the object's present state. */
      readonly resourceVersion?: string | undefined;
    }
);

export interface Place {
  readonly cluster: Cluster;
  readonly resource: Resource;
}

const MAX_UNSTORED = 100;

/** `only` says which side alone has the field. */
interface Mismatch {
  readonly field: string;
  readonly only?: 'wanted' | 'live';
}

function isBlank(value: Json | undefined): boolean {
  return (
    value === undefined ||
    value === null ||
    (Array.isArray(value) ? value.length === 0 : isObject(value) && entries(value).length === 0)
  );
}

function mismatches(wanted: Json | undefined, live: Json | undefined, path: FieldPath = []): Mismatch[] {
  if (equal(wanted, live) || (isBlank(wanted) && isBlank(live))) return [];
  if (isObject(wanted) && isObject(live)) {
    return Object.keys({ ...wanted, ...live }).flatMap((key) =>
      mismatches(own(wanted, key), own(live, key), [...path, key]),
    );
  }
  if (Array.isArray(wanted) && Array.isArray(live) && wanted.length === live.length) {
    return wanted.flatMap((item, index) => mismatches(item, live[index], [...path, EVERY]));
  }
  return [{ field: formatPath(path), only: isBlank(live) ? 'wanted' : isBlank(wanted) ? 'live' : undefined }];
}

const labelOf = ({ field, only }: Mismatch): string => `${only ?? 'value'} ${field}`;

/** The fields that an amendment would change. None means that it is met. */
export function dueFields(amendment: Amendment, { resource }: Place, record: RecordStore): string[] {
  if (amendment.do !== 'set') return [amendment.do === 'bind' ? 'spec.nodeName' : 'metadata.deletionTimestamp'];
  const unstored = record.state.unstored[resourceName(resource)] ?? [];
  return [
    ...new Set(
      mismatches(amendment.next, amendment.object).flatMap((one) => (unstored.includes(labelOf(one)) ? [] : one.field)),
    ),
  ];
}

/**
 * Remembers the status fields that this server drops, being older, or fills in, being newer. They are still sent along
 * with other changes, so that one is forgotten again once the server stores it.
 */
async function learn(
  place: Place,
  record: RecordStore,
  sent: readonly Mismatch[],
  left: readonly Mismatch[],
): Promise<void> {
  const key = resourceName(place.resource);
  const unmet = left.filter(({ only }) => only !== undefined).map(labelOf);
  const tried = sent.map(labelOf);
  const revised = (known: readonly string[] = []): string[] =>
    [...new Set([...known.filter((label) => !tried.includes(label)), ...unmet])].sort().slice(0, MAX_UNSTORED);
  if (equal(revised(record.state.unstored[key]), record.state.unstored[key] ?? [])) return;
  await record.update((draft) => {
    draft.unstored[key] = revised(draft.unstored[key]);
  });
}

/** Carries out an amendment, and returns the object as it then is. Fails with a conflict if it has changed meanwhile. */
export async function amend(amendment: Amendment, place: Place, record: RecordStore): Promise<KubeObject | undefined> {
  const { cluster, resource } = place;
  const { namespace, name, uid = '' } = amendment.object.metadata;
  if (amendment.do === 'set') {
    const { object, next, subresource } = amendment;
    const { type, body } = patchBetween(object, next);
    const written = await cluster.patch(resource, { namespace, name }, body, { type, subresource });
    if (subresource === 'status')
      await learn(place, record, mismatches(next, object), mismatches(next.status, written.status, ['status']));
    const { deletionTimestamp, deletionGracePeriodSeconds, finalizers = [] } = written.metadata;
    // The answer to taking off the last finalizer is an object that has just gone.
    return deletionTimestamp && !deletionGracePeriodSeconds && finalizers.length === 0 ? undefined : written;
  }
  if (amendment.do === 'bind') {
    const binding = {
      apiVersion: 'v1',
      kind: 'Binding',
      metadata: { namespace, name, uid, annotations: amendment.annotations },
      target: { kind: 'Node', name: amendment.nodeName },
    };
    await cluster.create(resource, binding, { subresource: 'binding' });
  } else {
    const { gracePeriodSeconds, resourceVersion } = amendment;
    await cluster.delete(resource, { namespace, name }, { uid, gracePeriodSeconds, resourceVersion });
  }
  return cluster.get(resource, { namespace, name });
}
