import { tryParseJson } from '../../../json/text.js';
import { at, entries, listAt, own, put, textAt, withValueAt, type Json, type JsonObject } from '../../../json/value.js';
import type { KubeObject } from '../../../kube/object.js';
import { editAt } from '../editing.js';
import type { SyncContext } from '../../sync-context.js';

/**
 * An annotation on the copy, with `{ CONTAINER: [TENANT_IMAGE, SENT_IMAGE] }` for each image that a patch has
 * rewritten.
 */
const IMAGES_ANNOTATION = 'vcsync.io/images';

function rewrittenImagesOf(copy: KubeObject | undefined): Json {
  return tryParseJson(textAt(copy?.metadata.annotations, IMAGES_ANNOTATION) ?? '{}') ?? {};
}

function imageIn(pod: KubeObject | undefined, list: string, name: string): string | undefined {
  return textAt(
    listAt(pod, 'spec', list).find((container) => at(container, 'name') === name),
    'image',
  );
}

/**
 * Keeps each image as it was sent until the tenant changes it. The kubelet restarts a container whose image changes,
 * whatever its restart policy is, and an edit of the config's `patches` must not cause that.
 */
export function withImages(translated: KubeObject, { source, copy }: SyncContext): KubeObject {
  const earlier = rewrittenImagesOf(copy);
  const rewritten: JsonObject = {};
  const pod = ['initContainers', 'containers'].reduce(
    (object, list) =>
      editAt(object, `spec.${list}[*]`, (container) => {
        const name = textAt(container, 'name') ?? '';
        const [requested, live] = [imageIn(source, list, name), imageIn(copy, list, name)];
        const [before = live, sent = live] = listAt(own(earlier, name));
        const image = (before === requested ? sent : undefined) ?? container.image;
        if (requested !== undefined && image !== undefined && image !== requested)
          put(rewritten, name, [requested, image]);
        return { ...container, image };
      }),
    translated,
  );
  return entries(rewritten).length > 0
    ? withValueAt(pod, ['metadata', 'annotations', IMAGES_ANNOTATION], JSON.stringify(rewritten))
    : pod;
}
