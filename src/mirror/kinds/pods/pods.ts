import { nameHash } from '../../../converge/names.js';
import { targetKey } from '../../../converge/target.js';
import { parsePath } from '../../../json/path.js';
import { stableJson } from '../../../json/text.js';
import { at, listAt, objectAt, textAt, withValueAt, type Json, type JsonObject } from '../../../json/value.js';
import type { KubeObject } from '../../../kube/object.js';
import { editAt } from '../editing.js';
import { annotation, Awaiting, type MirroredKind, type Scene, type Want } from '../../kind.js';
import { NAMESPACES, NODES, PODS, SERVICE_ACCOUNTS } from '../../resources.js';
import { namespaceLabels } from '../../mapping/selectors.js';
import { warnOfWeakenedFields } from './confinement.js';
import { withDownwardApi } from './downward.js';
import { withImages } from './images.js';
import { hasEnded, isSpent, lifecycleWants, loss, PLACED_AS, PLACED_BY, placedBy } from './lifecycle.js';
import { networkOf } from './network.js';
import { isTolerable, placed } from './placement.js';
import { references } from './references.js';
import { admit, withAdmittedAnnotations } from './security.js';
import { accountOf, tokens, withTokens } from './tokens.js';
import { serviceVariables, withVariables } from './variables.js';

/** On the copy: a digest of the tenant's resources as last sent, so that what the host's admission did is no resize. */
const SIZED_FOR = 'vcsync.io/sized-for';
const RESIZABLE = ['initContainers', 'containers'];

export const addressKey = (ip: string): string => `address/${ip}`;

const nameOf = (container: Json): Json | undefined => at(container, 'name');

function sizeDigest(pod: KubeObject): string {
  return nameHash(
    stableJson(RESIZABLE.map((list) => listAt(pod, 'spec', list).map((container) => at(container, 'resources') ?? {}))),
  );
}

function accountOnHost(scene: Scene): string | undefined {
  const name = { namespace: scene.source.metadata.namespace, name: accountOf(scene.source) };
  const account = scene.counterpart(SERVICE_ACCOUNTS, name);
  if (account?.source && !account.copy && !account.isStopped && !scene.isPlan)
    throw new Awaiting('its ServiceAccount is on its way to the host');
  return scene.tenant.isolation.force.serviceAccountName ?? account?.copy?.metadata.name;
}

/** A container reads its environment once, and starts without whatever is optional and not there yet. */
function awaitConfig(scene: Scene): void {
  references(scene.source, (resource, name) => {
    if (scene.isOnItsWay(resource, name))
      throw new Awaiting(`the ${resource.kind} ${name.name} is on its way to the host`);
    return name;
  });
}

async function specToCreate(spec: JsonObject, scene: Scene): Promise<JsonObject> {
  awaitConfig(scene);
  const { serviceAccount, ephemeralContainers, ...rest } = placed(spec, scene);
  const variables = serviceVariables(scene);
  return {
    ...withTokens({ ...rest, ...networkOf(scene) }, scene),
    initContainers: await withVariables(rest, 'initContainers', variables, scene),
    containers: await withVariables(rest, 'containers', variables, scene),
    ...{ serviceAccountName: accountOnHost(scene), automountServiceAccountToken: false, enableServiceLinks: false },
  };
}

/** A Pod is translated once. For one that exists, only what `compared` takes is worked out. */
async function translate(copy: KubeObject, scene: Scene): Promise<KubeObject> {
  const { source, tenant } = scene;
  if (!scene.copy) admit(source, tenant.isolation);
  const namespace = scene.metadataOf(NAMESPACES, { name: source.metadata.namespace ?? '' });
  if (!namespace) throw new Awaiting('its namespace is not in the cache yet');
  const labels = { ...copy.metadata.labels, ...namespaceLabels(namespace.metadata.labels) };
  const pod = withDownwardApi({ ...copy, metadata: { ...copy.metadata, labels } }, source);
  const spec = objectAt(pod, 'spec');
  if (scene.copy) return withAdmittedAnnotations(pod, scene);
  return withValueAt(
    { ...pod, spec: await specToCreate(spec, scene) },
    ['metadata', 'annotations', SIZED_FOR],
    sizeDigest(source),
  );
}

/** The fields that a plain patch may change either way. */
function compared(translated: KubeObject, scene: Scene): KubeObject {
  const pod = withImages(translated, scene);
  const { activeDeadlineSeconds, schedulingGates } = objectAt(pod, 'spec');
  const images = RESIZABLE.map((list) => [
    list,
    listAt(pod, 'spec', list).map((container) => ({ name: nameOf(container), image: at(container, 'image') })),
  ]);
  return withValueAt(
    { ...pod, spec: { ...Object.fromEntries(images), activeDeadlineSeconds, schedulingGates } as JsonObject },
    ['metadata', 'annotations', SIZED_FOR],
    undefined,
  );
}

