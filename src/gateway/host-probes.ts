import { randomBytes } from 'node:crypto';
import { isIP } from 'node:net';
import { textAt } from '../json/value.js';
import { lacksPermission } from '../kube/errors.js';
import type { KubeObject, Resource } from '../kube/object.js';
import { addressesOf, allocatedValuesOf } from '../mirror/kinds/services/service-fields.js';
import { TENANT_LABEL } from '../mirror/mapping/names.js';
import { SERVICES } from '../mirror/resources.js';
import { AllocationRefused } from './allocation-refusal.js';
import { readInCopyNamespaces, undefinedIfDenied } from './host-reads.js';
import type { GatewayOptions } from './options.js';
import type { Reservations } from './reservations.js';

const IP_ADDRESSES: Resource = {
  group: 'networking.k8s.io',
  version: 'v1',
  kind: 'IPAddress',
  plural: 'ipaddresses',
  namespaced: false,
};

/** Returns the Service with a unique name, and without the metadata that a server sets. */
export function asProbe(service: KubeObject): KubeObject {
  const { namespace, labels } = service.metadata;
  const metadata = { namespace, name: `vcsync-probe-${randomBytes(6).toString('hex')}`, labels };
  return { apiVersion: 'v1', kind: 'Service', metadata, spec: service.spec };
}

/** Asks the host about cluster IPs and node ports when the copy's name is taken, so that no reservation can use it. */
export class HostProbes {
  constructor(
    private readonly options: GatewayOptions,
    private readonly reservations: Reservations,
  ) {}

  /**
   * Returns a Service with what the host allocated for this one, or throws `AllocationRefused`. The values are released
   * at once, so that the copy can ask for them. A probe that a crash leaves behind expires like any reservation.
   */
  async allocate(service: KubeObject): Promise<KubeObject> {
    const probe = await this.reservations.create(asProbe(service));
    await this.reservations.release(probe);
    return probe;
  }

  /** Throws `AllocationRefused` if reads and a dry run show that a value is taken. */
  async checkWithoutWriting(service: KubeObject): Promise<void> {
    // A dry run on the host detects a node port that is taken, but not a cluster IP.
    for (const address of addressesOf(service)) {
      if (await this.isKnownToBeAllocated(address)) throw new AllocationRefused(address);
    }
    await this.reservations.create(asProbe(service), { dryRun: true });
  }

  /** Whether one of this tenant's own copies or reservations holds the value. */
  async isHeldByTenant(value: string | number): Promise<boolean> {
    const holder = await this.holderOf(value);
    return textAt(holder?.metadata.labels, TENANT_LABEL) === this.options.tenant.name;
  }

  private async holderOf(value: string | number): Promise<KubeObject | undefined> {
    const { host, tenant } = this.options;
    const { cluster } = host.client;
    const holdersIn = async (namespace: string): Promise<KubeObject[]> =>
      (await cluster.list(SERVICES, { namespace })).filter((service) => allocatedValuesOf(service).includes(value));
    const [holder] = await holdersIn(tenant.hostNamespace);
    if (holder || !tenant.hostNamespaces) return holder;
    const holders = await readInCopyNamespaces(cluster, tenant, async (namespace) =>
      undefinedIfDenied(tenant, holdersIn(namespace)),
    );
    return holders[0];
  }

  /** IPAddress objects exist from Kubernetes 1.33 on, and reading them is an optional RBAC permission. */
  private async isKnownToBeAllocated(address: string): Promise<boolean> {
    if (!isIP(address)) return false;
    const record = await this.options.host.client.cluster
      .get(IP_ADDRESSES, { name: address })
      .catch((error: unknown) => {
        if (lacksPermission(error)) return undefined;
        throw error;
      });
    return (record ?? (await this.holderOf(address))) !== undefined;
  }
}
