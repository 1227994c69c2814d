import { nameHash } from '../../../converge/names.js';
import { targetKey } from '../../../converge/target.js';
import { parsePath } from '../../../json/path.js';
import { stableJson } from '../../../json/text.js';
import { at, listAt, objectAt, textAt, withValueAt, type Json, type JsonObject } from '../../../json/value.js';
import type { KubeObject } from '../../../kube/object.js';
import { editAt } from '../editing.js';
import { annotation, Awaiting, type KindSync, type SyncContext, type Write } from '../../kind.js';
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

function accountOnHost(context: SyncContext): string | undefined {
  const name = { namespace: context.source.metadata.namespace, name: accountOf(context.source) };
  const account = context.counterpart(SERVICE_ACCOUNTS, name);
  if (account?.source && !account.copy && !account.isStopped && !context.isPlan)
    throw new Awaiting('its ServiceAccount is on its way to the host');
  return context.tenant.isolation.force.serviceAccountName ?? account?.copy?.metadata.name;
}

/** A container reads its environment once, and starts without whatever is optional and not there yet. */
function awaitConfig(context: SyncContext): void {
  references(context.source, (resource, name) => {
    if (context.isOnItsWay(resource, name))
      throw new Awaiting(`the ${resource.kind} ${name.name} is on its way to the host`);
    return name;
  });
}

async function specToCreate(spec: JsonObject, context: SyncContext): Promise<JsonObject> {
  awaitConfig(context);
  const { serviceAccount, ephemeralContainers, ...rest } = placed(spec, context);
  const variables = serviceVariables(context);
  return {
    ...withTokens({ ...rest, ...networkOf(context) }, context),
    initContainers: await withVariables(rest, 'initContainers', variables, context),
    containers: await withVariables(rest, 'containers', variables, context),
    serviceAccountName: accountOnHost(context),
    automountServiceAccountToken: false,
    enableServiceLinks: false,
  };
}

/** A Pod is translated once. For one that exists, only what `compared` takes is worked out. */
async function translate(copy: KubeObject, context: SyncContext): Promise<KubeObject> {
  const { source, tenant } = context;
  if (!context.copy) admit(source, tenant.isolation);
  const namespace = context.metadataOf(NAMESPACES, { name: source.metadata.namespace ?? '' });
  if (!namespace) throw new Awaiting('its namespace is not in the cache yet');
  const labels = { ...copy.metadata.labels, ...namespaceLabels(namespace.metadata.labels) };
  const pod = withDownwardApi({ ...copy, metadata: { ...copy.metadata, labels } }, source);
  const spec = objectAt(pod, 'spec');
  if (context.copy) return withAdmittedAnnotations(pod, context);
  return withValueAt(
    { ...pod, spec: await specToCreate(spec, context) },
    ['metadata', 'annotations', SIZED_FOR],
    sizeDigest(source),
  );
}

/** The fields that a plain patch may change either way. */
function compared(translated: KubeObject, context: SyncContext): KubeObject {
  const pod = withImages(translated, context);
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

function resize(context: SyncContext, copy: KubeObject): Write[] {
  const digest = sizeDigest(context.source);
  if (textAt(copy.metadata.annotations, SIZED_FOR) === digest) return [];
  const source = context.patched(context.source);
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
function narrowing(context: SyncContext, copy: KubeObject): Write {
  const onHost = listAt(copy, 'spec', 'tolerations');
  const same =
    (a: Json) =>
    (b: Json): boolean =>
      ['key', 'value', 'effect'].every((key) => at(a, key) === at(b, key));
  const source = context.patched(context.source);
  const added = listAt(source, 'spec', 'tolerations')
    .filter(isTolerable(context))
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

function debugContainers(context: SyncContext, copy: KubeObject): Write | undefined {
  const { source, tenant } = context;
  const onHost = listAt(copy, 'spec', 'ephemeralContainers');
  const isNew = (container: Json): boolean => !onHost.some((other) => nameOf(other) === nameOf(container));
  const added = listAt(source, 'spec', 'ephemeralContainers')
    .filter(isNew)
    .filter((container) => {
      const spec = { hostUsers: at(copy, 'spec', 'hostUsers'), ephemeralContainers: [container] };
      const alone = { ...source, metadata: { name: '' }, spec };
      return context.tries(() => admit(alone, tenant.isolation));
    });
  if (added.length === 0) return undefined;
  const pod = withDownwardApi(references({ ...source, spec: { ephemeralContainers: added } }, context.refer), source);
  const variables = serviceVariables(context).map(([name, value]) => ({ name, value }));
  const containers = listAt(context.patched(pod), 'spec', 'ephemeralContainers').map((container) => ({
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

function wants(context: SyncContext): (Write | undefined)[] {
  const { copy } = context;
  if (copy) warnOfWeakenedFields(context, copy);
  const isLive = copy && !copy.metadata.deletionTimestamp && !hasEnded(copy);
  return [...lifecycleWants(context), ...(isLive ? [debugContainers(context, copy), ...resize(context, copy)] : [])];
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

export const pods: KindSync = {
  resource: PODS,
  references,
  vouchesFor,
  translate,
  compared,
  isSpent,
  loss,
  wants,
  placedBy,
  // Before the copy's own patch, which may lift the gate that placement needs.
  wantsFirst: (context) => [
    context.copy && !context.copy.metadata.deletionTimestamp ? narrowing(context, context.copy) : undefined,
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
