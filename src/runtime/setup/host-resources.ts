import { CRDS, type ClusterClient } from '../../converge/cluster-client.js';
import { UnknownResourceError } from '../../kube/discovery/discovery.js';
import { resourceName, type KubeObject, type Resource } from '../../kube/object.js';

const BUILT_IN_GROUP = /^([^.]*|(rbac\.authorization|admissionregistration|apiextensions)\.k8s\.io)$/;

/**
 * Resolves the resources of one tenant's config on the host. If a resource disappears, its last result is reused, so a
 * mirror that restarts while an operator is being reinstalled continues with its other kinds.
 */
export class HostResources {
  private readonly resources = new Map<string, Resource>();
  private readonly crds = new Map<string, KubeObject>();

  constructor(private readonly host: () => Promise<ClusterClient>) {}

  /** Throws an `UnknownResourceError` for a resource that the host has never served. */
  async resolve(spelling: string): Promise<Resource> {
    const resource = await (await this.host()).discovery.resource(spelling).catch((error: unknown) => {
      const last = this.resources.get(spelling);
      if (last && error instanceof UnknownResourceError) return last;
      throw error;
    });
    this.resources.set(spelling, resource);
    return resource;
  }

  /** Returns undefined for a built-in resource. */
  async crdOf(resource: Resource): Promise<KubeObject | undefined> {
    if (BUILT_IN_GROUP.test(resource.group)) return undefined;
    const name = resourceName(resource);
    const crd = await (await this.host()).cluster.get(CRDS, { name });
    if (crd) this.crds.set(name, crd);
    return this.crds.get(name);
  }
}
