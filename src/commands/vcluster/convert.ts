import * as z from 'zod';
import { InputError } from '../../yaml/input-error.js';
import { onlyDocument } from '../../config/load.js';
import type { YamlDocument } from '../../yaml/documents.js';
import { entries, isObject, own, type JsonObject } from '../../json/value.js';
import type { TenantLocation } from '../config-flags.js';
import { corednsNotes } from './coredns.js';
import { bundleOf, chartBundles, manifestBundles } from './deploy.js';
import { integrationsOf } from './integrations.js';
import { hostNamespacesOf } from './namespaces.js';
import { hostPolicies, podSecurityOf } from './policies.js';
import { importedServicesOf } from './services.js';
import { syncOf } from './sync.js';
import { ValuesKey, type OmittedKey } from './values.js';

export const conversionSchema = z
  .object({
    config: z.record(z.string(), z.unknown()).describe('A config, as config.json describes it.'),
    omitted: z
      .array(z.object({ key: z.string(), line: z.int().optional(), reason: z.string() }))
      .describe('The keys that could not be carried over, in the order of the file.'),
    notes: z.array(z.string()).describe('Where the config is stricter than vcluster, or needs more from you.'),
  })
  .describe('The JSON output of vcsync from-vcluster.');

export interface VclusterConversion {
  readonly config: JsonObject;
  readonly omitted: readonly OmittedKey[];
  readonly notes: readonly string[];
}

const SECTIONS = ['sync', 'policies', 'experimental'];
const OUTSIDE = "it has no equivalent in a vcsync config; see the chart's values, and docs/guides/from-vcluster.md";
const SCHEDULER_NOTE =
  "With scheduling: tenant, a kube-scheduler must run in the tenant's cluster; vcsync's chart starts one";
const HOST_SUFFIX = '-host';
const MAX_NAME_LENGTH = 63;

const unlessEmpty = (map: JsonObject): JsonObject | undefined => (entries(map).length > 0 ? map : undefined);

function rootOf(documents: readonly YamlDocument[], file: string): ValuesKey {
  const document = onlyDocument(documents) ?? { value: {}, positionOf: () => ({ file }) };
  if (!isObject(document.value) || own(document.value, 'apiVersion') !== undefined)
    throw new InputError([
      {
        position: { file },
        message:
          "this is not a vcluster.yaml, which holds a chart's values; pass the values file that vcluster was installed with",
      },
    ]);
  return ValuesKey.rootOf(document);
}

/** A bundle is applied to a tenant's cluster. Bundles for the host therefore get a tenant whose cluster is the host. */
function hostTenant(root: ValuesKey, location: TenantLocation): JsonObject | undefined {
  const { name, hostNamespace, host } = location;
  const inline = hostPolicies(root.at('policies'), location);
  const bundles = [
    ...(inline.length > 0 ? [bundleOf('policies', { inline }, hostNamespace)] : []),
    ...manifestBundles(root.at('experimental', 'deploy', 'host'), location, hostNamespace),
  ];
  const stem = name.slice(0, MAX_NAME_LENGTH - HOST_SUFFIX.length - 1);
  return bundles.length > 0 ? { name: stem + HOST_SUFFIX, ...host, hostNamespace, preset: 'none', bundles } : undefined;
}

function notesOn({ toHost, fromHost }: Record<'toHost' | 'fromHost', JsonObject>, podSecurity?: string): string[] {
  const hasPods = toHost.pods !== false;
  const classNote = (resource: string, key: string, what: string): string | false =>
    !toHost[resource] &&
    !fromHost[resource] &&
    `${what} that names a class of the host is refused; import ${resource} under fromHost, or set isolation.allow.${key}`;
  return [
    hasPods && "Set apiAddress to the IP:PORT at which Pods on the host reach the tenant's API server",
    hasPods &&
      podSecurity === undefined &&
      'Pods are held to the baseline Pod Security Standard; set isolation.allow.privileged to turn that off',
    toHost.persistentvolumeclaims !== false && classNote('storageclasses', 'storageClasses', 'A PersistentVolumeClaim'),
    isObject(toHost.ingresses) && classNote('ingressclasses', 'ingressClasses', 'An Ingress'),
    isObject(fromHost.services) &&
      'An imported Service is headless in the tenant cluster, so Pods reach it by its DNS name and get no environment variables for it',
    isObject(toHost.networkpolicies) &&
      "A mirrored NetworkPolicy can allow traffic that the host's policies do not; turn on networkPolicy in vcsync's chart, or set isolation.networkPolicy",
  ].filter((note) => note !== false);
}

/** The key is read only if it is set, so that the rest of `controlPlane` is otherwise reported as one key. */
function hasVirtualScheduler(root: ValuesKey): boolean {
  const key = root.at('controlPlane', 'advanced', 'virtualScheduler', 'enabled');
  return key.isSet && key.flag() === true;
}

/** Converts a vcluster.yaml. Throws an `InputError` for a value that vcluster would reject too. */
export function convertVcluster(
  documents: readonly YamlDocument[],
  file: string,
  location: TenantLocation,
): VclusterConversion {
  const root = rootOf(documents, file);
  const { force, toHost, fromHost } = syncOf(root.at('sync'), location.hostNamespace);
  const integrations = integrationsOf(root.at('integrations'), location.name);
  const services = importedServicesOf(root.at('networking', 'replicateServices'), location.hostNamespace);
  const sync = {
    toHost: { ...integrations.toHost, ...toHost },
    fromHost: { ...integrations.fromHost, ...fromHost, services },
  };
  const dnsNotes = corednsNotes(root.at('controlPlane', 'coredns', 'overwriteConfig'));
  const podSecurity = podSecurityOf(root.at('policies'), location);
  const hasScheduler = hasVirtualScheduler(root);
  const deploy = root.at('experimental', 'deploy', 'vcluster');
  const bundles = [...manifestBundles(deploy, location), ...chartBundles(deploy.at('helm'))];
  const tenant = {
    name: location.name,
    ...location.virtual,
    hostNamespace: location.hostNamespace,
    hostNamespaces: hostNamespacesOf(root.at('sync', 'toHost', 'namespaces'), location.name),
    preset: 'workloads',
    scheduling: hasScheduler ? 'tenant' : undefined,
    clusterDomain: root.at('networking', 'advanced', 'clusterDomain').text(),
    toHost: unlessEmpty(sync.toHost),
    fromHost: unlessEmpty(sync.fromHost),
    isolation: unlessEmpty({
      allow: podSecurity === 'privileged' ? { privileged: true } : undefined,
      force: unlessEmpty(force),
    }),
    bundles: bundles.length > 0 ? bundles : undefined,
  };
  const forHost = hostTenant(root, location);
  for (const key of root.children()) if (!SECTIONS.includes(key.name)) key.omitRest(OUTSIDE);
  for (const key of root.at('experimental').children()) if (key.name !== 'deploy') key.omit(OUTSIDE);
  const hostNote =
    "The second tenant's cluster is the host itself. Its bundles apply the objects that vcluster created on the host";
  return {
    config: {
      apiVersion: 'vcsync.io/v1alpha1',
      kind: 'Config',
      host: location.host,
      tenants: [tenant, ...(forHost ? [forHost] : [])],
    },
    omitted: root.omitRest('vcsync does not know this key; check its spelling'),
    notes: [
      ...notesOn(sync, podSecurity),
      ...integrations.notes,
      ...dnsNotes,
      ...(hasScheduler ? [SCHEDULER_NOTE] : []),
      ...(forHost ? [hostNote] : []),
    ],
  };
}
