// Renders a Tenant's values and checks the result. Nothing is written, so a refused change applies nothing.
import { describeObject, type ResolvedManifest } from '../../bundle/apply/resolve-manifests.js';
import { listFields } from '../../converge/decide/problems.js';
import { formatPath } from '../../json/path.js';
import type { JsonObject } from '../../json/value.js';
import { helmReleaseOf } from '../../kinds/installers.js';
import { explainError } from '../../kube/errors.js';
import type { KubeObject } from '../../kube/object.js';
import type { Release } from '../../release/release.js';
import { InputError } from '../../yaml/input-error.js';
import { FaultError } from '../fault.js';
import type { AppliedRelease } from './applied-release.js';
import { renderRelease } from './chart.js';
import { isOurs } from './existing-release.js';
import { isInstalledByHelm, readHelmObjects } from './helm-release.js';
import type { ReleaseBundle, RunResult } from './release-bundle.js';
import { syncSpecsOn, tenantConfigIn } from './release-facts.js';
import type { ClusterClient } from '../../converge/cluster-client.js';

export interface PrepareOptions {
  readonly release: Release;
  readonly client: ClusterClient;
  readonly bundle: ReleaseBundle;
  readonly values: JsonObject;
  readonly adopts: boolean;
  readonly env: NodeJS.ProcessEnv;
}

/** The chart's Job does this before a `helm upgrade`. */
async function checkConfig({ release, client }: PrepareOptions, objects: readonly KubeObject[]): Promise<void> {
  try {
    await syncSpecsOn(client, tenantConfigIn(release, objects));
  } catch (error) {
    throw error instanceof InputError ? new FaultError('InvalidValues', explainError(error)) : error;
  }
}

/** An object that `helm template` installed has no annotation of Helm, and counts only in the Tenant's own namespace. */
function belongsTo(release: Release, live: KubeObject): boolean {
  if (isOurs(release, live) || isInstalledByHelm(release, live)) return true;
  const isLocal = live.metadata.namespace === release.namespace;
  const isNamedForNamespace = live.metadata.name.startsWith(`vcsync:${release.namespace}:`);
  return !helmReleaseOf(live) && release.owns(live) && (isLocal || isNamedForNamespace);
}

async function requireOwnObjects(release: Release, manifests: readonly ResolvedManifest[]): Promise<void> {
  for (const { resource, name } of manifests) {
    const live = await release.host.get(resource, name);
    if (!live || belongsTo(release, live)) continue;
    const problem = `${describeObject(resource.kind, name)} is not part of the release ${release.name} in this namespace`;
    throw new FaultError('AdoptionRefused', `${problem}; delete that object if nothing uses it`);
  }
}

function requireSamePodTemplates({ changes }: RunResult): void {
  const fields = changes.flatMap(({ kind, target, outcome }) =>
    outcome.differences
      .filter(({ path }) => path[0] === 'spec' && path[1] === 'template')
      .map(({ path }) => `${formatPath(path)} of the ${kind} ${target.name}`),
  );
  if (fields.length === 0) return;
  throw new FaultError(
    'AdoptionRefused',
    `adoption would restart Pods, because the class changes ${listFields(fields)}; ` +
      "use a class with the release's values, or first upgrade the release with Helm to the operator's chart and the class's values",
  );
}

async function unrenderedHelmObjects(release: Release, rendered: readonly KubeObject[]): Promise<KubeObject[]> {
  const identityOf = ({ kind, metadata }: KubeObject): string => describeObject(kind, metadata);
  const identities = new Set(rendered.map(identityOf));
  return (await readHelmObjects(release))
    .filter((object) => !identities.has(identityOf(object)))
    .map(({ apiVersion, kind, metadata: { namespace, name } }) => ({
      apiVersion,
      kind,
      metadata: { namespace, name },
    }));
}

/** Throws a `FaultError` unless the host would accept every object. */
export async function prepareRelease(
  options: PrepareOptions,
): Promise<Pick<AppliedRelease, 'manifests' | 'unrendered'>> {
  const { release, bundle, values, adopts, env } = options;
  const objects = await renderRelease(release, values, { env, signal: release.host.closed });
  await checkConfig(options, objects);
  const manifests = await bundle.resolve(objects);
  const unrendered = adopts ? await unrenderedHelmObjects(release, objects) : [];
  if (adopts) await requireOwnObjects(release, manifests);
  const plan = await bundle.run(manifests, { mode: 'plan', retry: 'all', adopts });
  if (plan.cause !== undefined) throw new FaultError('ApplyRefused', `nothing was applied: ${plan.cause}`);
  if (adopts) requireSamePodTemplates(plan);
  return { manifests: objects, unrendered };
}
