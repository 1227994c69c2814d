import { executeOrThrow } from '../../converge/executor.js';
import { entries, equal, isObject, own, type Json, type JsonObject } from '../../json/value.js';
import { isGatewayApiService, METRICS_LABEL, metricsTenantOf } from '../../kinds/metrics-api.js';
import type { Cluster } from '../../kube/client/cluster.js';
import { lacksPermission } from '../../kube/errors.js';
import { apiVersionOf, keyOf, type KubeObject } from '../../kube/object.js';
import { deleteIfPresent } from '../../mirror/teardown.js';
import {
  API_SERVICE,
  ENDPOINT_SLICE,
  READER_ROLE,
  SERVICE,
  SERVICE_ENDPOINTS,
  type RegistrationObject,
} from './registration-objects.js';

function isMerged(live: Json | undefined, patch: Json): boolean {
  if (isObject(patch)) return entries(patch).every(([key, value]) => isMerged(own(live, key), value));
  return patch === null ? live === undefined : equal(live, patch);
}

/** Reads and writes the objects that register one tenant's metrics API. It changes no object without our label. */
export class RegistrationStore {
  constructor(
    private readonly cluster: Cluster,
    private readonly tenant: string,
  ) {}

  async read({ resource, name }: RegistrationObject): Promise<KubeObject | undefined> {
    return this.cluster.get(resource, name);
  }

  /** Creates or patches an object unless it has these fields, and returns whether it did. A conflict is thrown. */
  async write(target: RegistrationObject, live: KubeObject | undefined, fields: JsonObject): Promise<boolean> {
    const { cluster } = this;
    const { resource, name } = target;
    if (live && metricsTenantOf(live) === undefined)
      throw new Error(`the ${resource.kind} ${keyOf(name)} in ${cluster.label} is not vcsync's; delete or rename it`);
    const metadata = { ...name, labels: { ...target.labels, [METRICS_LABEL]: this.tenant } };
    if (live && isMerged(live, { ...fields, metadata })) return false;
    if (live) {
      const body = { ...fields, metadata: { ...metadata, resourceVersion: live.metadata.resourceVersion } };
      await executeOrThrow({ cluster, resource, operation: { do: 'patch', name, patch: { type: 'merge', body } } });
    } else {
      const object = { ...fields, apiVersion: apiVersionOf(resource), kind: resource.kind, metadata };
      await executeOrThrow({ cluster, resource, operation: { do: 'create', object } });
    }
    return true;
  }

  /** Deletes those of the objects that exist and are this tenant's. Returns whether there were any. */
  async remove(...targets: RegistrationObject[]): Promise<boolean> {
    let wasAny = false;
    for (const target of targets) {
      const live = await this.readOurs(target);
      if (!live) continue;
      await deleteIfPresent(this.cluster, target.resource, live);
      wasAny = true;
    }
    return wasAny;
  }

  /**
   * Deletes the whole registration, and returns whether there was one. The Service is created first and deleted last,
   * so without the Service and the APIService nothing else can be left.
   */
  async removeAll(): Promise<boolean> {
    const hadApiService = await this.remove(API_SERVICE);
    if (!hadApiService && !(await this.readOurs(SERVICE))) return false;
    await this.remove(READER_ROLE, ENDPOINT_SLICE, SERVICE_ENDPOINTS, SERVICE);
    return true;
  }

  /** An object that we may not read cannot be one that we created. */
  async readOurs(target: RegistrationObject): Promise<KubeObject | undefined> {
    const live = await this.read(target).catch((error: unknown) => {
      if (lacksPermission(error)) return undefined;
      throw error;
    });
    if (!live || metricsTenantOf(live) !== this.tenant) return undefined;
    return target !== API_SERVICE || isGatewayApiService(live) ? live : undefined;
  }
}
