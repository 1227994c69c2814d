import type { BundleConfig } from '../../config/bundle-schema.js';
import { textAt } from '../../json/value.js';
import type { KubeObject } from '../../kube/object.js';
import { unmatchedIgnoreFields } from '../apply/ignore-rules.js';
import { describeObject, isCrd, resolveManifests, type ResolvedManifest } from '../apply/resolve-manifests.js';
import { hookTypesOf, resolvePhase, type ChartHooks } from '../hooks/chart-hooks.js';
import { InputProblemCollector } from '../manifest/input-problems.js';
import { manifestsWithinLimits } from '../manifest/limits.js';
import type { Manifest } from '../manifest/manifests.js';
import { tenantBundleId } from '../ownership-marks.js';
import { actionOf } from './chart-release.js';
import { withLiveValues } from './generated-values.js';
import type { BundlesOptions } from './options.js';
import type { RenderedSource } from './source-reader.js';

export interface LoadedManifests {
  readonly manifests: readonly ResolvedManifest[];
  readonly hooks: ChartHooks;
}

/**
 * Puts the live values into the fields that a chart generates. Otherwise each restart or upgrade would change a random
 * password. `currentNames` has the objects that a `create-first` replace has renamed.
 */
async function keepGeneratedValues(
  manifests: readonly ResolvedManifest[],
  { documents }: RenderedSource,
  { namespace, currentNames }: { namespace: string; currentNames: Readonly<Record<string, string>> },
  { virtual: { client }, signal }: BundlesOptions,
  onWarning: (message: string) => void,
): Promise<readonly ResolvedManifest[]> {
  const files = documents.flatMap(({ name, secondRender }) => (secondRender ? [{ name, bytes: secondRender }] : []));
  if (files.length === 0) return manifests;
  // The first render has reported the problems of these templates.
  const secondManifests = await manifestsWithinLimits(files, new InputProblemCollector(() => undefined), signal);
  const identityOf = ({ apiVersion, kind, metadata }: KubeObject, inNamespace: string | undefined): string =>
    JSON.stringify([apiVersion, kind, inNamespace, metadata.name]);
  // The second render is not resolved, so each object is listed both as namespaced and as cluster-scoped.
  const byIdentity = new Map(
    secondManifests.flatMap(({ object }) =>
      [textAt(object, 'metadata', 'namespace') || namespace, undefined].map(
        (one) => [identityOf(object, one), object] as const,
      ),
    ),
  );
  const result: ResolvedManifest[] = [];
  for (const manifest of manifests) {
    const { key, resource, name, object: first } = manifest;
    const second = byIdentity.get(identityOf(first, name.namespace));
    const live = second && (await client.cluster.get(resource, { ...name, name: currentNames[key] ?? name.name }));
    const { object, outdatedFields } = withLiveValues({ first, second, live });
    for (const field of outdatedFields) {
      onWarning(
        `${describeObject(resource.kind, name)}: ${field} keeps its live value because the chart generates a part of it, although the rest differs too; set the generated part in helm.values`,
      );
    }
    result.push(second ? { ...manifest, object } : manifest);
  }
  return result;
}

/** Parses and validates what a bundle's source has produced. Throws a summary of the errors, if there are any. */
export async function loadManifests(
  rendered: RenderedSource,
  bundle: BundleConfig,
  options: BundlesOptions,
  onWarning: (message: string) => void,
  currentNames: Readonly<Record<string, string>> = {},
): Promise<LoadedManifests> {
  const { tenant, signal } = options;
  const { client } = options.virtual;
  const inputProblems = new InputProblemCollector(onWarning);
  const parsed = await manifestsWithinLimits(rendered.documents, inputProblems, signal, bundle.source.helm?.hooks);
  inputProblems.throwSummary();
  const hooks = parsed.filter((one) => hookTypesOf(one).length > 0);
  const ordinary = parsed.filter((one) => hookTypesOf(one).length === 0);
  if (ordinary.length === 0 && !bundle.allowEmpty) {
    const besides = inputProblems.hooks.length > 0 ? ' besides Helm hooks' : '';
    throw new Error(`the source holds no manifests${besides}; if that is meant, set allowEmpty: true`);
  }
  const id = tenantBundleId(tenant.name, bundle.name);
  const crds = parsed.map(({ object }) => object).filter(isCrd);
  const resolve = async (some: readonly Manifest[]): Promise<ResolvedManifest[]> =>
    resolveManifests(some, { client, id, namespace: bundle.namespace, validate: 'strict', crds }, inputProblems);
  const manifests = await resolve(ordinary);
  const action = actionOf(rendered);
  const pre = await resolvePhase(`pre-${action}`, { hooks, manifests }, resolve, inputProblems);
  const post = await resolvePhase(`post-${action}`, { hooks, manifests }, resolve, inputProblems);
  inputProblems.throwSummary();
  for (const index of unmatchedIgnoreFields(bundle.ignoreFields, manifests))
    onWarning(`ignoreFields[${index}] matches none of the manifests`);
  const kept = await keepGeneratedValues(
    manifests,
    rendered,
    { namespace: bundle.namespace, currentNames },
    options,
    onWarning,
  );
  return { manifests: kept, hooks: { pre, post, found: inputProblems.hooks } };
}
