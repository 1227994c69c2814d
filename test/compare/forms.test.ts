import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { Comparison } from '../../src/converge/decide/comparison.js';
import { CRDS } from '../../src/converge/cluster-client.js';
import { OpenApi } from '../../src/kube/discovery/openapi.js';
import {
  appOf,
  configMap,
  COPY,
  deployment,
  expectSettled,
  podOf,
  samples,
  STYLES,
  summary,
  useServer,
} from './fixtures.js';
import { reach, shapeAt, zeroProbe } from './zero-probe.js';

const FORMS: any[] = samples('equivalent-forms');
const REAPPLY = samples('storageclass-reapply');

const kind = (apiVersion: string, name: string) => (rest: object) => ({ apiVersion, kind: name, ...rest });
const storageClass = (rest: object) =>
  kind('storage.k8s.io/v1', 'StorageClass')({ provisioner: 'csi.example.test', ...rest });
const budget = (spec: object) => kind('policy/v1', 'PodDisruptionBudget')({ spec: { minAvailable: 1, ...spec } });
const policy = (rule: object) =>
  kind('networking.k8s.io/v1', 'NetworkPolicy')({ spec: { podSelector: {}, ingress: [rule] } });
const role = (rule: object) =>
  kind(
    'rbac.authorization.k8s.io/v1',
    'Role',
  )({ rules: [{ apiGroups: [''], resources: ['pods'], verbs: ['get'], ...rule }] });
const claim = (spec: object) =>
  kind(
    'v1',
    'PersistentVolumeClaim',
  )({ spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } }, ...spec } });
const priority = (value: number) => kind('scheduling.k8s.io/v1', 'PriorityClass')({ value });
const thing = (spec: object) => kind('example.test/v1', 'Thing')({ spec });
const cpu = (value: string) => deployment({ resources: { limits: { cpu: value } } });
const APP = 'spec.template.spec.containers[*]';

/** What is live, what is wanted, and the field that differs. */
const REAL_CHANGES: [string, object, object, string][] = [
  ['a quantity look-alike in a ConfigMap', configMap({ a: '1000m' }), configMap({ a: '1' }), 'data.a'],
  [
    'a quantity look-alike in a parameter',
    storageClass({ parameters: { a: '1Gi' } }),
    storageClass({ parameters: { a: '1024Mi' } }),
    'parameters.a',
  ],
  ['a quantity look-alike in a custom resource', thing({ size: '1Gi' }), thing({ size: '1024Mi' }), 'spec.size'],
  ['a quantity of another value', cpu('1'), cpu('1001m'), `${APP}.resources.limits.cpu`],
  ['a binary for a decimal suffix', cpu('1k'), cpu('1Ki'), `${APP}.resources.limits.cpu`],
  ['an empty parameter for none', storageClass({}), storageClass({ parameters: { gid: '' } }), 'parameters.gid'],
  [
    'a null parameter for a value',
    storageClass({ parameters: { gid: '1' } }),
    storageClass({ parameters: { gid: null } }),
    'parameters.gid',
  ],
  ['an empty selector for none', budget({}), budget({ selector: {} }), 'spec.selector'],
  [
    'an empty selector for a full one',
    budget({ selector: { matchLabels: { a: 'b' } } }),
    budget({ selector: {} }),
    'spec.selector.matchLabels.a',
  ],
  ['an empty class name for none', claim({}), claim({ storageClassName: '' }), 'spec.storageClassName'],
  ['no replicas for the default', deployment(), deployment({}, {}, { replicas: 0 }), 'spec.replicas'],
  [
    'a pointer to false for none',
    deployment(),
    deployment({}, { automountServiceAccountToken: false }),
    'spec.template.spec.automountServiceAccountToken',
  ],
  [
    'a pointer to 0 for none',
    deployment({ securityContext: {} }),
    deployment({ securityContext: { runAsUser: 0 } }),
    `${APP}.securityContext.runAsUser`,
  ],
  [
    'a plain false for true',
    deployment({}, {}, { paused: true }),
    deployment({}, {}, { paused: false }),
    'spec.paused',
  ],
  ['a required 0 for another number', priority(5), priority(0), 'value'],
  ['an empty struct for none', deployment(), deployment({ securityContext: {} }), `${APP}.securityContext`],
  ['a number for a string', budget({ minAvailable: '1%' }), budget({ minAvailable: 1 }), 'spec.minAvailable'],
  ['arguments in another order', deployment({ args: ['a', 'b'] }), deployment({ args: ['b', 'a'] }), `${APP}.args`],
  ['a shorter list', deployment({ args: ['a', 'b'] }), deployment({ args: ['a'] }), `${APP}.args`],
  ['a rule without its names', role({ resourceNames: ['a'] }), role({}), 'rules[*].resourceNames'],
  [
    'a peer without its namespaces',
    policy({ from: [{ podSelector: {}, namespaceSelector: {} }] }),
    policy({ from: [{ podSelector: {} }] }),
    'spec.ingress[*].from[*].namespaceSelector',
  ],
  ['an empty map in a custom resource for none', thing({}), thing({ map: {} }), 'spec.map'],
  ['an empty list in a custom resource for none', thing({}), thing({ list: [] }), 'spec.list'],
  ['a false in a custom resource for none', thing({}), thing({ flag: false }), 'spec.flag'],
  ['a nullable null for none', thing({}), thing({ maybe: null }), 'spec.maybe'],
];

