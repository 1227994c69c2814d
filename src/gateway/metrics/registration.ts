import { X509Certificate } from 'node:crypto';
import { lookup } from 'node:dns/promises';
import { at, textAt, type JsonObject } from '../../json/value.js';
import {
  isGatewayApiService,
  METRICS_API_SERVICE,
  METRICS_SERVER_NAME,
  metricsTenantOf,
} from '../../kinds/metrics-api.js';
import { explainError, hasCode, lacksPermission } from '../../kube/errors.js';
import type { KubeObject } from '../../kube/object.js';
import { METRICS_API } from '../../mirror/optional-features.js';
import type { GatewayOptions } from '../options.js';
import type { TlsFiles } from '../tls-files.js';
import { readFrontProxyTrust } from './front-proxy.js';
import { hostSupportOf, type HostSupport } from './host-support.js';
import {
  API_SERVICE,
  apiServiceFields,
  ENDPOINT_SLICE,
  endpointsFields,
  endpointSliceFields,
  READER_ROLE,
  READER_RULES,
  SERVICE,
  SERVICE_ENDPOINTS,
  serviceFields,
  type RegistrationObject,
} from './registration-objects.js';
import { RegistrationStore } from './registration-store.js';
import { chooseRoute, unavailabilityOf } from './route.js';

/** After the gateway starts, the API server can take 30 s to check the APIService again. */
const REPORT_AFTER_MS = 60_000;
/** A cluster that was restored under another tenant name has an APIService that no gateway maintains. */
const ABANDONED_AFTER_MS = 5 * 60_000;

const API_SERVICE_IN_MESSAGES = `the APIService ${METRICS_API_SERVICE.name}`;

function unavailableForMs(apiService: KubeObject): number {
  const since = textAt(unavailabilityOf(apiService), 'lastTransitionTime');
  return since === undefined ? 0 : Date.now() - Date.parse(since);
}

/** Keeps the APIService registered exactly while the gateway can serve it. Every replica comes to the same result. */
export class MetricsRegistration {
  private readonly store: RegistrationStore;
  private readonly startedAtMs = performance.now();
  private lastLogged: string | undefined;

  constructor(
    private readonly options: GatewayOptions,
    private readonly mirrorsPods: boolean,
  ) {
    this.store = new RegistrationStore(options.virtual.client.cluster, options.tenant.name);
  }

  /** Writes what differs. Returns false if the result is not final yet, so that the next check should come soon. */
  async reconcile(tlsFiles: TlsFiles): Promise<boolean> {
    try {
      const support = await this.support();
      if (support.is === 'served') return await this.register(tlsFiles);
      if (support.is === 'absent') return await this.unregister(support.reason);
      this.options.observer.warned(support.reason);
      return (await this.store.readOurs(API_SERVICE)) ? await this.register(tlsFiles) : true;
    } catch (error) {
      // Another replica was faster.
      if (hasCode(error, 409)) return false;
      if (!lacksPermission(error)) throw error;
      this.logOnce('warn', `${METRICS_API.whileOff}, because ${explainError(error)}`);
      return true;
    }
  }

  private async support(): Promise<HostSupport> {
    const { host, virtual, tenant } = this.options;
    if (!this.mirrorsPods) return { is: 'absent', reason: 'Pods are not mirrored' };
    const support = await hostSupportOf(host.client.cluster, tenant);
    if (support.is === 'absent' || (await readFrontProxyTrust(virtual.client.cluster)).authorities.length > 0)
      return support;
    return { is: 'absent', reason: "the tenant's API server has no --requestheader-client-ca-file" };
  }

  private async unregister(reason: string): Promise<true> {
    const { store, options } = this;
    if (await store.removeAll()) options.log.info(`removed the registration of the metrics API, because ${reason}`);
    this.logOnce('info', `vcsync serves no metrics API, because ${reason}`);
    return true;
  }

