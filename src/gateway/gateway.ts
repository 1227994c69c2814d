import { isDeepStrictEqual } from 'node:util';
import { InputError } from '../yaml/input-error.js';
import { pause, unlessAborted } from '../kube/abort.js';
import { explainError } from '../kube/errors.js';
import { PODS, SERVICES } from '../mirror/resources.js';
import type { SyncSpec } from '../mirror/mapping/sync-spec.js';
import { backoffMs } from '../queue/backoff.js';
import { ADMISSION_PATH, answerReview } from './admission.js';
import { GatewayHttpError, syncSpecOf, type GatewayOptions } from './options.js';
import { checkTlsFiles, readTlsFiles, type TlsFiles } from './tls-files.js';
import { KubeletApi } from './kubelet.js';
import { MetricsApi } from './metrics/metrics-api.js';
import { MetricsRegistration } from './metrics/registration.js';
import { Reservations } from './reservations.js';
import { GatewayServer } from './server.js';
import { ServiceAdmission } from './service-admission.js';
import { registerWebhook } from './webhook.js';

const TICK_MS = 1000;
/** How often the webhook's registration is read. */
const WEBHOOK_CHECK_MS = 10_000;
/** How often the host is asked whether it serves metrics, and the APIService is read. */
const METRICS_CHECK_MS = 30_000;

/** Waits one tick. Returns false if the signal has aborted. */
async function tick(signal: AbortSignal): Promise<boolean> {
  await pause(TICK_MS, signal).catch(() => undefined);
  return !signal.aborted;
}

/** Builds the sync specs, and retries while the host's CRDs cannot be read. Returns undefined if the signal aborts. */
async function waitForSyncSpecs({
  syncSpecs,
  observer,
  signal,
}: GatewayOptions): Promise<readonly SyncSpec[] | undefined> {
  do {
    try {
      return await unlessAborted(syncSpecs(), signal);
    } catch (error) {
      if (error instanceof InputError) throw error;
      if (!signal.aborted) observer.failed(explainError(error));
    }
  } while (await tick(signal));
  return undefined;
}

/** Reads the TLS files again. A renewal writes them one by one, so an invalid set keeps the current one in use. */
async function reloadTlsFiles({ gateway, observer }: GatewayOptions, current: TlsFiles): Promise<TlsFiles> {
  try {
    const tlsFiles = await readTlsFiles(gateway);
    if (isDeepStrictEqual(tlsFiles, current)) return current;
    checkTlsFiles(gateway, tlsFiles);
    return tlsFiles;
  } catch (error) {
    observer.warned(`the gateway keeps its last certificate: ${explainError(error)}`);
    return current;
  }
}

/** Something that tells the tenant's API server to call the gateway. */
interface Registration {
  readonly subject: string;
  readonly checkEveryMs: number;
  /** Writes what differs. Returns false if the result is not final yet. */
  reconcile(tlsFiles: TlsFiles): Promise<boolean>;
}

/** Checks a registration periodically, when the TLS files change, and with a backoff until its result is final. */
async function keepRegistered(
  { observer, signal }: GatewayOptions,
  registration: Registration,
  currentTlsFiles: () => TlsFiles,
): Promise<void> {
  const { subject, checkEveryMs } = registration;
  let next: { tlsFiles: TlsFiles; atMs: number } | undefined;
  let attempts = 0;
  do {
    const tlsFiles = currentTlsFiles();
    if (next?.tlsFiles === tlsFiles && performance.now() < next.atMs) continue;
    const isFinal = await unlessAborted(registration.reconcile(tlsFiles), signal).catch((error: unknown) => {
      if (!signal.aborted) observer.failed(`${subject} is not registered: ${explainError(error)}`);
      return false;
    });
    attempts = isFinal ? 0 : attempts + 1;
    const delayMs = isFinal ? checkEveryMs : backoffMs(attempts, { baseMs: TICK_MS, capMs: checkEveryMs });
    next = { tlsFiles, atMs: performance.now() + delayMs };
  } while (await tick(signal));
}

function registrationsOf(options: GatewayOptions, syncSpecs: readonly SyncSpec[]): Registration[] {
  const metrics = new MetricsRegistration(options, syncSpecOf(syncSpecs, PODS) !== undefined);
  const apiService: Registration = {
    subject: 'the metrics API',
    checkEveryMs: METRICS_CHECK_MS,
    reconcile: async (tlsFiles) => metrics.reconcile(tlsFiles),
  };
  const webhook: Registration = {
    subject: 'the Service webhook',
    checkEveryMs: WEBHOOK_CHECK_MS,
    reconcile: async ({ ca }) => registerWebhook(options, ca).then(() => true),
  };
  return syncSpecOf(syncSpecs, SERVICES) ? [webhook, apiService] : [apiService];
}

/**
 * Serves one tenant's API server until the signal aborts. It needs no state of the mirror, so every replica runs it.
 */
export async function runGateway(options: GatewayOptions): Promise<void> {
  const { gateway, log, signal } = options;
  let tlsFiles = await readTlsFiles(gateway);
  checkTlsFiles(gateway, tlsFiles);
  const syncSpecs = await waitForSyncSpecs(options);
  if (!syncSpecs) return;
  const pods = syncSpecOf(syncSpecs, PODS);
  const kubelet = new KubeletApi(options, pods);
  const metrics = pods && new MetricsApi(options, pods.mapper);
  const services = syncSpecOf(syncSpecs, SERVICES);
  const reservations = services && new Reservations(options, services);
  const admission = reservations && new ServiceAdmission(options, services, reservations);
  const server = new GatewayServer(options, tlsFiles, {
    request: async (request, response, disconnected) =>
      request.url?.split('?')[0] === ADMISSION_PATH
        ? answerReview(request, response, async (review) => admission?.admit(review, disconnected))
        : kubelet.logs(request, response, disconnected),
    upgrade: async (request, socket, disconnected) => kubelet.session(request, socket, disconnected),
    aggregated: async (request, response, disconnected) => {
      if (!metrics) throw new GatewayHttpError(404, "this cluster's Pods are not mirrored to a host");
      await metrics.answer(request, response, disconnected);
    },
  });
  await server.listen();
  reservations?.start();
  const registered = registrationsOf(options, syncSpecs).map(async (one) =>
    keepRegistered(options, one, () => tlsFiles),
  );
  try {
    while (await tick(signal)) {
      reservations?.reconcileAll();
      const next = await reloadTlsFiles(options, tlsFiles);
      if (next === tlsFiles) continue;
      tlsFiles = next;
      server.renew(tlsFiles);
      log.info('gateway certificate reloaded');
    }
  } finally {
    await server.close();
  }
  await Promise.all(registered);
}
