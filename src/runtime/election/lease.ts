import { numberAt, textAt, type Json } from '../../json/value.js';
import { MANAGED_BY_LABEL } from '../../kinds/installers.js';
import type { Cluster } from '../../kube/client/cluster.js';
import { apiVersionOf, microTime, type KubeObject, type ObjectName } from '../../kube/object.js';
import { LEASES } from '../../mirror/resources.js';

/** Names a replica that has fewer tenants than the holder, and requests this tenant. */
const WANTED_BY_ANNOTATION = 'vcsync.io/wanted-by';
const LABELS = { [MANAGED_BY_LABEL]: 'vcsync' };

const unlessEmpty = (text: string | undefined): string | undefined => (text === '' ? undefined : text);
export const holderOf = (lease?: KubeObject): string | undefined =>
  unlessEmpty(textAt(lease, 'spec', 'holderIdentity'));
export const requesterOf = (lease?: KubeObject): string | undefined =>
  lease?.metadata.annotations?.[WANTED_BY_ANNOTATION];
/** This text changes when the Lease is taken, renewed or released, but not when it is requested. */
export const renewalOf = (lease: KubeObject): string =>
  JSON.stringify([holderOf(lease), textAt(lease, 'spec', 'renewTime')]);

/** Writes one tenant's Lease. Each write has a precondition, and fails if the Lease has changed. */
export class LeaseWriter {
  constructor(
    private readonly cluster: Cluster,
    private readonly name: ObjectName,
    private readonly identity: string,
  ) {}

  async take(seen: KubeObject | undefined, durationMs: number): Promise<KubeObject> {
    const time = microTime();
    const spec = {
      holderIdentity: this.identity,
      leaseDurationSeconds: Math.ceil(durationMs / 1000),
      acquireTime: time,
      renewTime: time,
      leaseTransitions: seen ? (numberAt(seen, 'spec', 'leaseTransitions') ?? 0) + 1 : 0,
    };
    if (!seen) {
      const metadata = { ...this.name, labels: LABELS };
      return this.cluster.create(LEASES, { apiVersion: apiVersionOf(LEASES), kind: LEASES.kind, metadata, spec });
    }
    const { resourceVersion } = seen.metadata;
    const metadata = { resourceVersion, labels: LABELS, annotations: { [WANTED_BY_ANNOTATION]: null } };
    return this.cluster.patch(LEASES, this.name, { metadata, spec });
  }

  async request({ metadata: { resourceVersion } }: KubeObject): Promise<KubeObject> {
    const metadata = { resourceVersion, annotations: { [WANTED_BY_ANNOTATION]: this.identity } };
    return this.cluster.patch(LEASES, this.name, { metadata });
  }

  async renew(taken: KubeObject): Promise<KubeObject> {
    return this.patchIfStillHeld(taken, { op: 'replace', path: '/spec/renewTime', value: microTime() });
  }

  async release(taken: KubeObject): Promise<KubeObject> {
    return this.patchIfStillHeld(taken, { op: 'replace', path: '/spec/holderIdentity', value: '' });
  }

  /**
   * Tests the holder and acquire time, not the resourceVersion, so that another replica's request causes no conflict.
   */
  private async patchIfStillHeld(taken: KubeObject, step: Json): Promise<KubeObject> {
    const tests = ['holderIdentity', 'acquireTime'].map((field) => ({
      op: 'test',
      path: `/spec/${field}`,
      value: textAt(taken, 'spec', field),
    }));
    return this.cluster.patch(LEASES, this.name, [...tests, step], { type: 'json' });
  }
}
