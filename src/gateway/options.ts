import type { Logger } from 'pino';
import type { GatewayConfig } from '../config/gateway-schema.js';
import type { Observer } from '../converge/observer.js';
import { resourceName, type Resource } from '../kube/object.js';
import type { SyncSpec } from '../mirror/mapping/sync-spec.js';
import type { TenantOptions } from '../mirror/tenant/tenant-mirror.js';

export interface GatewayOptions extends Pick<TenantOptions, 'tenant' | 'syncSpecs' | 'virtual' | 'host'> {
  readonly gateway: GatewayConfig;
  readonly observer: Pick<Observer, 'failed' | 'warned'>;
  readonly log: Logger;
  readonly signal: AbortSignal;
}

/** Returns undefined if the resource is not mirrored to the host. */
export function syncSpecOf(syncSpecs: readonly SyncSpec[], resource: Resource): SyncSpec | undefined {
  return syncSpecs.find(({ id }) => id === resourceName(resource));
}

/** An HTTP error response. The tenant sees the message, so it must reveal nothing about the host. */
export class GatewayHttpError extends Error {
  override readonly name = 'GatewayHttpError';

  constructor(
    readonly code: number,
    message: string,
  ) {
    super(message);
  }
}
