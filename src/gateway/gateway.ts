import { isDeepStrictEqual } from 'node:util';
import { InputError } from '../yaml/input-error.js';
import { pause, unlessAborted } from '../kube/abort.js';
import { explain } from '../kube/errors.js';
import { PODS, SERVICES } from '../mirror/resources.js';
import type { SyncSpec } from '../mirror/mapping/sync-spec.js';
import { ADMISSION_PATH, answerReview } from './admission.js';
import { routeOf, type GatewayOptions } from './context.js';
import { checkIdentity, readIdentity, type Identity } from './identity.js';
import { KubeletApi } from './kubelet.js';
import { Reservations } from './reservations.js';
import { GatewayServer } from './server.js';
import { ServiceAdmission } from './service-admission.js';
import { registerWebhook } from './webhook.js';

const TICK_MS = 1000;
/** How often the webhook's registration is read. */
const WEBHOOK_CHECK_MS = 10_000;

/** Whether the time has passed with no signal. */
async function tick(signal: AbortSignal): Promise<boolean> {
  await pause(TICK_MS, signal).catch(() => undefined);
  return !signal.aborted;
}

/** Routes of custom resources need the host, which may be away. Undefined once the signal has come. */
async function awaitRoutes({ syncSpecs, observer, signal }: GatewayOptions): Promise<readonly SyncSpec[] | undefined> {
  do {
    try {
      return await unlessAborted(syncSpecs(), signal);
    } catch (error) {
      if (error instanceof InputError) throw error;
      if (!signal.aborted) observer.failed(explain(error));
    }
  } while (await tick(signal));
  return undefined;
}

/** The files as they are now. A renewal writes them one by one, so a set that is no good leaves the last in use. */
async function renewed({ gateway, observer }: GatewayOptions, current: Identity): Promise<Identity> {
  try {
    const identity = await readIdentity(gateway);
    if (isDeepStrictEqual(identity, current)) return current;
    checkIdentity(gateway, identity);
    return identity;
  } catch (error) {
    observer.warned(`the gateway keeps its last certificate: ${explain(error)}`);
    return current;
  }
}

/** Keeps the webhook registered, with the CA that is in use. */
async function keepWebhook(options: GatewayOptions, identity: () => Identity): Promise<void> {
  const { observer, signal } = options;
  let last: { ca: string; atMs: number } | undefined;
  do {
    const { ca } = identity();
    if (last?.ca === ca && performance.now() - last.atMs < WEBHOOK_CHECK_MS) continue;
    try {
      await unlessAborted(registerWebhook(options, ca), signal);
      last = { ca, atMs: performance.now() };
    } catch (error) {
      if (!signal.aborted) observer.failed(`the Service webhook is not registered: ${explain(error)}`);
    }
  } while (await tick(signal));
}

/** Serves one tenant's API server until the signal. It shares nothing with the mirror, so any replica may run it. */
export async function runGateway(options: GatewayOptions): Promise<void> {
  const { gateway, log, signal } = options;
  let identity = await readIdentity(gateway);
  checkIdentity(gateway, identity);
  const syncSpecs = await awaitRoutes(options);
  if (!syncSpecs) return;
  const kubelet = new KubeletApi(options, routeOf(syncSpecs, PODS));
  const services = routeOf(syncSpecs, SERVICES);
  const reservations = services && new Reservations(options, services);
  const admission = reservations && new ServiceAdmission(options, services, reservations);
  const server = new GatewayServer(options, identity, {
    request: async (request, response, gone) =>
      request.url?.split('?')[0] === ADMISSION_PATH
        ? answerReview(request, response, async (review) => admission?.admit(review, gone))
        : kubelet.logs(request, response, gone),
    upgrade: async (request, socket, gone) => kubelet.session(request, socket, gone),
  });
  await server.listen();
  reservations?.start();
  const registered = services && keepWebhook(options, () => identity);
  try {
    while (await tick(signal)) {
      reservations?.review();
      const next = await renewed(options, identity);
      if (next === identity) continue;
      identity = next;
      server.renew(identity);
      log.info('gateway certificate reloaded');
    }
  } finally {
    await server.close();
  }
  await registered;
}
