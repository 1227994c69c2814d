import type { BundleConfig } from '../../config/bundle-schema.js';
import { unmatchedIgnoreFields } from '../apply/ignore-rules.js';
import { isCrd, resolveManifests, type ResolvedManifest } from '../apply/resolve-manifests.js';
import { hookTypesOf, resolvePhase, type ChartHooks } from '../hooks/chart-hooks.js';
import { InputProblemCollector } from '../manifest/input-problems.js';
import { manifestsWithinLimits } from '../manifest/limits.js';
import type { Manifest } from '../manifest/manifests.js';
import { tenantBundleId } from '../ownership-marks.js';
import { actionOf } from './chart-release.js';
import type { BundlesOptions } from './options.js';
import type { RenderedSource } from './source-reader.js';

export interface LoadedManifests {
  readonly manifests: readonly ResolvedManifest[];
  readonly hooks: ChartHooks;
}

/** Parses and validates what a bundle's source has produced. Throws a summary of the errors, if there are any. */
export async function loadManifests(
  rendered: RenderedSource,
  bundle: BundleConfig,
  { tenant, virtual: { client }, signal }: BundlesOptions,
  onWarning: (message: string) => void,
): Promise<LoadedManifests> {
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
  return { manifests, hooks: { pre, post, found: inputProblems.hooks } };
}
