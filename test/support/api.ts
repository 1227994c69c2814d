import { connect } from '../../src/kube/client/connect.js';
import { Discovery } from '../../src/kube/discovery/discovery.js';
import { hasCode } from '../../src/kube/errors.js';
import type { ControlPlane } from '../../src/sandbox/control-plane.js';

export type Api = Awaited<ReturnType<typeof apiOf>>;

/** A cluster as its administrator sees it. Resources are spelled as for kubectl, and writes carry a manager's name. */
export async function apiOf(plane: ControlPlane) {
  const cluster = await connect({ label: plane.name, kubeconfig: plane.kubeconfig, env: {} });
  const discovery = new Discovery(cluster);
  const locate = async (object: any) => discovery.kind(object.apiVersion, object.kind);
  const api = {
    plane,
    cluster,
    discovery,
    create: async (object: any, fieldManager = 'kubectl-create'): Promise<any> =>
      cluster.create(await locate(object), object, { fieldManager }),
    get: async (resource: string, namespace: string | undefined, name: string): Promise<any> =>
      cluster.get(await discovery.resource(resource), { namespace, name }),
    /** The object as it is now. */
    read: async (object: any): Promise<any> => cluster.get(await locate(object), object.metadata),
    list: async (resource: string, namespace?: string, labelSelector?: string): Promise<any[]> =>
      cluster.list(await discovery.resource(resource), { namespace, labelSelector }),
    patch: async (object: any, patch: any, fieldManager = 'kubectl-patch', subresource?: string): Promise<any> =>
      cluster.patch(await locate(object), object.metadata, patch, {
        fieldManager,
        subresource,
        type: Array.isArray(patch) ? 'json' : 'merge',
      }),
    setStatus: async (object: any, status: any): Promise<any> =>
      api.patch(object, { status }, 'a-controller', 'status'),
    async delete(object: any, gracePeriodSeconds?: number): Promise<void> {
      const { uid } = (await api.read(object)).metadata;
      await cluster.delete(await locate(object), object.metadata, { uid, gracePeriodSeconds });
    },
    /** Deletes the objects that one list shows. A running program may delete some of them first. */
    async deleteAll(resource: string, namespace?: string): Promise<void> {
      for (const object of await api.list(resource, namespace))
        await cluster
          .delete(await locate(object), object.metadata, { uid: object.metadata.uid })
          .catch((error: unknown) => {
            if (!hasCode(error, 404)) throw error;
          });
    },
    createNamespace: async (name: string, labels?: Record<string, string>): Promise<any> =>
      api.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name, labels } }),
    /** Our Events on an object. */
    events: async (object: any): Promise<any[]> =>
      (await api.list('events', object.metadata.namespace ?? 'default')).filter(
        (event) => event.involvedObject.uid === object.metadata.uid && event.source?.component === 'vcsync',
      ),
    /** What the server's audit log has of a user's writes, dry runs included, as `patch configmaps name`. */
    writes: async (user: string): Promise<string[]> =>
      (await plane.writes(user)).map(({ verb, resource, subresource, name, dryRun }) =>
        [dryRun && 'dry', verb, [resource, subresource].filter(Boolean).join('/'), name].filter(Boolean).join(' '),
      ),
  };
  return api;
}
