// What the certificates' process does for etcd after each renewal. It reaches the members through the host's
// port-forward API, so a single member can keep listening on its Pod's loopback only.
import type { Logger } from 'pino';
import { EventRecorder } from '../../converge/report/events.js';
import { at, listAt } from '../../json/value.js';
import { pause } from '../../kube/abort.js';
import type { ConfigLoadingOptions } from '../../kube/auth/load-client-config.js';
import { explainError } from '../../kube/errors.js';
import type { KubeObject } from '../../kube/object.js';
import { PODS } from '../../mirror/resources.js';
import { renewCertificates, type CertificateSettings } from '../certificates.js';
import { dialPod, isReady } from '../port-forward.js';
import { filesOf, type Release } from '../release.js';
import { EtcdClient } from './client.js';
import { defragment } from './defragment.js';
import { CLIENT_PORT, CLUSTER_STATE_KEY, etcdPodNames, storedLayout } from './layout.js';

const POLL_MS = 1000;
/** How long one run waits for a new cluster to start. The limit lets the next run renew the certificates. */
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
  await defragment(members, (step) => log.info(step, 'etcd maintenance step done'));
}

/**
 * Records that a new cluster of three has started, so that empty volumes never start another, and defragments the
 * members that need it. Throws if the settings name a layout that differs from the stored one.
 */
export async function maintainEtcd(
  release: Release,
  settings: CertificateSettings,
  context: MaintenanceContext,
): Promise<void> {
  const authorityData = filesOf(await release.secret('authority'));
  const layout = storedLayout(authorityData);
  const wanted = settings.etcdLayout ?? layout;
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

/** Logs why `maintainEtcd` failed, and writes an Event about the control plane's StatefulSet. */
export async function reportFailedMaintenance(release: Release, error: unknown, log: Logger): Promise<void> {
  const message = explainError(error);
  log.error(message);
  const onError = (eventError: unknown): void => log.error(`cannot write an Event: ${explainError(eventError)}`);
  await new EventRecorder(release.host, { onError, retriesUntil: undefined }).emit(
    { apiVersion: 'apps/v1', kind: 'StatefulSet', metadata: { ...release.nameOf('control-plane') } },
    { type: 'Warning', reason: 'EtcdMaintenanceFailed', message },
  );
}
