import { at, entries, listAt, own, put, textAt, withValueAt, type Json, type JsonObject } from '../../../json/value.js';
import type { KubeObject } from '../../../kube/object.js';
import { editAt } from '../editing.js';
import type { SyncContext } from '../../sync-context.js';

/** On the copy: `{ CONTAINER: [the tenant's image, the one sent] }`, for each image that a patch has rewritten. */
const REWRITTEN = 'vcsync.io/images';

function notesOf(copy: KubeObject | undefined): Json {
  try {
    return JSON.parse(textAt(copy?.metadata.annotations, REWRITTEN) ?? '{}') as Json;
  } catch {
    return {};
  }
}

function imageIn(pod: KubeObject | undefined, list: string, name: string): string | undefined {
  return textAt(
    listAt(pod, 'spec', list).find((container) => at(container, 'name') === name),
    'image',
  );
}

/**
 * A translation in which an image stays as it was sent until the tenant changes it. The kubelet restarts a container
 * whose image changes, whatever its restart policy, and a change to the operator's patches must not do that.
 */
export function withImages(translated: KubeObject, { source, copy }: SyncContext): KubeObject {
  const earlier = notesOf(copy);
  const notes: JsonObject = {};
  const pod = ['initContainers', 'containers'].reduce(
    (object, list) =>
      editAt(object, `spec.${list}[*]`, (container) => {
        const name = textAt(container, 'name') ?? '';
        const [asked, live] = [imageIn(source, list, name), imageIn(copy, list, name)];
        const [before = live, sent = live] = listAt(own(earlier, name));
        const image = (before === asked ? sent : undefined) ?? container.image;
        if (asked !== undefined && image !== undefined && image !== asked) put(notes, name, [asked, image]);
        return { ...container, image };
      }),
    translated,
  );
  return entries(notes).length > 0
    ? withValueAt(pod, ['metadata', 'annotations', REWRITTEN], JSON.stringify(notes))
    : pod;
}
