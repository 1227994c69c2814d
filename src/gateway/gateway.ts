import { isDeepStrictEqual } from 'node:util';
import { InputError } from '../config/input-error.js';
import { pause } from '../kube/abort.js';
import { explain } from '../kube/errors.js';
import { PODS } from '../mirror/resources.js';
import type { Route } from '../mirror/route.js';
import { routeOf, type GatewayOptions } from './context.js';
import { checkIdentity, readIdentity, type Identity } from './identity.js';
import { KubeletApi } from './kubelet.js';
import { GatewayServer } from './server.js';

const TICK_MS = 1000;

/** Whether the time has passed with no signal. */
async function tick(signal: AbortSignal): Promise<boolean> {
  await pause(TICK_MS, signal).catch(() => undefined);
  return !signal.aborted;
}

/** Routes of custom resources need the host, which may be away. Undefined once the signal has come. */
async function awaitRoutes({ routes, observer, signal }: GatewayOptions): Promise<readonly Route[] | undefined> {
  do {
    try {
      return await routes();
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

/** Serves one tenant's API server until the signal. It shares nothing with the mirror, so any replica may run it. */
export async function runGateway(options: GatewayOptions): Promise<void> {
  const { gateway, log, signal } = options;
  let identity = await readIdentity(gateway);
  checkIdentity(gateway, identity);
  const routes = await awaitRoutes(options);
  if (!routes) return;
  const kubelet = new KubeletApi(options, routeOf(routes, PODS));
  const server = new GatewayServer(options, identity, {
    request: async (request, response, gone) => kubelet.logs(request, response, gone),
    upgrade: async (request, socket, gone) => kubelet.session(request, socket, gone),
  });
  await server.listen();
  try {
    while (await tick(signal)) {
      const next = await renewed(options, identity);
      if (next === identity) continue;
      server.renew((identity = next));
      log.info('gateway certificate reloaded');
    }
  } finally {
    await server.close();
  }
}