function resize(scene: Scene, copy: KubeObject): Want[] {
  const digest = sizeDigest(scene.source);
  if (textAt(copy.metadata.annotations, SIZED_FOR) === digest) return [];
  const source = scene.patched(scene.source);
  const next = RESIZABLE.reduce(
    (pod, list) =>
      editAt(pod, `spec.${list}[*]`, (container) => {
        const wanted = at(
          listAt(source, 'spec', list).find((other) => nameOf(other) === container.name),
          'resources',
        );
        const merged = (key: string): JsonObject => ({
          ...objectAt(container, 'resources', key),
          ...objectAt(wanted, key),
        });
        return wanted
          ? { ...container, resources: { limits: merged('limits'), requests: merged('requests') } }
          : container;
      }),
    copy,
  );
  const noted = withValueAt(copy, ['metadata', 'annotations', SIZED_FOR], digest);
  return [
    { on: 'copy', label: 'its resize', do: 'set', object: copy, next, subresource: 'resize' },
    { on: 'copy', label: 'the note of its size', do: 'set', object: copy, next: noted, after: 'its resize' },
  ];
}

/** Tolerations can only be added, and placement can only be narrowed, and only behind a scheduling gate. */
function narrowing(scene: Scene, copy: KubeObject): Want {
  const onHost = listAt(copy, 'spec', 'tolerations');
  const same =
    (a: Json) =>
    (b: Json): boolean =>
      ['key', 'value', 'effect'].every((key) => at(a, key) === at(b, key));
  const source = scene.patched(scene.source);
  const added = listAt(source, 'spec', 'tolerations')
    .filter(isTolerable(scene))
    .filter((toleration) => !onHost.some(same(toleration)));
  const isGated = listAt(copy, 'spec', 'schedulingGates').length > 0;
  const nodeAffinity = at(source, 'spec', 'affinity', 'nodeAffinity');
  const spec = {
    ...objectAt(copy, 'spec'),
    ...(added.length > 0 && { tolerations: [...onHost, ...added] }),
    ...(isGated && {
      nodeSelector: { ...objectAt(source, 'spec', 'nodeSelector'), ...objectAt(copy, 'spec', 'nodeSelector') },
    }),
    ...(isGated && nodeAffinity && { affinity: { ...objectAt(copy, 'spec', 'affinity'), nodeAffinity } }),
  };
  return { on: 'copy', label: 'its placement', do: 'set', object: copy, next: { ...copy, spec } };
}

function debugContainers(scene: Scene, copy: KubeObject): Want | undefined {
  const { source, tenant } = scene;
  const onHost = listAt(copy, 'spec', 'ephemeralContainers');
  const isNew = (container: Json): boolean => !onHost.some((other) => nameOf(other) === nameOf(container));
  const added = listAt(source, 'spec', 'ephemeralContainers')
    .filter(isNew)
    .filter((container) => {
      const spec = { hostUsers: at(copy, 'spec', 'hostUsers'), ephemeralContainers: [container] };
      const alone = { ...source, metadata: { name: '' }, spec };
      return scene.tries(() => admit(alone, tenant.isolation));
    });
  if (added.length === 0) return undefined;
  const pod = withDownwardApi(references({ ...source, spec: { ephemeralContainers: added } }, scene.refer), source);
  const variables = serviceVariables(scene).map(([name, value]) => ({ name, value }));
  const containers = listAt(scene.patched(pod), 'spec', 'ephemeralContainers').map((container) => ({
    ...objectAt(container),
    env: [...variables, ...listAt(container, 'env')],
  }));
  const next = withValueAt(copy, ['spec', 'ephemeralContainers'], [...onHost, ...containers]);
  return {
    on: 'copy',
    label: 'its ephemeral containers',
    do: 'set',
    object: copy,
    next,
    subresource: 'ephemeralcontainers',
  };
}

function wants(scene: Scene): (Want | undefined)[] {
  const { copy } = scene;
  if (copy) warnOfWeakenedFields(scene, copy);
  const isLive = copy && !copy.metadata.deletionTimestamp && !hasEnded(copy);
  return [...lifecycleWants(scene), ...(isLive ? [debugContainers(scene, copy), ...resize(scene, copy)] : [])];
}

function vouchesFor(copy: KubeObject): string[] {
  const node = textAt(copy, 'spec', 'nodeName');
  // A Pod that has ended has given its address back, and one on the host's network has the node's.
  const ips =
    hasEnded(copy) || at(copy, 'spec', 'hostNetwork')
      ? []
      : listAt(copy, 'status', 'podIPs').map((entry) => addressKey(textAt(entry, 'ip') ?? ''));
  return node ? [targetKey(NODES, { name: node }), ...ips] : ips;
}

export const pods: MirroredKind = {
  resource: PODS,
  ...{ references, vouchesFor, translate, compared, isSpent, loss, wants },
  placedBy,
  // Before the copy's own patch, which may lift the gate that placement needs.
  wantsFirst: (scene) => [
    scene.copy && !scene.copy.metadata.deletionTimestamp ? narrowing(scene, scene.copy) : undefined,
  ],
  supersedes: () => parsePath('metadata.uid'),
  companions: [tokens],
  reads: [NAMESPACES],
  readsOwners: 'managers',
  withheld: [PLACED_BY, PLACED_AS].map(annotation),
  // With seven variables for each Service of the namespace, these are most of a copy.
  bulk: RESIZABLE.map((list) => parsePath(`spec.${list}[*].env`)),
  hostRights: ['status', 'resize', 'ephemeralcontainers'].map((subresource) => ({
    resource: PODS,
    subresource,
    verbs: ['patch'],
  })),
};