  private async register(tlsFiles: TlsFiles): Promise<boolean> {
    const { store } = this;
    const { tenant, gateway, observer, log } = this.options;
    const { host, port } = gateway.address;
    const apiService = await store.read(API_SERVICE);
    if (apiService && !isGatewayApiService(apiService))
      return this.unregister(`${API_SERVICE_IN_MESSAGES} belongs to another server`);
    if (
      apiService &&
      metricsTenantOf(apiService) !== tenant.name &&
      unavailableForMs(apiService) < ABANDONED_AFTER_MS
    ) {
      this.logOnce(
        'info',
        `${API_SERVICE_IN_MESSAGES} belongs to another tenant, so it does not show this tenant's Pods`,
      );
      return true;
    }

    const [service, endpointSlice] = [await store.read(SERVICE), await store.read(ENDPOINT_SLICE)];
    const resolved = (await lookup(host, { all: true }).catch(() => [])).map(({ address }) => address);
    const route = chooseRoute({ host, resolved, apiService, service, endpointSlice });
    if (route.by === 'unreachable') {
      await store.write(SERVICE, service, serviceFields(port, route.externalName));
      await store.remove(API_SERVICE);
      observer.warned(`${METRICS_API.whileOff}, because ${route.reason}`);
      return true;
    }

    const write = async (target: RegistrationObject, fields: JsonObject): Promise<boolean> =>
      store.write(target, await store.read(target), fields);
    const writes = [
      await store.write(
        SERVICE,
        service,
        serviceFields(port, route.by === 'externalName' ? route.externalName : undefined),
      ),
      ...(route.by === 'endpoints'
        ? [
            await write(SERVICE_ENDPOINTS, endpointsFields(port, route.ip)),
            await this.writeEndpointSlice(endpointSlice, endpointSliceFields(port, route.ip)),
          ]
        : [endpointSlice !== undefined && (await store.remove(SERVICE_ENDPOINTS, ENDPOINT_SLICE))]),
      await store.write(API_SERVICE, apiService, apiServiceFields(port, this.caFor(apiService, tlsFiles))),
      await write(READER_ROLE, READER_RULES),
    ];
    if (!writes.includes(true)) return this.checkAvailability(apiService);
    log.info({ through: route.by }, `registered ${API_SERVICE_IN_MESSAGES}`);
    return false;
  }

  /** The address type is immutable, so the EndpointSlice is replaced if the gateway has moved to another IP family. */
  private async writeEndpointSlice(live: KubeObject | undefined, fields: JsonObject): Promise<boolean> {
    const isRemoved = live && live.addressType !== fields.addressType && (await this.store.remove(ENDPOINT_SLICE));
    return this.store.write(ENDPOINT_SLICE, isRemoved ? undefined : live, fields);
  }

  /** Returns undefined if the API server cannot verify the gateway's certificate, because it lacks the Service's name. */
  private caFor(apiService: KubeObject | undefined, { cert, ca }: TlsFiles): string | undefined {
    if (new X509Certificate(cert).checkHost(METRICS_SERVER_NAME, { subject: 'never' })) return ca;
    // If the APIService has a caBundle and is available, keep the caBundle: another replica may have the newer certificate.
    if (at(apiService, 'spec', 'caBundle') !== undefined && !unavailabilityOf(apiService)) return ca;
    this.logOnce(
      'warn',
      `the tenant's API server does not verify the gateway when it reads metrics; add the DNS name ${METRICS_SERVER_NAME} to gateway.certificate`,
    );
    return undefined;
  }

  private checkAvailability(apiService: KubeObject | undefined): boolean {
    const condition = unavailabilityOf(apiService);
    if (!apiService || !condition) return true;
    if (Math.min(unavailableForMs(apiService), performance.now() - this.startedAtMs) >= REPORT_AFTER_MS)
      this.options.observer.failed(
        `${API_SERVICE_IN_MESSAGES} is unavailable, so the tenant cannot read metrics or delete namespaces ` +
          `(${textAt(condition, 'message')?.slice(0, 500) ?? ''}); check that the tenant's API server reaches ` +
          'gateway.address and has --proxy-client-cert-file',
      );
    return false;
  }

  /** Logs a lasting state when it begins. */
  private logOnce(level: 'info' | 'warn', message: string): void {
    if (message !== this.lastLogged) this.options.log[level](message);
    this.lastLogged = message;
  }
}
