// One tenant reaches each state by an edit. A tenant of the same name, in two other clusters, creates that state.
import { beforeAll, describe, expect, it } from 'vitest';
import { TO_HOST } from '../../src/mirror/kinds/catalog.js';
import type { Api } from '../support/api.js';
import { newTenant, uniqueName, useClusters } from '../support/world.js';
import { CASES, valueAt, withFields, type Case } from './cases.js';
import { EXPANDABLE_CLASS, HEADLESS_SERVICE, SELECTORLESS_SERVICE } from './edits.js';

const dualStack = { serviceCidr: '10.96.0.0/16,fd00:10:96::/112' };
const world = useClusters({ host: dualStack, virtual: dualStack, host2: dualStack, virtual2: dualStack });
const name = uniqueName('t');

type Route = Awaited<ReturnType<typeof newRoute>>;

async function newRoute(host: Api, virtual: Api) {
  const tenant = await newTenant({ host, virtual, sandbox: world.sandbox }, name);
  Object.assign(tenant.entry, {
    apiAddress: '10.96.0.2:443',
    dnsService: `${name}/dns`,
    toHost: Object.fromEntries(TO_HOST.map(({ resource }) => [resource.plural, { selector: {} }])),
    isolation: {
      allow: {
        tolerations: ['gpu', 'spot'],
        externalIPs: ['192.0.2.0/24'],
        endpointRanges: ['192.0.2.0/24'],
        ingressClasses: ['a', 'b'],
        runtimeHandlers: ['runc'],
      },
    },
  });
  const create = async (id: string, object: any) => {
    const { namespaced } = await virtual.discovery.kind(object.apiVersion, object.kind);
    const metadata = { ...object.metadata, name: id, namespace: namespaced ? name : undefined };
    return virtual.create({ ...object, metadata });
  };
  await create('default', { apiVersion: 'v1', kind: 'ServiceAccount' });
  await create('dns', { apiVersion: 'v1', kind: 'Service', spec: { clusterIP: '10.96.0.10', ports: [{ port: 53 }] } });
  await create(SELECTORLESS_SERVICE, HEADLESS_SERVICE);
  await create(EXPANDABLE_CLASS, {
    apiVersion: 'storage.k8s.io/v1',
    kind: 'StorageClass',
    provisioner: 'example.test',
    allowVolumeExpansion: true,
  });
  return {
    tenant,
    host,
    virtual,
    create: async ({ name: id, kind }: Case, object: any) => {
      if (kind.needs) await create(id, kind.needs);
      return create(id, object);
    },
    /** Syncs, and returns each case's copy. */
    sync: async (): Promise<Map<Case, any>> => {
      const { status, stdout, stderr } = await tenant.command('sync');
      if (status !== 0) failedSyncs.push(stdout + stderr);
      const copies = (await Promise.all(TO_HOST.map(async ({ resource }) => tenant.copies(resource.plural)))).flat();
      const isCopyOf = (one: Case) => (copy: any) =>
        copy.kind === one.start.kind && copy.metadata.annotations['vcsync.io/name'] === one.name;
      return new Map(CASES.map((one) => [one, copies.find(isCopyOf(one))]));
    },
  };
}

const failedSyncs: string[] = [];
/** The requests of the test itself that a server has refused. Each fails only its own case. */
const refusals = new Map<Case, unknown>();

async function forEachCase(step: (one: Case) => Promise<unknown>): Promise<void> {
  const queue = CASES.filter((one) => !refusals.has(one));
  const work = async () => {
    for (let one = queue.shift(); one; one = queue.shift()) {
      const current = one;
      await step(current).catch((error: unknown) => refusals.set(current, error));
    }
  };
  await Promise.all(Array.from({ length: 8 }, work));
}

/** Replaces the fields as a whole, which a merge patch would not do for a map. */
async function applyEdit({ virtual }: Route, { edit, row }: Case, source: any): Promise<any> {
  const next = withFields(await virtual.read(source), edit);
  return virtual.patch(source, [{ op: 'replace', path: '', value: next }], 'kubectl-edit', row.subresource);
}

const SET_BY_SERVER = ['uid', 'resourceVersion', 'creationTimestamp', 'generation', 'managedFields'];

/** An object without what its server has set for it alone. A node port stays if the case has chosen it. */
function withoutAllocations(object: any, { start, edit }: Case): any {
  const chosen = JSON.stringify([start, edit]);
  const { status, metadata, ...rest } = JSON.parse(JSON.stringify(object), (key, value) =>
    /^(nodePort|healthCheckNodePort)$/.test(key) && !chosen.includes(`:${value}`) ? undefined : value,
  );
  return {
    ...rest,
    metadata: Object.fromEntries(Object.entries(metadata).filter(([key]) => !SET_BY_SERVER.includes(key))),
  };
}

async function createDirectly(route: Route, one: Case, state: any): Promise<void> {
  const manifest = withoutAllocations(state, one);
  delete manifest.metadata.finalizers;
  // No Pod can be created with ephemeral containers, so they are added before the syncer first sees it.
  const ephemeralContainers = manifest.spec?.ephemeralContainers;
  delete manifest.spec?.ephemeralContainers;
  const source = await route.create(one, manifest);
  if (ephemeralContainers) await applyEdit(route, one, source);
}

/**
 * Each cluster chooses its own UIDs and revisions, and two annotations are derived from those of the source. The test of
 * a restart shows that these two are up to date.
 */
function comparable(copy: any, one: Case): any {
  const uid = /\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b/g;
  const object = JSON.parse(JSON.stringify(withoutAllocations(copy, one)).replace(uid, 'UID'));
  delete object.metadata.annotations['vcsync.io/source-revision'];
  delete object.metadata.annotations['vcsync.io/wanted'];
  return object;
}

describe('the same end state by any route', () => {
  let byEdit: Route;
  let copies: Record<'before' | 'edited' | 'direct', Map<Case, any>>;

  beforeAll(async () => {
    let direct: Route;
    [byEdit, direct] = await Promise.all([newRoute(world.host, world.virtual), newRoute(world.host2, world.virtual2)]);
    const sources = new Map<Case, any>();
    await forEachCase(async (one) => sources.set(one, await byEdit.create(one, one.start)));
    const before = await byEdit.sync();
    await forEachCase(async (one) => {
      if (one.row.status) {
        await byEdit.virtual.setStatus(sources.get(one), one.row.status);
        await byEdit.host.setStatus(before.get(one), one.row.status);
      }
      await createDirectly(direct, one, await applyEdit(byEdit, one, sources.get(one)));
    });
    const [edited, created] = await Promise.all([byEdit.sync(), direct.sync()]);
    copies = { before, edited, direct: created };
  }, 600_000);

  it('every sync succeeds', () => {
    expect(failedSyncs).toEqual([]);
  });

  it.for(CASES.map((one) => [one.title, one] as const))('%s changes the copy to that of a new object', ([, one]) => {
    expect(refusals.get(one)).toBeUndefined();
    const [before, edited, direct] = [copies.before, copies.edited, copies.direct].map((all) => all.get(one));
    expect([before, edited, direct].map((copy) => copy?.kind)).toEqual(Array(3).fill(one.start.kind));
    expect(comparable(edited, one)).toEqual(comparable(direct, one));
    const field = one.row.copyField ?? one.row.field;
    expect(valueAt(comparable(edited, one), field)).not.toEqual(valueAt(comparable(before, one), field));
    expect(edited.metadata.uid).toBe(before.metadata.uid);
  });

  it('a restart after the edits sends no write', async () => {
    await byEdit.tenant.expectQuietRestart();
  });
});
