import { readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { uniqueName, useClusters } from '../support/world.js';
import { actionsOf, namespace, newBundle, objectOf } from './fixtures.js';
import { kubectl } from './programs.js';

const world = useClusters({ api: {} });
const fixture = (name: string) =>
  JSON.parse(readFileSync(new URL(`../fixtures/api-server/${name}.json`, import.meta.url), 'utf8'));

const cases: any[] = fixture('equivalent-forms');
const UNKNOWN_FIELDS: Record<string, string[]> = {
  'unknown-fields': ['spec.colour is not a known field', 'extra is not a known field'],
  'unknown-field-wrong-case': ['ReclaimPolicy is not a known field; did you mean "reclaimPolicy"?'],
  'cr-default-and-prune': ['spec.extra is not a known field'],
};

/** A case in a namespace of its own, with the account that a Pod needs, and a name that no other case has. */
function isolated({ id, sent }: any) {
  const name = sent.kind === 'CustomResourceDefinition' ? sent.metadata.name : id;
  return [
    namespace(id),
    ...(sent.kind === 'Pod' ? [objectOf('v1', 'ServiceAccount', 'default', { metadata: { namespace: id } })] : []),
    { ...sent, metadata: { ...sent.metadata, name, namespace: id } },
  ];
}

describe('a manifest that the server stores in another form', () => {
  it('is applied a second time with no write, for every plain case at once', async () => {
    const bundle = await newBundle(world.api);
    const manifests = cases.filter(({ id, setup }) => !setup && !(id in UNKNOWN_FIELDS)).flatMap(isolated);
    const first = await bundle.apply(manifests);
    expect(first.changes.map(({ action }: any) => action)).toEqual(manifests.map(() => 'create'));

    expect(await bundle.expectQuiet(manifests)).toMatchObject({ unchanged: manifests.length, changes: [] });
    await bundle.expectQuiet(manifests, ['--dry-run', '--exit-code']);
  });

  it.each(cases.filter(({ id, setup }) => setup ?? id in UNKNOWN_FIELDS))(
    'is applied a second time with no write: $id',
    async (sample) => {
      const { api } = world;
      const bundle = await newBundle(api);
      const [home, ...rest] = isolated(sample);
      const manifest = rest.pop();
      const setup = (sample.setup?.objects ?? []).map(({ object }: any) => object);
      if (setup[0]?.kind === 'CustomResourceDefinition') {
        const group = `${sample.id}.test`;
        setup[0] = { ...setup[0], metadata: { name: `things.${group}` }, spec: { ...setup[0].spec, group } };
        manifest.apiVersion = `${group}/v1`;
      }
      for (const object of [home, ...rest, ...setup]) await api.create(object);
      const admitted = ({ spec = {} }: any) => [spec.priority, spec.storageClassName, spec.overhead];
      await expect
        .poll(async () => {
          const resource = await api.discovery.kind(manifest.apiVersion, manifest.kind);
          // A dry run of a custom resource is held for seconds while its CRD is new, and would show nothing.
          return resource.kind === 'Thing'
            ? []
            : api.cluster.create(resource, manifest, { dryRun: true }).then(admitted);
        })
        .toEqual(manifest.kind === 'Thing' ? [] : admitted(sample.stored));

      const unknown = UNKNOWN_FIELDS[sample.id] ?? [];
      const flags = unknown.length > 0 ? ['--validate', 'warn'] : [];
      if (unknown.length > 0) {
        const strict = await bundle.run([manifest]);
        expect(strict.status).toBe(2);
        for (const complaint of unknown) expect(strict.stderr).toContain(complaint);
        expect(await bundle.writes()).toEqual([]);
      }
      const first = await bundle.apply([manifest], flags);
      expect(actionsOf(first)).toEqual([`create ${manifest.kind} ${sample.id}`]);
      expect(first.warnings).toEqual(unknown.map((complaint) => expect.stringContaining(complaint)));
      await bundle.expectQuiet([manifest], flags);
      for (const object of setup) await api.delete(object);
    },
  );
});

describe('a StorageClass, however its parameters are spelled', () => {
  const forms = Object.values<string>(fixture('storageclass-reapply').forms);
  const classes = (stem: string) =>
    forms
      .map(
        (form, i) =>
          `apiVersion: storage.k8s.io/v1\nkind: StorageClass\nmetadata: {name: ${stem}-${i}}\nprovisioner: csi.example.test\n${form}`,
      )
      .join('---\n');

  it('is applied a second time with no write', async () => {
    const bundle = await newBundle(world.api);
    expect((await bundle.apply(classes(bundle.name))).changes).toHaveLength(forms.length);
    await bundle.expectQuiet(classes(bundle.name));
  });

  it.each(['apply', 'create', 'apply --server-side'])(
    'is adopted from kubectl %s with its UID and parameters, and then needs no write',
    async (verb) => {
      const bundle = await newBundle(world.api);
      const stem = uniqueName('class');
      const state = async () =>
        (await world.api.list('storageclasses'))
          .filter(({ metadata }) => metadata.name.startsWith(stem))
          .map(({ metadata, parameters }) => [metadata.uid, parameters]);
      await kubectl(world.api, [...verb.split(' '), '--validate=false', '-f', '-'], classes(stem));
      const before = await state();

      await bundle.apply(classes(stem), ['--adopt']);
      expect((await bundle.changes()).sort()).toEqual(forms.map((_, i) => `patch storageclasses ${stem}-${i}`));
      expect(await state()).toEqual(before);
      await bundle.expectQuiet(classes(stem));
    },
  );
});
