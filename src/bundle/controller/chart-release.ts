import type { BundleConfig } from '../../config/bundle-schema.js';
import type { RecordState } from '../../converge/record/record.js';
import { stableJson } from '../../json/text.js';
import type { ResolvedManifest } from '../apply/resolve-manifests.js';
import type { ChartHooks, HookAction } from '../hooks/chart-hooks.js';
import type { RenderInputs } from './source-reader.js';

/**
 * Identifies a release of a chart by the revision, the settings that the chart sees, and the cluster. A change to any
 * other setting, such as `timeout`, runs no hook. The text may hold secret values, so only its keyed digest is stored.
 */
export function releaseText(
  { source, namespace }: BundleConfig,
  revision: string,
  clusterUid: string | undefined,
): string {
  const { hooks, ...helm } = source.helm ?? {};
  return stableJson({ revision, namespace, cluster: clusterUid, path: source.git?.path, helm });
}

/** Sets `.Release.IsUpgrade` in the inputs of a chart. */
export function withAction(inputs: RenderInputs, action: HookAction): RenderInputs {
  if (!inputs.capabilities) return inputs;
  const { isUpgrade, ...capabilities } = inputs.capabilities;
  return { ...inputs, capabilities: action === 'install' ? capabilities : { ...capabilities, isUpgrade: true } };
}

export function actionOf({ capabilities }: RenderInputs): HookAction {
  return capabilities?.isUpgrade ? 'upgrade' : 'install';
}

/** The keys whose recorded problems still matter after a pass over these manifests. */
export function keysInUse(
  manifests: readonly ResolvedManifest[],
  hooks: ChartHooks,
  { runs, verdicts }: RecordState,
): string[] {
  // While a newer release waits for its pre hooks, these manifests are the older release's. All problems are kept then.
  const ofNewerRelease = runs?.hooks?.release?.stage === 'pre' ? Object.keys(verdicts) : [];
  const current = [...manifests, ...hooks.pre, ...hooks.post].map(({ key }) => key);
  return [...current, ...Object.keys(runs?.hooks?.objects ?? {}), ...ofNewerRelease];
}
