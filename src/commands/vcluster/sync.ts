import * as z from 'zod';
import { fromHostOptionsSchema } from '../../config/mirror-schema.js';
import { labelSelectorSchema } from '../../config/selector-schema.js';
import { entries, put, type Json, type JsonObject } from '../../json/value.js';
import { declarationsOf, omitImportPatches } from './patches.js';
import { podSettings } from './pods.js';
import type { ValuesKey } from './values.js';

/** These are on by default, both in vcluster and in the preset `workloads`. */
const DEFAULT_TO_HOST = [
  'pods',
  'services',
  'endpoints',
  'endpointSlices',
  'persistentVolumeClaims',
  'configMaps',
  'secrets',
];
const OPTIONAL_TO_HOST = [
  'ingresses',
  'networkPolicies',
  'persistentVolumes',
  'podDisruptionBudgets',
  'priorityClasses',
  'serviceAccounts',
  'storageClasses',
];
/** vcluster's `auto` turns these on for a scheduler in the tenant's cluster. Here the host's scheduler checks volumes. */
const CSI_IMPORTS = ['csiDrivers', 'csiNodes', 'csiStorageCapacities'];
const CLASS_IMPORTS = ['storageClasses', 'ingressClasses', 'runtimeClasses', 'priorityClasses'];

const NO_SNAPSHOTS = 'snapshots are not a built-in kind; list them under toHost as a custom resource, with references';
const NO_DEVICES = 'dynamic resource allocation is not mirrored';
const UNSUPPORTED_TO_HOST = {
  volumeSnapshots: NO_SNAPSHOTS,
  volumeSnapshotContents: NO_SNAPSHOTS,
  resourceClaims: NO_DEVICES,
  resourceClaimTemplates: NO_DEVICES,
};

/** Adds a resource's setting if it differs from the preset. `options` is called only if the resource is enabled. */
function convertResource(
  section: JsonObject,
  name: string,
  key: ValuesKey,
  inPreset: boolean,
  options: () => JsonObject | undefined,
): void {
  const flag = key.at('enabled').flag();
  if (flag === true || (flag === undefined && inPreset)) {
    const chosen = options();
    if (chosen && (!inPreset || entries(chosen).length > 0)) put<Json | undefined>(section, name, chosen);
  } else {
    key.markDisabled();
    if (inPreset) section[name] = false;
  }
}

/** vcluster writes a version as `widgets.example.io/v1`, and kubectl as `widgets.v1.example.io`. */
function customResourcesOf(side: ValuesKey): [string, ValuesKey][] {
  return side
    .at('customResources')
    .children()
    .flatMap((key): [string, ValuesKey][] => {
      const [, plural, group, version] = /^([a-z0-9-]+)\.([a-z0-9-]+\.[a-z0-9.-]+)(?:\/(\w+))?$/.exec(key.name) ?? [];
      if (plural) return [[[plural, version, group].filter(Boolean).join('.'), key]];
      key.omit('this is not the name of a CRD, such as certificates.cert-manager.io');
      return [];
    });
}

function toHostOf(side: ValuesKey): { toHost: JsonObject; force: JsonObject } {
  const toHost: JsonObject = {};
  let force: JsonObject = {};
  for (const name of [...DEFAULT_TO_HOST, ...OPTIONAL_TO_HOST]) {
    const key = side.at(name);
    convertResource(toHost, name.toLowerCase(), key, DEFAULT_TO_HOST.includes(name), () => {
      const pods = name === 'pods' ? podSettings(key) : undefined;
      force = pods?.force ?? force;
      const all = (name === 'configMaps' || name === 'secrets') && key.at('all').flag();
      const patches = pods?.patches.length ? pods.patches : undefined;
      return { all: all === true ? true : undefined, ...declarationsOf(key.at('patches')), patches };
    });
  }
  // vcluster releases that have no `endpointSlices` key do not sync EndpointSlices.
  if (toHost.endpoints === false && !side.at('endpointSlices').isSet) toHost.endpointslices = false;
  for (const [name, key] of customResourcesOf(side)) {
    key.at('scope').text();
    convertResource(toHost, name, key, false, () => declarationsOf(key.at('patches')));
  }
  for (const [name, reason] of Object.entries(UNSUPPORTED_TO_HOST)) side.at(name).omitIfOn(reason);
  return { toHost, force };
}

