import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished } from 'vitest';
import type { Api } from '../support/api.js';
import type { FaultProxy } from '../support/proxy.js';
import { newTenant } from '../support/world.js';

export const API_ADDRESS = '10.96.4.2';
const SELECTED = ['pods', 'services', 'endpoints', 'endpointslices', 'persistentvolumeclaims'];
/** The tenant of a later test would report these as not mirrored, so each goes when its test ends. */
const SEEN_BY_EVERY_TENANT = ['Ingress', 'NetworkPolicy', 'PodDisruptionBudget'];

export type Workloads = Awaited<ReturnType<typeof newWorkloads>>;

/** Every test file in test/host-namespaces runs with `hostNamespaces`. Set the variable to try any other file so. */
export const hasHostNamespaces = (): boolean =>
  process.env.TEST_HOST_NAMESPACES === '1' || (expect.getState().testPath?.includes('/test/host-namespaces/') ?? false);

/** A tenant with the `workloads` preset. Its `copyNamespace` is the host namespace for its own namespace. */
export async function newWorkloads(
  world: Parameters<typeof newTenant>[0],
  extra: string[] = [],
  settings: object = {},
) {
  const tenant = await newTenant(world);
  const { name, entry, selector } = tenant;
  const { host, virtual } = world;
  const toHost = Object.fromEntries([...SELECTED, ...extra].map((resource) => [resource, { selector }]));
  Object.assign(entry, { preset: 'workloads', apiAddress: `${API_ADDRESS}:443`, dnsService: `${name}/dns`, toHost });
  Object.assign(entry, settings);
  const account = { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'default', namespace: name } };
  const copyNamespace = hasHostNamespaces() ? `${name}-${name}` : name;
  if (hasHostNamespaces()) {
    entry.hostNamespaces = {
      pattern: `${name}-*`,
      // A test may give this tenant the selectors of another, whose namespace it then needs.
      get selector() {
        return entry.toHost.services?.selector ?? selector;
      },
    };
    await virtual.patch(await virtual.get('namespaces', undefined, name), {
      metadata: { labels: selector.matchLabels },
    });
    // This host has no controller to create the ServiceAccount, so the namespace must exist before the first Pod.
    await tenant.sync();
    await tenant.writes();
  }
  await host.create({ ...account, metadata: { name: 'default', namespace: copyNamespace } });
  // The tenant's controller manager may be making it too.
  await virtual.create(account).catch(() => undefined);

  const make = async (object: any) => {
    const { namespaced } = await virtual.discovery.kind(object.apiVersion, object.kind);
    const made = await virtual.create({
      ...object,
      metadata: {
        namespace: namespaced ? name : undefined,
        ...object.metadata,
        labels: { case: name, ...object.metadata.labels },
      },
    });
    if (SEEN_BY_EVERY_TENANT.includes(object.kind))
      onTestFinished(async () => ((await virtual.read(made)) ? virtual.delete(made) : undefined));
    return made;
  };
  const core =
    (kind: string) =>
    async (id: string, spec: any = {}, metadata: any = {}) =>
      make({ apiVersion: 'v1', kind, metadata: { name: id, ...metadata }, spec });
  return Object.assign(tenant, {
    copyNamespace,
    make,
    pod: async (id: string, spec: any = {}, metadata: any = {}) =>
      core('Pod')(id, { containers: [{ name: 'app', image: 'app:1' }], ...spec }, metadata),
    service: async (id: string, spec: any = {}, metadata: any = {}) =>
      core('Service')(id, { ports: [{ port: 80 }], ...spec }, metadata),
    claim: async (id: string, spec: any = {}, metadata: any = {}) =>
      core('PersistentVolumeClaim')(
        id,
        { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } }, ...spec },
        metadata,
      ),
    reasons: async (object: any) =>
      (await virtual.events(object)).map(({ reason, message }) => `${reason}: ${message}`),
  });
}

/** From the first delete of a resource on, the open watches of that resource show nothing more. */
export function freezeWatchAtDelete(proxy: FaultProxy, resource: string) {
  const freeze = async () => {
    await expect.poll(() => proxy.openWatches({ resource })).not.toEqual([]);
    proxy.freezeWatches({ resource });
  };
  proxy.on({ verb: 'delete', resource }, { before: freeze, times: 1 });
}

const condition = (type: string, status: string) => ({ type, status, lastTransitionTime: '2026-01-01T00:00:00Z' });

export async function bind(host: Api, pod: any, nodeName = 'node-1') {
  const { name, namespace, uid } = pod.metadata;
  const binding = {
    apiVersion: 'v1',
    kind: 'Binding',
    metadata: { name, namespace, uid },
    target: { kind: 'Node', name: nodeName },
  };
  await host.cluster.create(await host.discovery.resource('pods'), binding, { subresource: 'binding' });
}

export function statusOf(pod: any, phase: 'Running' | 'Succeeded', podIP = '10.244.0.9') {
  const ready = phase === 'Running';
  const state = ready ? { running: { startedAt: '2026-01-01T00:00:00Z' } } : { terminated: { exitCode: 0 } };
  return {
    ...{ phase, podIP, podIPs: [{ ip: podIP }], startTime: '2026-01-01T00:00:00Z' },
    conditions: [condition('PodScheduled', 'True'), condition('Ready', ready ? 'True' : 'False')],
    containerStatuses: pod.spec.containers.map(({ name, image }: any) => ({
      name,
      image,
      imageID: '',
      ready,
      restartCount: 0,
      state,
    })),
  };
}

/** What a scheduler and a kubelet would do to one host Pod. */
export async function startPod(host: Api, pod: any, phase: 'Running' | 'Succeeded' = 'Running', podIP?: string) {
  await bind(host, pod);
  return host.setStatus(pod, statusOf(pod, phase, podIP));
}

export async function bindClaim(host: Api, claim: any) {
  await host.patch(claim, { spec: { volumeName: `pvc-${claim.metadata.uid}` } });
  return host.setStatus(claim, {
    phase: 'Bound',
    accessModes: claim.spec.accessModes,
    capacity: claim.spec.resources.requests,
  });
}

/** Plays the host's scheduler, kubelet and provisioner in one namespace until the test ends. */
export function playHost(host: Api, namespace: string) {
  const stop = new AbortController();
  let addresses = 10;
  const done = (async () => {
    while (!stop.signal.aborted) {
      await sleep(100);
      const claims = (await host.list('pvc', namespace))
        .filter(({ status }) => status.phase === 'Pending')
        .map(async (claim) => bindClaim(host, claim));
      const pods = (await host.list('pods', namespace)).map(async (pod) => {
        if (pod.metadata.deletionTimestamp) await host.delete(pod, 0);
        else if (!pod.spec.nodeName)
          await startPod(
            host,
            pod,
            pod.spec.restartPolicy === 'Always' ? 'Running' : 'Succeeded',
            `10.244.0.${addresses++}`,
          );
      });
      // An object may go while it is being seen to.
      await Promise.allSettled([...claims, ...pods]);
    }
  })();
  onTestFinished(async () => {
    stop.abort();
    await done;
  });
}
