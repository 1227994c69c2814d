// Resizes a running Pod, which an ordinary patch of its copy cannot do.
import { nameHash } from '../../../converge/names.js';
import { stableJson } from '../../../json/text.js';
import { at, entries, listAt, objectAt, textAt, withValueAt, type Json, type JsonObject } from '../../../json/value.js';
import type { KubeObject } from '../../../kube/object.js';
import type { SyncContext } from '../../sync-context.js';
import type { Write } from '../../write.js';
import { editAt } from '../editing.js';

/**
 * An annotation on the copy, with a digest of the resources last sent. A resize is sent only when this digest differs,
 * so a change by the host's admission causes none.
 */
export const RESOURCES_DIGEST_ANNOTATION = 'vcsync.io/sized-for';
export const RESIZABLE_CONTAINER_LISTS = ['initContainers', 'containers'];

const nameOf = (container: Json): Json | undefined => at(container, 'name');

export function resourcesDigest(pod: KubeObject): string {
  return nameHash(
    stableJson(
      RESIZABLE_CONTAINER_LISTS.map((list) =>
        listAt(pod, 'spec', list).map((container) => at(container, 'resources') ?? {}),
      ),
    ),
  );
}

export function resize(context: SyncContext, copy: KubeObject): Write[] {
  const digest = resourcesDigest(context.source);
  if (textAt(copy.metadata.annotations, RESOURCES_DIGEST_ANNOTATION) === digest) return [];
  const source = context.withPatches(context.source);
  const next = RESIZABLE_CONTAINER_LISTS.reduce(
    (pod, list) =>
      editAt(pod, `spec.${list}[*]`, (container) => {
        const wanted = at(
          listAt(source, 'spec', list).find((other) => nameOf(other) === container.name),
          'resources',
        );
        // Extended resources cannot be resized, and the copy may lack those that only the tenant's Node has.
        const merged = (key: string): JsonObject => ({
          ...objectAt(container, 'resources', key),
          ...Object.fromEntries(entries(at(wanted, key)).filter(([name]) => !name.includes('/'))),
        });
        return wanted
          ? { ...container, resources: { limits: merged('limits'), requests: merged('requests') } }
          : container;
      }),
    copy,
  );
  const noted = withValueAt(copy, ['metadata', 'annotations', RESOURCES_DIGEST_ANNOTATION], digest);
  return [
    { on: 'copy', label: 'its resize', do: 'update', object: copy, next, subresource: 'resize' },
    { on: 'copy', label: 'the note of its size', do: 'update', object: copy, next: noted, after: ['its resize'] },
  ];
}
