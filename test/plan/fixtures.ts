// Snapshots written by hand, for tables that test `plan` with no server.
import { shapeFromCrd, UNKNOWN_KIND } from '../../src/compare/shape.js';
import { fromHostOptionsSchema, toHostOptionsSchema } from '../../src/config/mirror-schema.js';
import { configSchema } from '../../src/config/schema.js';
import { factsOf } from '../../src/kinds/catalog.js';
import { apiVersionOf } from '../../src/kube/object.js';
import { translatedName } from '../../src/mirror/mapping/names.js';
import { syncSpecFromHost, syncSpecsToHost, type SyncSpec } from '../../src/mirror/mapping/sync-spec.js';
import { plan } from '../../src/mirror/plan.js';
import type { Snapshot } from '../../src/mirror/snapshot.js';

export const NOW = '2026-01-01T00:00:00Z';
export const TERMINATING = { deletionTimestamp: NOW, deletionGracePeriodSeconds: 30 };

const config = configSchema.parse({
  apiVersion: 'vcsync.io/v1alpha1',
  kind: 'Config',
  tenants: [
    {
      name: 'team',
      kubeconfig: 'team.yaml',
      hostNamespace: 'home',
      preset: 'workloads',
      isolation: { allow: { storageClasses: ['*'] } },
    },
  ],
});
const tenant = config.tenants[0]!;

/** Of a server's schemas, these tests need only that a Pod has a status subresource, and containers with names. */
const open = (properties = {}) => ({ type: 'object', 'x-kubernetes-preserve-unknown-fields': true, properties });
const containers = {
  type: 'array',
  'x-kubernetes-list-type': 'map',
  'x-kubernetes-list-map-keys': ['name'],
  items: open(),
};
const versions = [
  {
    name: 'v1',
    subresources: { status: {} },
    schema: { openAPIV3Schema: open({ spec: open({ containers, initContainers: containers }) }) },
  },
];
const POD_SHAPE = shapeFromCrd({ spec: { versions } }, 'v1')!;

export const toHost = (kind: any, options = {}) => syncSpecsToHost(tenant, kind, toHostOptionsSchema.parse(options));
export const fromHost = (kind: any) =>
  syncSpecFromHost(tenant, kind, fromHostOptionsSchema.parse({}), { from: { namespace: 'home' }, isHashed: true });

export function objectOf(kind: string, { metadata, ...rest }: any = {}): any {
  return {
    apiVersion: 'v1',
    kind,
    ...rest,
    metadata: { namespace: 'shop', name: 'web', uid: 'source-1', ...metadata },
  };
}

export function edited(object: any, { metadata, spec, ...rest }: any): any {
  const annotations = { ...object.metadata.annotations, ...metadata?.annotations };
  return {
    ...object,
    ...rest,
    metadata: { ...object.metadata, ...metadata, annotations },
    ...(spec && { spec: { ...object.spec, ...spec } }),
  };
}

export interface Given {
  source?: any;
  copy?: any;
  /** An object at the copy's name that is not ours. */
  other?: any;
  /** Answers of the caches. By default they have the namespace, and nothing else. */
  cache?: any;
  history?: Partial<Snapshot['history']>;
  progress?: Partial<Snapshot['progress']>;
  brake?: Partial<Snapshot['brake']>;
  podOwner?: ReturnType<Snapshot['readPodOwner']>;
  rules?: any;
  waitedMs?: number;
  canSkipTranslation?: boolean;
}

function snapshotOf(syncSpec: SyncSpec, given: Given): Snapshot {
  const { source, copy, other } = given;
  const name = { namespace: source?.metadata.namespace ?? 'shop', name: source?.metadata.name ?? 'web' };
  const { resource } = syncSpec.to;
  return {
    tenant,
    rules: given.rules ?? config,
    syncSpec,
    isDryRun: false,
    nowMs: Date.parse(NOW),
    name,
    source,
    copy,
    copyState: {
      facts: factsOf(resource),
      shape: resource.kind === 'Pod' ? POD_SHAPE : UNKNOWN_KIND,
      apiVersion: apiVersionOf(resource),
      digestKey: 'a key',
      name: syncSpec.mapper.copyOf(name).name,
      live: copy ?? other,
      knownProblems: [],
    },
    canSkipTranslation: given.canSkipTranslation ?? false,
    history: {
      deletedCopy: undefined,
      isDeletionUnseen: false,
      formerTenants: [],
      msSinceIssuedToken: Infinity,
      ...given.history,
    },
    brake: { reason: undefined, allWritesHeldReason: undefined, ...given.brake },
    record: { problems: [], refusedWrites: [], unstored: {} },
    hostCopyBytes: 0,
    waitedMs: given.waitedMs ?? 0,
    progress: {
      hasReadCopy: other !== undefined,
      hasCopyFailed: false,
      liveReads: new Map(),
      tokens: new Map(),
      sent: new Set(),
      refusedOrHeld: new Map(),
      ...given.progress,
    },
    readPodOwner: () => given.podOwner ?? { is: 'unusable' },
    readCaches: () => ({
      refer: (_, object) => ({ namespace: 'home', name: translatedName('team', object) }),
      counterpart: () => undefined,
      mapperOf: () => undefined,
      counterpartsInNamespace: () => [],
      counterpartOfCopy: () => undefined,
      dependOnAll: () => undefined,
      hasCopy: () => false,
      isAwaitingSync: () => false,
      companion: (purpose) => ({ name: translatedName('team', name, purpose), live: undefined }),
      isImported: () => false,
      importedSource: () => undefined,
      importedSources: () => [],
      findCopyByIndexKey: () => undefined,
      allMetadataOf: () => [],
      isHeldByCopy: () => false,
      metadataOf: (_, metadata) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { ...metadata, uid: 'other' } }),
      namespaces: () => [],
      withTenantNames: (text) => text,
      awaitLastLookup: () => undefined,
      ...given.cache,
    }),
  };
}

/** The plan, with every dry run answered by `refusal`, or accepted. */
export function planOf(syncSpec: SyncSpec, given: Given, refusal?: any) {
  const planning = plan(snapshotOf(syncSpec, given));
  let step = planning.next({ objects: [] });
  while (!step.done) step = planning.next({ objects: [], refusal });
  return step.value;
}

/** A plan as a list of short lines, for a table to compare with. */
export function summaryOf(syncSpec: SyncSpec, given: Given, refusal?: any): string[] {
  const { writes, reads = [], waitsFor, copyPlan, problems, extraProblems = [] } = planOf(syncSpec, given, refusal);
  const wait = waitsFor ?? copyPlan?.waitsFor;
  return [
    ...reads.map((read) => `read ${read === 'copy' ? read : read.resource.kind}`),
    ...writes.map((write) =>
      write.do === 'applyDecision' ? `${write.decision.action} copy` : `${write.do} ${write.on}: ${write.label}`,
    ),
    ...(wait ? [`wait: ${wait.reason}`] : []),
    ...[...problems, ...extraProblems].map(({ state }) => state),
  ];
}

/** The copy that `plan` would create for a source, as the server would store it. */
export function copyOf(syncSpec: SyncSpec, source: any, given: Given = {}): any {
  const { writes, copyPlan } = planOf(syncSpec, { ...given, source });
  const created = copyPlan!.state.complete!((writes[0] as any).decision.object);
  return edited(created, { metadata: { uid: 'copy-1', resourceVersion: '7' } });
}
