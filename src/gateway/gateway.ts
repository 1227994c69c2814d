import { isDeepStrictEqual } from 'node:util';
import { InputError } from '../yaml/input-error.js';
import { pause, unlessAborted } from '../kube/abort.js';
import { explainError } from '../kube/errors.js';
import { PODS, SERVICES } from '../mirror/resources.js';
import type { SyncSpec } from '../mirror/mapping/sync-spec.js';
import { ADMISSION_PATH, answerReview } from './admission.js';
import { syncSpecOf, type GatewayOptions } from './options.js';
import { checkTlsFiles, readTlsFiles, type TlsFiles } from './tls-files.js';
import { KubeletApi } from './kubelet.js';
import { Reservations } from './reservations.js';
import { GatewayServer } from './server.js';
import { ServiceAdmission } from './service-admission.js';
import { registerWebhook } from './webhook.js';

const TICK_MS = 1000;
/** How often the webhook's registration is read. */
const WEBHOOK_CHECK_MS = 10_000;

/** Waits one tick. Returns false if the signal has aborted. */
async function tick(signal: AbortSignal): Promise<boolean> {
  await pause(TICK_MS, signal).catch(() => undefined);
  return !signal.aborted;
}

/** Retries until the host answers, which custom resources need. Returns undefined if the signal aborts. */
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

/** Keeps the webhook registered, with the CA that is in use. */
async function keepWebhookRegistered(options: GatewayOptions, tlsFiles: () => TlsFiles): Promise<void> {
  const { observer, signal } = options;
  let last: { ca: string; atMs: number } | undefined;
  do {
    const { ca } = tlsFiles();
    if (last?.ca === ca && performance.now() - last.atMs < WEBHOOK_CHECK_MS) continue;
    try {
      await unlessAborted(registerWebhook(options, ca), signal);
      last = { ca, atMs: performance.now() };
    } catch (error) {
      if (!signal.aborted) observer.failed(`the Service webhook is not registered: ${explainError(error)}`);
    }
  } while (await tick(signal));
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
  const kubelet = new KubeletApi(options, syncSpecOf(syncSpecs, PODS));
  const services = syncSpecOf(syncSpecs, SERVICES);
  const reservations = services && new Reservations(options, services);
  const admission = reservations && new ServiceAdmission(options, services, reservations);
  const server = new GatewayServer(options, tlsFiles, {
    request: async (request, response, disconnected) =>
      request.url?.split('?')[0] === ADMISSION_PATH
        ? answerReview(request, response, async (review) => admission?.admit(review, disconnected))
        : kubelet.logs(request, response, disconnected),
    upgrade: async (request, socket, disconnected) => kubelet.session(request, socket, disconnected),
  });
  await server.listen();
  reservations?.start();
  const registered = services && keepWebhookRegistered(options, () => tlsFiles);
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
  await registered;
}