/**
 * Returns undefined if no mapping is valid, because a namespaced import needs one. An empty namespace in a mapping
 * means vcluster's own namespace.
 */
function mappedImport(key: ValuesKey, hostNamespace: string): JsonObject | undefined {
  const pairs = key
    .at('mappings', 'byName')
    .children()
    .flatMap((mapping): [string, string][] => {
      const from = mapping.name === '' ? `${hostNamespace}/*` : mapping.name.replace(/^\//, `${hostNamespace}/`);
      const to = mapping.text() ?? '';
      if (fromHostOptionsSchema.safeParse({ mappings: { [from]: to } }).success) return [[from, to]];
      mapping.omit('a mapping goes from NAMESPACE/NAME to NAMESPACE/NAME, or from NAMESPACE/* to NAMESPACE/*');
      return [];
    });
  if (pairs.length > 0) return { mappings: Object.fromEntries(pairs) };
  key.at('enabled').omit('a namespaced resource is imported only by mappings, and it has none; add mappings.byName');
  return undefined;
}

/** Converts the Node settings. vcluster also uses the selector's labels as a node selector for Pods. */
function nodesOf(nodes: ValuesKey): { options: JsonObject | undefined; nodeSelector: Json | undefined } {
  const matchLabels = nodes.at('selector', 'labels').take(labelSelectorSchema.shape.matchLabels);
  const all = nodes.at('selector', 'all').flag();
  nodes.at('syncBackChanges').omitIfOn("a tenant cannot change the host's nodes");
  // A node's images are never imported.
  nodes.at('clearImageStatus').flag();
  omitImportPatches(nodes.at('patches'));
  if (!nodes.at('enabled').flag()) return { options: undefined, nodeSelector: matchLabels };
  if (!all && !matchLabels)
    nodes
      .at('enabled')
      .omit(
        'vcsync cannot import only the nodes that run Pods, so it shows placeholder nodes; for real nodes, set selector.all or selector.labels',
      );
  const options = all ? { all } : matchLabels ? { selector: { matchLabels } } : undefined;
  return { options, nodeSelector: matchLabels };
}

function fromHostOf(side: ValuesKey, hostNamespace: string): JsonObject {
  const fromHost: JsonObject = {};
  const imported = (name: string, key: ValuesKey, options: () => JsonObject | undefined): void =>
    convertResource(fromHost, name, key, name === 'events', () => {
      omitImportPatches(key.at('patches'));
      return options();
    });
  for (const name of ['events', ...CSI_IMPORTS]) imported(name.toLowerCase(), side.at(name), () => ({}));
  for (const name of CLASS_IMPORTS)
    imported(name.toLowerCase(), side.at(name), () => ({
      selector: side.at(name, 'selector').take(labelSelectorSchema),
    }));
  for (const name of ['configMaps', 'secrets'])
    imported(name.toLowerCase(), side.at(name), () => mappedImport(side.at(name), hostNamespace));
  imported('volumesnapshotclasses.snapshot.storage.k8s.io', side.at('volumeSnapshotClasses'), () => ({}));
  for (const [name, key] of customResourcesOf(side))
    imported(name, key, () => {
      const scope = key.at('scope').text(z.enum(['Cluster', 'Namespaced']));
      return scope === 'Namespaced' || key.at('mappings').isSet ? mappedImport(key, hostNamespace) : {};
    });
  side.at('deviceClasses').omitIfOn(NO_DEVICES);
  return fromHost;
}

/** Converts vcluster's `sync` section to changes of the preset `workloads`. */
export function syncOf(sync: ValuesKey, hostNamespace: string): Record<'toHost' | 'fromHost' | 'force', JsonObject> {
  for (const key of sync.children().filter(({ name }) => !/^(to|from)Host$/i.test(name)))
    key.omit(
      'sync has only toHost and fromHost; a file from before vcluster 0.20 needs "vcluster convert config" first',
    );
  const { toHost, force } = toHostOf(sync.at('toHost'));
  const { options: nodes, nodeSelector } = nodesOf(sync.at('fromHost', 'nodes'));
  return {
    toHost,
    fromHost: { nodes, ...fromHostOf(sync.at('fromHost'), hostNamespace) },
    force: { nodeSelector, ...force },
  };
}
