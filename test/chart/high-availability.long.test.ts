import { describe, expect, it } from 'vitest';
import { layoutOfStatefulSet } from '../../src/release/etcd/layout.js';
import { filesOf } from '../../src/release/release.js';
import { kubectl } from '../bundle/programs.js';
import { vcsync } from '../support/program.js';
import { uniqueName, useClusters } from '../support/world.js';
import { CHART, helmWith, NAMESPACE, named, render, rightsOf } from './helm.js';

const world = useClusters({ host: {} });

const THREE = { controlPlane: { replicas: 3 } };
const external = (more = {}, replicas = 1) => ({
  controlPlane: { replicas, etcd: { external: { endpoints: ['https://etcd.example:2379'], secret: 'etcd', ...more } } },
});
const planeIn = (objects: any[], name = 'team-a') => named(objects, 'StatefulSet', `${name}-control-plane`);

describe('the rendered chart', () => {
  it('with three members admits only the control plane to etcd, and keeps two Pods through a drain', async () => {
    const objects = await render({ ...THREE, networkPolicy: { enabled: true } });
    const matchLabels = { 'vcsync.io/release': 'team-a', 'vcsync.io/component': 'control-plane' };
    const rules = objects
      .filter(({ kind, spec }) => kind === 'NetworkPolicy' && spec.podSelector.matchLabels['vcsync.io/release'])
      .flatMap(({ spec }) => spec.ingress ?? [])
      .filter(({ ports }) => !ports || ports.some(({ port }: any) => port === 2379 || port === 2380));
    expect(rules.map(({ from }) => from)).toEqual([[{ podSelector: { matchLabels } }]]);
    expect(named(objects, 'PodDisruptionBudget', 'team-a-control-plane').spec).toEqual({
      maxUnavailable: 1,
      selector: { matchLabels },
    });
    expect(layoutOfStatefulSet(planeIn(objects))).toBe('3-members');
  });

  it('with an external etcd has no etcd of its own, and a prefix for each tenant', async () => {
    for (const name of ['team-a', 'team-b']) {
      const objects = await render(external({ prefix: '/host-1' }), name);
      const { volumeClaimTemplates, template } = planeIn(objects, name).spec;
      expect(volumeClaimTemplates).toBeUndefined();
      expect(template.spec.initContainers).toMatchObject([
        { command: expect.arrayContaining([`--etcd-prefix=/host-1/${NAMESPACE}/${name}`]) },
      ]);
      expect(rightsOf(objects, `${name}-certificates`).join()).not.toContain('pods');
    }
  });

  it('grants the port-forward only for etcd, and only for defragmentation', async () => {
    const forwards = async (values: object) =>
      rightsOf(await render(values), 'team-a-certificates').filter((right) => right.includes('portforward create'));
    expect(await forwards({})).toEqual([`${NAMESPACE}  pods/portforward create team-a-control-plane-0`]);
    expect(await forwards({ controlPlane: { etcd: { defragment: false } } })).toEqual([]);
  });

  it.each([
    [{ controlPlane: { replicas: 2 } }, 'replicas'],
    [external({ secret: '' }), 'needs controlPlane.etcd.external.secret'],
    [external({ endpoints: [] }), 'list the endpoints'],
    [external({ endpoints: ['http://etcd:2379'] }), 'endpoints'],
    [external({ prefix: '/a/../b' }), 'prefix'],
  ])('refuses %j', async (values, words) => {
    await expect(render(values)).rejects.toThrow(words);
  });
});