/** Fields that the schema has and a feature gate drops. */
const GATED: Record<string, string[]> = {
  'gated-field-dropped 1.34': ['source set spec.hostnameOverride'],
  'admission-pod-matchlabelkeys 1.30': [
    'source set spec.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution[*].matchLabelKeys',
  ],
};

describe.each(['1.34', '1.30'] as const)('on Kubernetes %s', (version) => {
  const server = useServer(version);
  const storedOf = (form: any) => (version === '1.30' && 'stored1.30.3' in form ? form['stored1.30.3'] : form.stored);
  const forms = FORMS.filter((form) => storedOf(form) !== null).map((form) => [form.id as string, form] as const);
  const setupOf = (form: any): any[] => (form.setup?.objects ?? []).map(({ object }: any) => object);
  /** Nothing tells a field that the server dropped from one that was never sent, except having sent it ourselves. */
  const lostOn = (id: string) => GATED[`${id} ${version}`] ?? [];

  beforeAll(() => server.define(FORMS.flatMap(setupOf).find((object) => object.kind === CRDS.kind)));

  /** Admission reads classes from a cache, so this waits until a dry run stores the fields that the sample has. */
  async function prepare(form: any): Promise<void> {
    const objects = setupOf(form).filter((object) => object.kind !== CRDS.kind);
    for (const object of objects) {
      const { live } = await server.createAsOther(object);
      onTestFinished(() => server.remove(live));
    }
    if (objects.length === 0) return;
    await expect
      .poll(async () => (await server.createAsOther(form.sent, { dryRun: true })).live.spec)
      .toEqual(storedOf(form).spec);
  }

  test.each(forms)('%s differs in nothing from what the server makes of it', async (id, form) => {
    await prepare(form);
    const manifest = structuredClone(form.sent);
    if (manifest.kind !== CRDS.kind) manifest.metadata.name = id;
    // These would change what is admitted beside them.
    if (['LimitRange', 'ResourceQuota'].includes(manifest.kind)) manifest.metadata.namespace = 'kube-public';
    const theirs = await server.createAsOther(manifest, { dryRun: true });
    const ours = await server.create(manifest);
    for (const style of STYLES) {
      expectSettled(await ours.compare(style));
      expect(await theirs.differences(style, false)).toEqual(lostOn(id));
    }
    // Normalizing lost nothing: what we created is also what the manifest as it was spelled asks for.
    const asWritten = new Comparison(await server.wanted(theirs.live), ours.live, COPY, false);
    const allocated = /clusterIP|nodePort|NodePort|controller-uid|volumes|volumeMounts/;
    expect(summary(asWritten).filter((line) => !allocated.test(line))).toEqual([]);
  });

  test.each(forms)('%s differs in nothing from its recorded form, with no memory', async (id, form) => {
    const wanted = await server.wanted(form.sent);
    for (const style of STYLES)
      expect(summary(new Comparison(wanted, storedOf(form), style, false))).toEqual(lostOn(id));
  });

  test.each(REAL_CHANGES)('%s is a difference', async (_, before, after, field) => {
    const [ours, theirs] = [await server.create(before), await server.createAsOther(before)];
    for (const subject of [ours, theirs]) {
      subject.manifest = { ...after, metadata: subject.manifest.metadata };
      for (const style of STYLES) {
        const lines = await subject.differences(style, subject === ours);
        expect(lines.map((line) => line.split(' ')[2])).toEqual([field]);
      }
    }
  });

  test('a StorageClass differs only where its parameters do, however each side was spelled and created', async () => {
    const asWritten = (form: string) => storageClass(parse(REAPPLY.forms[form]) ?? {});
    const rows = REAPPLY.rows.filter((row: any) => row.server.startsWith(version));
    expect(rows).toHaveLength(40);
    for (const { first, second, createdBy, storedParameters } of rows) {
      const subject = await server.create(asWritten(first));
      subject.manifest = { ...asWritten(second), metadata: subject.manifest.metadata };
      const isDropped = first === 'only-empty' && second === 'absent';
      for (const style of STYLES) {
        if (isDropped) expect(await subject.differences(style)).toEqual(['source remove parameters.gid']);
        else expectSettled(await subject.compare(style));
      }

      const parameters = storedParameters === 'absent' ? undefined : storedParameters;
      const recorded = storageClass({ metadata: subject.manifest.metadata, parameters }) as any;
      const lacksKey = first === 'null+real' && second === 'empty+real' && createdBy === 'kubectl-apply';
      const whole = { ...COPY, fullyOwned: [['parameters']] };
      expect(summary(new Comparison(await server.wanted(subject.manifest), recorded, whole, false))).toEqual(
        isDropped ? ['drift remove parameters.gid'] : lacksKey ? ['source set parameters.gid'] : [],
      );
    }
  });

  test('respelling a manifest, or spelling out a default, sends nothing', async () => {
    const subject = await server.create(deployment({ resources: { limits: { cpu: 0.5, memory: '1Gi' } } }));
    subject.want((manifest) => {
      Object.assign(appOf(manifest), { resources: { limits: { memory: '1024Mi', cpu: '500m' } }, env: [], tty: false });
      Object.assign(podOf(manifest), { dnsPolicy: 'ClusterFirst', nodeSelector: null });
    });
    for (const style of STYLES) expectSettled(await subject.compare(style));
  });

  test('a value of the wrong type is sent as it is, for the server to refuse', async () => {
    const secret = kind('v1', 'Secret');
    for (const wrong of [
      configMap({ a: 1 }),
      cpu('lots'),
      secret({ data: { a: 'not base64!' } }),
      deployment({ args: 'a' }),
    ]) {
      await expect(server.create(wrong)).rejects.toMatchObject({ code: 400 });
    }
  });

  // A webhook sees an object after the server has decoded it into its Go type, and before it is validated.
  test('a zero value counts as absent in just those built-in fields where the server takes it so', async () => {
    let decoded: any;
    await server.admit((object) => ((decoded = object), { allowed: false }));
    const openApi = new OpenApi(server.cluster);
    const index: any = await server.cluster.request({ method: 'GET', path: '/openapi/v3' });
    const seen = new Set<string>();
    const wrong: string[] = [];
    let count = 0;
    // Admission webhooks do not see their own configuration.
    const paths = Object.keys(index.paths).filter(
      (path) => /^(api|apis\/[^/]+)\/v\d+$/.test(path) && !/admissionregistration|example/.test(path),
    );
    for (const path of paths.sort()) {
      const { groupVersion: apiVersion, resources }: any = await server.cluster.request({
        method: 'GET',
        path: `/${path}`,
      });
      const stored = resources.filter(({ verbs }: any) => verbs.includes('create') && verbs.includes('list'));
      // A PodTemplate reaches a Pod's types without the admission that only Pods get.
      for (const { kind } of stored.sort(
        (a: any, b: any) => Number(b.kind === 'PodTemplate') - Number(a.kind === 'PodTemplate'),
      )) {
        const resource = await server.resourceOf({ apiVersion, kind });
        const definitions = (await openApi.document(resource))!;
        const root = Object.keys(definitions).find((name) => name.endsWith(`.${resource.version}.${kind}`))!;
        const { bare, zeroed, fields } = zeroProbe(definitions, root, seen);
        if (fields.length === 0) continue;
        const decode = async (body: object) => {
          decoded = undefined;
          const sent = server.createAsOther(
            { ...body, apiVersion, kind, metadata: { labels: { admit: 'yes' } } },
            { dryRun: true },
          );
          await expect(sent).rejects.toThrow('admit.example.test');
          return decoded;
        };
        const [fromBare, fromZeroed] = [await decode(bare), await decode(zeroed)];
        const shape = await server.client.shapeOf(resource);
        for (const { name, path: at, zero } of fields) {
          const [unset, set] = [reach(fromBare, at), reach(fromZeroed, at)];
          const { omitsEmpty, default: published } = shapeAt(shape, at);
          count++;
          // A required field is stored with its zero value whether it was sent or not, so either answer is right.
          if (published === zero && unset === zero && set === zero) continue;
          if (omitsEmpty !== (set !== zero))
            wrong.push(`${name} ${typeof zero} ${set === zero ? 'keeps' : 'omits'} its zero`);
        }
      }
    }
    expect(wrong).toEqual([]);
    expect(count).toBeGreaterThan(600);
  });
});
