// The metadata with which Helm and kubectl mark the objects that they have installed.
import { textAt } from '../json/value.js';
import type { KubeObject } from '../kube/object.js';

export const LAST_APPLIED_ANNOTATION = 'kubectl.kubernetes.io/last-applied-configuration';
/** Helm sets this label to `Helm`, whatever the chart says. */
export const MANAGED_BY_LABEL = 'app.kubernetes.io/managed-by';

export interface HelmRelease {
  readonly namespace: string;
  readonly name: string;
}

export function helmReleaseOf({ metadata }: KubeObject): HelmRelease | undefined {
  const name = textAt(metadata.annotations, 'meta.helm.sh/release-name');
  const namespace = textAt(metadata.annotations, 'meta.helm.sh/release-namespace');
  return name && namespace ? { namespace, name } : undefined;
}
