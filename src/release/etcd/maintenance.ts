// What the certificates' process does for etcd after each renewal. It reaches the members through the host's
// port-forward API, so a single member can keep listening on its Pod's loopback only.
import type { Logger } from 'pino';
import { at, listAt } from '../../json/value.js';
import { pause } from '../../kube/abort.js';
import type { ConfigLoadingOptions } from '../../kube/auth/load-client-config.js';
import type { KubeObject } from '../../kube/object.js';
import { PODS } from '../../mirror/resources.js';
import { renewCertificates, type CertificateSettings } from '../certificates.js';
import { dialPod, isReady } from '../port-forward.js';
import { filesOf, type Release } from '../release.js';
import { EtcdClient } from './client.js';
import { defragment } from './defragment.js';
import { CLIENT_PORT, CLUSTER_STATE_KEY, etcdPodNames, storedLayout } from './layout.js';

const POLL_MS = 1000;
/** Renewals wait this long at most for a new cluster. The next run goes on waiting. */
const FIRST_START_TIMEOUT_MS = 300_000;

export interface MaintenanceContext {
  readonly defragments: boolean;
  readonly loadingOptions: ConfigLoadingOptions;
  readonly log: Logger;
  readonly signal: AbortSignal;
}

/** Returns those of the named Pods that exist, belong to the release and are not terminating. */
async function livePods(release: Release, names: readonly string[]): Promise<KubeObject[]> {
  const pods = await Promise.all(names.map((name) => release.host.get(PODS, { namespace: release.namespace, name })));
  return pods.flatMap((pod) => (pod && release.owns(pod) && !pod.metadata.deletionTimestamp ? [pod] : []));
}

/** The Pod need not be ready: an API server may be unable to start while etcd is full. */
const runsEtcd = (pod: KubeObject): boolean =>
  listAt(pod, 'status', 'initContainerStatuses').some(
    (status) => at(status, 'name') === 'etcd' && at(status, 'state', 'running') !== undefined,
  );

async function waitForReadyPod(release: Release, names: readonly string[], signal: AbortSignal): Promise<boolean> {
  const endMs = performance.now() + FIRST_START_TIMEOUT_MS;
  while (performance.now() < endMs) {
    if ((await livePods(release, names)).some(isReady)) return true;
    await pause(POLL_MS, signal);
  }
  return false;
}

async function defragmentPods(release: Release, names: readonly string[], context: MaintenanceContext): Promise<void> {
  const { loadingOptions, log, signal } = context;
  const running = (await livePods(release, names)).filter(runsEtcd).length;
  if (running < names.length) {
    if (running > 0) log.warn(`etcd is not defragmented while only ${running} of its ${names.length} members run`);
    return;
  }
  const files = filesOf(await release.secret('control-plane'));
  const members = names.map((name) => {
    const dial = (): ReturnType<typeof dialPod> =>
      dialPod(release, { loadingOptions, pod: name, podPort: CLIENT_PORT });
    return new EtcdClient({ name, host: '127.0.0.1', dial }, files, signal);
  });
  await defragment(members, (step) => log.info(step, 'etcd maintained'));
}

/**
 * Records that a new cluster of three has started, so that empty volumes never start another, and defragments the
 * members if that pays. Throws if the chart asks for another layout than the tenant's data has.
 */
export async function maintainEtcd(
  release: Release,
  settings: CertificateSettings,
  context: MaintenanceContext,
): Promise<void> {
  const authorityData = filesOf(await release.secret('authority'));
  const [layout, wanted] = [storedLayout(authorityData), settings.etcdLayout ?? '1-member'];
  if (layout !== wanted)
    throw new Error(
      `etcd cannot change from the layout ${layout} to ${wanted}, since the tenant's data would not move with it; ` +
        `set controlPlane.replicas and controlPlane.etcd.external as they were, or install a new tenant under another name`,
    );
  const names = etcdPodNames(release.name, layout);
  if (authorityData[CLUSTER_STATE_KEY] === 'new') {
    if (!(await waitForReadyPod(release, names, context.signal))) return;
    await renewCertificates(release, { ...settings, hasEtcdStarted: true }, Date.now());
    context.log.info('etcd has started, and no member may start a new cluster from now on');
  } else if (context.defragments && names.length > 0) {
    await defragmentPods(release, names, context);
  }
}
