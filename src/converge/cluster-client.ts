import { LRUCache } from 'lru-cache';
import { shapeFromCrd, shapeFromOpenApi, UNKNOWN_KIND, type Shape } from '../compare/shape.js';
import type { JsonObject } from '../json/value.js';
import { maxEntries } from '../kube/lru-options.js';
import type { RequestScope } from '../kube/client/request-scope.js';
import type { Cluster } from '../kube/client/cluster.js';
import { Discovery } from '../kube/discovery/discovery.js';
import { hasCode } from '../kube/errors.js';
import { apiVersionOf, resourceName, type Resource } from '../kube/object.js';
import { OpenApi, type SharedSchemaCache } from '../kube/discovery/openapi.js';

export const CRDS: Resource = {
  group: 'apiextensions.k8s.io',
  version: 'v1',
  kind: 'CustomResourceDefinition',
  plural: 'customresourcedefinitions',
  namespaced: false,
};

const SHAPE_TTL_MS = 10 * 60_000;

/** A client for one cluster, with its discovery and the cached schemas of its kinds. */
export class ClusterClient {
  readonly discovery: Discovery;
  private readonly openApi: OpenApi;
  private readonly shapes: LRUCache<string, Promise<Shape>>;

  constructor(
    readonly cluster: Cluster,
    documents?: SharedSchemaCache,
    /** The client whose discovery and schema caches this one shares. */
    private readonly parent?: ClusterClient,
  ) {
    this.discovery = parent?.discovery ?? new Discovery(cluster);
    this.openApi = parent?.openApi ?? new OpenApi(cluster, documents);
    this.shapes = parent?.shapes ?? new LRUCache({ ...maxEntries(500), ttl: SHAPE_TTL_MS });
  }

  /** Returns a client that shares these connections and caches, and applies the caller's scope to its own requests. */
  usedBy(caller: RequestScope): ClusterClient {
    return new ClusterClient(this.cluster.withScope(caller), undefined, this.parent ?? this);
  }

  async shapeOf(resource: Resource): Promise<Shape> {
    const key = `${apiVersionOf(resource)}/${resource.kind}`;
    const shape = this.shapes.get(key) ?? (this.parent ?? this).fetchShape(resource);
    if (!this.shapes.has(key)) this.shapes.set(key, shape);
    return shape.catch((error: unknown) => {
      this.shapes.delete(key);
      throw error;
    });
  }

  /** Drops the cached schemas of one API group. Call it after a CRD of that group has changed. */
  forgetShapes(group = ''): void {
    for (const key of [...this.shapes.keys()]) if (key.startsWith(`${group}/`)) this.shapes.delete(key);
  }

  /**
   * Reads the CRD itself if our RBAC permissions allow it, because the published OpenAPI schema lags behind the CRD.
   */
  private async fetchShape(resource: Resource): Promise<Shape> {
    const definitions = await this.openApi.document(resource);
    const published = definitions && shapeFromOpenApi(definitions, resource);
    if (published?.typed) return published;
    const crd = resource.group.includes('.') ? await this.readCrd(resource) : undefined;
    const shape = (crd && shapeFromCrd(crd, resource.version)) ?? published;
    // Without the schema, two spellings of one value, such as `1Gi` and `1024Mi`, would count as a difference.
    if (!shape && /^[^.]*$|\.k8s\.io$/.test(resource.group)) {
      throw new Error(`${this.cluster.label} publishes no schema for ${resourceName(resource)} at /openapi/v3`);
    }
    return shape ?? UNKNOWN_KIND;
  }

  private async readCrd(resource: Resource): Promise<JsonObject | undefined> {
    try {
      return await this.cluster.get(CRDS, { name: resourceName(resource) });
    } catch (error) {
      if (hasCode(error, 403)) return undefined;
      throw error;
    }
  }
}
