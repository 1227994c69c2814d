import { describe, expect, it } from 'vitest';
import { formatPath, parsePath } from '../../src/json/path.js';
import { KNOWN_KINDS } from '../../src/kinds/catalog.js';
import { isCoveredBy, type ImmutableFieldRule, type KindFacts } from '../../src/kinds/facts.js';
import { hasCode } from '../../src/kube/errors.js';
import { kubectl } from '../bundle/programs.js';
import type { Api } from '../support/api.js';
import { vcsync } from '../support/program.js';
import { useClusters } from '../support/world.js';
import { merged, newBundle } from './bundle.js';
import { CASES, type Case, type Expectation } from './cases.js';
import { yamlOf } from './installers.js';
import { useNode } from './node.js';

const controllers = ['pvc-protection', 'pv-protection', 'resourcequota'];
const world = useClusters({
  new: { controllerManager: [...controllers, 'volumeattributesclass-protection-controller'] },
  unmanaged: { controllerManager: [...controllers, 'volumeattributesclass-protection-controller'] },
  old: { version: '1.30', controllerManager: controllers },
});

const RECREATE = {
  replaceRules: [
    ...KNOWN_KINDS.filter(({ holdsData }) => holdsData).map(({ kind }) => ({
      match: { kind },
      strategy: 'recreate',
      allowDataLoss: true,
    })),
    { match: {}, strategy: 'recreate', timeout: '30s' },
  ],
};

/** Makes what the case needs around it, and returns its two manifests. */
async function prepare(api: Api, { id, object, patch, setup }: Case) {
  await api.createNamespace(id);
  const placed = async (manifest: any) => {
    const { namespaced } = await api.discovery.kind(manifest.apiVersion, manifest.kind);
    return namespaced ? merged(manifest, { metadata: { namespace: id } }) : manifest;
  };
  const account = { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'default' } };
  for (const needed of [
    ...(object.kind === 'Pod' ? [account] : []),
    ...(setup?.objects ?? []).map((one) => one.object),
  ]) {
    if (needed.kind === 'CustomResourceDefinition') continue;
    const made = await api.create(await placed(needed));
    if (made.kind === 'ResourceQuota') await expect.poll(async () => (await api.read(made)).status.used).toBeDefined();
  }
  const before = await placed(object);
  return { id, before, after: merged(before, patch), status: setup?.status?.status };
}

async function serveWidgets(api: Api) {
  const crd = CASES.find(({ object }) => object.kind === 'Widget')!.setup!.objects![0]!.object;
  await api.create(crd).catch((error: unknown) => expect(hasCode(error, 409)).toBe(true));
  await expect.poll(async () => api.list('widgets.example.test').catch(() => undefined)).toBeDefined();
}

/** Applies the objects of these cases as one bundle. */
async function install(api: Api, cases: Case[]) {
  await serveWidgets(api);
  const bundle = await newBundle(api, world.sandbox);
  const trials = await Promise.all(cases.map(async (one) => prepare(api, one)));
  await bundle.apply(
    trials.map(({ before }) => before),
    0,
    '--validate=warn',
  );
  for (const { before, status } of trials) if (status) await api.setStatus(before, status);
  const read = async () =>
    Object.fromEntries(await Promise.all(trials.map(async ({ id, before }) => [id, await api.read(before)])));
  return { bundle, trials, read, live: await read(), changed: trials.map(({ after }) => after) };
}

const mapValues = (byId: Record<string, any>, pick: (value: any) => unknown) =>
  Object.fromEntries(Object.entries(byId).map(([id, value]) => [id, pick(value)]));
const uidOf = (object: any) => object?.metadata.uid;
/** All but what controllers write. */
const contentOf = ({ status, metadata: { resourceVersion, managedFields, ...metadata }, ...rest }: any) => ({
  metadata,
  ...rest,
});
const changesById = ({ changes }: any) =>
  Object.fromEntries(changes.map((change: any) => [change.source.name.replace(/^gadgets\.|\.test$/g, ''), change]));

/** A sample's path names no list items, and may stop short of the field or, for a list that is one value, go past it. */
function agree(reported: string, expected: string) {
  const [a, b] = [reported, expected].map((field) => `${field.replaceAll('[*]', '')}.`) as [string, string];
  return a.startsWith(b) || b.startsWith(a);
}

