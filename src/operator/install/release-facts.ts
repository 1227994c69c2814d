// Reads the syncer's config and the control plane's settings from a release's objects, rendered or live.
import { forcedAccountProblems } from '../../config/host-namespaces-account.js';
import { namingProblems } from '../../config/host-namespaces-naming.js';
import { configSchema, type TenantConfig } from '../../config/schema.js';
import { validate } from '../../config/validate.js';
import type { ClusterClient } from '../../converge/cluster-client.js';
import { listAt, textAt } from '../../json/value.js';
import type { KubeObject } from '../../kube/object.js';
import type { SyncSpec } from '../../mirror/mapping/sync-spec.js';
import { layoutOfStatefulSet } from '../../release/etcd/layout.js';
import { imageTagOf } from '../../release/inspect/workloads.js';
import { filesOf, type Release } from '../../release/release.js';
import { ruleProblems } from '../../runtime/setup/check-rules.js';
import { HostResources } from '../../runtime/setup/host-resources.js';
import { problemLocator, resourceProblems, syncSpecsOf } from '../../runtime/setup/sync-specs.js';
import { parseYaml, type YamlDocument } from '../../yaml/documents.js';
import { InputError } from '../../yaml/input-error.js';
import { versionOfImage } from '../api/upgrade.js';
import type { InstalledRelease } from '../api/values.js';

const ORIGIN = "the syncer's config";

function partOf(release: Release, objects: readonly KubeObject[], kind: string, part: string): KubeObject | undefined {
  return objects.find((object) => object.kind === kind && object.metadata.name === `${release.name}-${part}`);
}

function configIn(release: Release, objects: readonly KubeObject[]): YamlDocument {
  const text = filesOf(partOf(release, objects, 'Secret', 'config'))['config.yaml'] ?? '';
  return parseYaml(text, ORIGIN)[0] ?? { value: {}, positionOf: () => ({ file: ORIGIN }) };
}

/** Makes the checks that the syncer makes when it starts. Throws an `InputError` if it would reject the config. */
export function tenantConfigIn(release: Release, objects: readonly KubeObject[]): TenantConfig {
  // No user sees this file, so its line numbers would not help.
  const document = { value: configIn(release, objects).value, positionOf: () => ({ file: ORIGIN }) };
  const { positionOf } = document;
  const config = validate(configSchema, document);
  const tenant = config.tenants[0] as TenantConfig;
  const bundles = tenant.bundles.map(({ name }) => name);
  const problems = [
    ...namingProblems(document),
    ...forcedAccountProblems(config, document),
    ...resourceProblems(tenant, problemLocator(positionOf, 0)),
    ...ruleProblems({ value: config, positionOf }, { tenants: [tenant.name], bundles }),
  ];
  if (problems.length > 0) throw new InputError(problems);
  return tenant;
}

/** Returns the settings that a later change must keep, or may change only in steps. */
export function installedIn(release: Release, objects: readonly KubeObject[]): InstalledRelease {
  const [tenant] = listAt(configIn(release, objects).value, 'tenants');
  const controlPlane = partOf(release, objects, 'StatefulSet', 'control-plane');
  return {
    tenantName: textAt(tenant, 'name'),
    hostNamespacePattern: textAt(tenant, 'hostNamespaces', 'pattern'),
    kubernetesVersion: kubernetesVersionIn(controlPlane),
    etcd: controlPlane && layoutOfStatefulSet(controlPlane),
  };
}

export function kubernetesVersionIn(controlPlane: KubeObject | undefined): string | undefined {
  return versionOfImage(`:${imageTagOf(controlPlane, 'kube-apiserver') ?? ''}`);
}

/** Throws an `InputError` if the host does not serve a resource that the config names. */
export async function syncSpecsOn(client: ClusterClient, tenant: TenantConfig): Promise<SyncSpec[]> {
  const host = new HostResources(async () => Promise.resolve(client));
  const problemAt = problemLocator(() => ({ file: ORIGIN }), 0);
  return syncSpecsOf(tenant, { host, virtual: undefined }, problemAt);
}