describe("a change of etcd's layout", () => {
  async function newNamespace() {
    const { host } = world;
    const namespace = uniqueName('n');
    await host.createNamespace(namespace);
    const flags = ['-n', namespace, '--kubeconfig', host.plane.kubeconfig];
    const helm = async (verb: string, values: any) => {
      const controlPlane = { serviceCidr: '10.96.0.0/12', ...values.controlPlane };
      return helmWith({ controlPlane, networkPolicy: { enabled: true } }, verb, 'a', CHART, ...flags, '--no-hooks');
    };
    return {
      namespace,
      flags,
      helm,
      apply: async (values: object) => kubectl(host, ['apply', '-f', '-'], (await helm('template', values)).stdout),
      plane: async () => host.get('statefulsets', namespace, 'a-control-plane'),
      files: async () => filesOf(await host.get('secrets', namespace, 'a-control-plane')),
      /** Runs what the installed Deployment would run. */
      certificates: async (...more: string[]) => {
        const { args } = (await host.get('deployments', namespace, 'a-certificates')).spec.template.spec.containers[0];
        return vcsync([...args.filter((arg: string) => arg !== '--retry'), ...more, ...flags]);
      },
    };
  }
  const refusal = (words: string) => ({ status: 1, output: expect.stringContaining(words) });

  it('is refused by helm upgrade, also while the tenant is scaled to 0', async () => {
    const { helm, namespace } = await newNamespace();
    expect(await helm('install', {})).toMatchObject({ status: 0 });
    await kubectl(world.host, ['scale', '-n', namespace, 'statefulset/a-control-plane', '--replicas=0']);
    expect(await helm('upgrade', THREE)).toMatchObject(refusal('from one member to three members'));
    expect(await helm('upgrade', external())).toMatchObject(refusal('remove controlPlane.etcd.external'));
  });

  it('is refused for the prefix of an external etcd, while its endpoints and the replicas may change', async () => {
    const { helm, plane, files, certificates, flags } = await newNamespace();
    expect(await helm('install', external())).toMatchObject({ status: 0 });
    expect(await certificates()).toMatchObject({ status: 0 });
    // A user who renews the certificates by hand names no layout.
    expect(await vcsync(['certificates', 'a', ...flags])).toMatchObject({ status: 0 });
    const { env } = (await plane()).spec.template.spec.initContainers[0];
    const keys = env.flatMap(({ valueFrom }: any) => valueFrom.secretKeyRef?.key ?? []);
    expect(Object.keys(await files())).toEqual(expect.arrayContaining(keys));
    expect(await files()).not.toHaveProperty(['etcd.crt']);

    expect(await helm('upgrade', external({ endpoints: ['https://moved:2379'] }, 3))).toMatchObject({ status: 0 });
    expect(await helm('upgrade', external({ prefix: '/other' }))).toMatchObject(refusal('to another key prefix'));
    await world.host.delete(await plane());
    expect(await helm('upgrade', {})).toMatchObject(refusal('the Secret a-authority'));
  });

  it('is refused by helm install over a kept PVC', async () => {
    const { helm, namespace } = await newNamespace();
    const { selector, volumeClaimTemplates } = planeIn(await render(THREE, 'a'), 'a').spec;
    const metadata = { namespace, name: 'data-a-control-plane-1', labels: selector.matchLabels };
    await world.host.create({ ...volumeClaimTemplates[0], metadata });
    expect(await helm('install', {})).toMatchObject(refusal('set controlPlane.replicas=3'));
    expect(await helm('install', THREE)).toMatchObject({ status: 0 });
  });

  it('is refused by the API server for kubectl apply, and gives the new Pods no certificate', async () => {
    const { apply, plane, files, certificates, namespace } = await newNamespace();
    await apply({});
    expect(await certificates()).toMatchObject({ status: 0 });
    const [before, filesBefore] = [await plane(), await files()];
    await expect(apply(THREE)).rejects.toThrow(/StatefulSet "a-control-plane" is invalid/);
    expect((await plane()).spec).toEqual(before.spec);
    expect((await certificates()).stderr).toContain('etcd cannot change from the layout 1-member to 3-members');
    expect(await certificates('--retry')).toMatchObject({ status: 0 });
    expect(await world.host.list('events', namespace)).toMatchObject([
      { reason: 'EtcdMaintenanceFailed', involvedObject: { kind: 'StatefulSet', name: 'a-control-plane' } },
    ]);
    expect(await files()).toEqual(filesBefore);
  });
});