describe.each([
  ['1.34', 'new'],
  ['1.30', 'old'],
] as const)('on Kubernetes %s', (version, cluster) => {
  useNode(() => world[cluster], { runsPods: false });
  const casesThatAre = (...kinds: Expectation[]) => CASES.filter(({ expected }) => kinds.includes(expected[version]!));

  it('a change that the server accepts, or refuses only in a clumsy patch, keeps the UID under recreate', async () => {
    const api = world[cluster];
    const { bundle, read, live, changed } = await install(api, casesThatAre('accepted', 'spurious'));
    bundle.rules = RECREATE;
    await bundle.requests();

    // The older server accepts, and drops, a field that it does not know.
    const report = await bundle.apply(changed, 0, '--validate=warn');
    expect((await bundle.writes()).filter((write) => !write.startsWith('patch '))).toEqual([]);
    const now = await read();
    expect(mapValues(now, uidOf)).toEqual(mapValues(live, uidOf));
    // The server takes these two, and the Service stays headless.
    expect(report.notes.map(({ source, state, fields }: any) => [source.name, state, fields]).sort()).toEqual(
      ['empty', 'null'].map((form) => [`service-headless-clusterip-${form}`, 'notConverging', ['spec.clusterIP']]),
    );
    expect(now['deployment-strategy-recreate-leftover-default'].spec.strategy).toEqual({ type: 'Recreate' });
    expect(now['pod-image-to-latest'].spec.containers[0].image).toBe('example.test/app:latest');
    await bundle.expectQuietRerun(changed, 0, '--validate=warn');
    // Only one class can be the default, and a later case needs to be.
    await api.delete(now['priorityclass-globaldefault']);
  });

  it('an immutable change is blocked once with its fields, and replaced under recreate, which proves every row of the table', async () => {
    const cases = casesThatAre('immutable');
    const { bundle, read, live, changed } = await install(world[cluster], cases);

    const blocked = changesById(await bundle.apply(changed, 3));
    const wrong = cases.filter(({ id, fields }) => {
      const reported: string[] = blocked[id]?.fields ?? [];
      return (
        blocked[id]?.action !== 'blocked' ||
        !fields.every((field) => reported.some((one) => agree(one, field))) ||
        !reported.every((one) => fields.some((field) => agree(one, field)))
      );
    });
    expect(wrong.map(({ id, fields }) => [id, fields, blocked[id]?.fields, blocked[id]?.reason])).toEqual([]);
    expect(mapValues(await read(), contentOf)).toEqual(mapValues(live, contentOf));
    expect(changesById(await bundle.expectQuietRerun(changed, 3))).toEqual(blocked);

    // Its data would be left behind, which takes a consent of its own.
    const losing = { match: { kind: 'StatefulSet', name: '*-remove' }, strategy: 'recreate', allowDataLoss: true };
    bundle.rules = { replaceRules: [losing, ...RECREATE.replaceRules] };
    const replaced = changesById(await bundle.apply(changed));
    expect(mapValues(replaced, ({ action }) => action)).toEqual(mapValues(live, () => 'replace'));
    const deletes = (await bundle.writes()).filter((write) => write.startsWith('delete '));
    expect(new Set(deletes).size).toBe(cases.length);
    const now = await read();
    expect(cases.filter(({ id }) => [undefined, uidOf(live[id])].includes(uidOf(now[id])))).toEqual([]);
    await bundle.expectQuietRerun(changed);

    // A row is proven by a case that it applies to, and in which nothing else was refused.
    const proves = (id: string, facts: KindFacts, row: ImmutableFieldRule) =>
      live[id].kind === facts.kind &&
      row.when(live[id], now[id]) &&
      blocked[id].fields.every((field: string) => isCoveredBy(row, parsePath(field)));
    const unproven = KNOWN_KINDS.flatMap((facts) =>
      (facts.immutable ?? [])
        .filter((row) => !cases.some(({ id }) => proves(id, facts, row)))
        .map(({ path }) => `${facts.kind} ${formatPath(path)}`),
    );
    const unserved = ['VolumeAttributesClass driverName', 'VolumeAttributesClass parameters'];
    expect(unproven).toEqual(version === '1.30' ? unserved : []);
  });

  it('an invalid change is reported and costs nothing under recreate', async () => {
    const { bundle, trials, read, live } = await install(world[cluster], casesThatAre('invalid'));
    bundle.rules = RECREATE;
    await bundle.requests();

    // One at a time, since a manifest that breaks its schema stops a whole run.
    const statuses = await Promise.all(
      trials.map(async ({ id, after }) => [id, (await vcsync(bundle.args([after]))).status]),
    );
    expect(statuses.filter(([, status]) => status === 0)).toEqual([]);
    expect((await bundle.writes()).filter((write) => !write.startsWith('patch '))).toEqual([]);
    expect(mapValues(await read(), contentOf)).toEqual(mapValues(live, contentOf));
  });
});

describe('vcsync replace', () => {
  useNode(() => world.unmanaged, { runsPods: false });

  it('makes every immutable change so that kubectl can then apply it, and leaves no trace', async () => {
    const api = world.unmanaged;
    await serveWidgets(api);
    const cases = CASES.filter(({ expected }) => expected['1.34'] === 'immutable');
    const trials = await Promise.all(cases.map(async (one) => prepare(api, one)));
    const apply = async (manifests: any[]) => kubectl(api, ['apply', '--server-side', '-f', '-'], yamlOf(manifests));
    await apply(trials.map(({ before }) => before));
    for (const { before, status } of trials) if (status) await api.setStatus(before, status);
    const changed = trials.map(({ after }) => after);

    const flags = ['--strategy=recreate', '--allow-data-loss', '--timeout=30s', '--kubeconfig', api.plane.kubeconfig];
    const result = await vcsync(['replace', '-f', '-', '-o', 'json', ...flags], { stdin: yamlOf(changed) });

    expect(
      result.json.changes.filter(({ action }: any) => action !== 'replace'),
      result.stderr,
    ).toEqual([]);
    expect(Object.keys(changesById(result.json)).sort()).toEqual(cases.map(({ id }) => id).sort());
    const objects = await Promise.all(changed.map(api.read));
    expect(JSON.stringify([objects, await api.list('secrets')])).not.toContain('vcsync');
    await apply(changed);
  });
});
