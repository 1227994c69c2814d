// Builds the writes that several kinds need, such as a status update.
import { at, isObject, numberAt, type Json } from '../../json/value.js';
import type { KubeObject } from '../../kube/object.js';
import type { Write } from '../write.js';

/** Translates each `observedGeneration` in a status from the generations of `from` to the generations of `to`. */
export function withGenerationsOf(to: KubeObject, status: Json | undefined, from: KubeObject): Json | undefined {
  const { generation } = to.metadata;
  const restate = (value: Json): Json => {
    if (Array.isArray(value)) return value.map(restate);
    if (!isObject(value)) return value;
    const inner = Object.fromEntries(Object.entries(value).map(([key, child]) => [key, child && restate(child)]));
    const observed = numberAt(value, 'observedGeneration');
    if (observed === undefined) return inner;
    // If the status is behind the generation of `from`, it is shown as one generation behind `to`.
    const isCurrent = observed >= (from.metadata.generation ?? 0);
    return { ...inner, observedGeneration: generation && (isCurrent ? generation : generation - 1 || undefined) };
  };
  return status && restate(status);
}

/** Makes each write a fallback for the writes before it. */
export function inOrderOfPreference(writes: readonly Write[]): Write[] {
  return writes.map((write, index) => ({ ...write, fallbackFor: writes.slice(0, index).map(({ label }) => label) }));
}

export function statusWrite(on: Write['on'], object: KubeObject, status: Json | undefined): Write {
  return { on, label: 'its status', do: 'update', object, next: { ...object, status }, subresource: 'status' };
}

/** Returns the write that gives a source the status of its copy. */
export function copyStatus(
  source: KubeObject,
  copy: KubeObject,
  edit: (status: Json | undefined, source: KubeObject) => Json | undefined = (status) => status,
): Write {
  return statusWrite('source', source, edit(withGenerationsOf(source, at(copy, 'status'), copy), source));
}
