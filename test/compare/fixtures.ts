import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { beforeAll, expect, onTestFinished, vi } from 'vitest';
import type { ComparePolicy } from '../../src/compare/diff.js';
import { compactManagedFields } from '../../src/compare/ownership.js';
import { Comparison, WantedObject } from '../../src/converge/decide/comparison.js';
import { ClusterClient } from '../../src/converge/cluster-client.js';
import { formatPath } from '../../src/json/path.js';
import { parseJson } from '../../src/json/text.js';
import { factsOf } from '../../src/kinds/catalog.js';
import type { Cluster, WriteOptions } from '../../src/kube/client/cluster.js';
import type { KubeObject, Resource } from '../../src/kube/object.js';
import { createServingCertificate } from '../../src/pki/in-memory-authority.js';
import { useClusters } from '../support/clusters.js';

export const COPY: ComparePolicy = { style: 'copy', fullyOwned: [['data'], ['binaryData']], ignored: [] };
export const MANIFEST: ComparePolicy = { style: 'manifest', fullyOwned: [], ignored: [] };
export const STYLES = [COPY, MANIFEST];

export function samples(name: string): any {
  return parseJson(readFileSync(new URL(`../fixtures/api-server/${name}.json`, import.meta.url), 'utf8'));
}

/** Each difference as `cause op path`, with its writer. */
export function summary({ differences }: Comparison): string[] {
  return differences.flatMap(({ cause, edit, fields, writer }) =>
    fields.map(({ path }) => `${cause} ${edit.op} ${formatPath(path)}${writer ? ` by ${writer}` : ''}`),
  );
}

export function expectSettled(comparison: Comparison): void {
  expect(summary(comparison)).toEqual([]);
  expect(comparison.differences).toEqual([]);
  expect(comparison.patch([])).toBeUndefined();
}

/** One live object, with the ways in which we and others write to it. */
export class Subject {
  constructor(
    private readonly server: Server,
    private readonly resource: Resource,
    public manifest: any,
    public live: any,
  ) {}

  /** Edits the source. */
  want(edit: (manifest: any) => unknown): void {
    this.manifest = structuredClone(this.manifest);
    edit(this.manifest);
  }

  /** Against the object as a cache holds it. */
  async compare(policy: ComparePolicy, isOurs = true): Promise<Comparison> {
    const cached = compactManagedFields(this.live, (fields) => fields);
    return new Comparison(await this.server.wanted(this.manifest), cached, policy, isOurs);
  }

  async differences(policy: ComparePolicy, isOurs = true): Promise<string[]> {
    return summary(await this.compare(policy, isOurs));
  }

  /** Sends the patch that is due, checks that no other is due after it, and returns it. */
  async mend(policy: ComparePolicy, isOurs = true): Promise<any> {
    const comparison = await this.compare(policy, isOurs);
    const patch = comparison.patch(comparison.differences)!;
    await this.patch(patch.body, { type: patch.type, fieldManager: 'vcsync' });
    expectSettled(await this.compare(policy));
    return patch;
  }

  /** As the manager `other`, unless the options name one. */
  async patch(body: any, options: WriteOptions & { type?: 'merge' | 'json' | 'strategic' } = {}): Promise<void> {
    const { cluster } = this.server;
    this.live = await cluster.patch(this.resource, this.live.metadata, body, { fieldManager: 'other', ...options });
    if (options.subresource) this.live = await cluster.get(this.resource, this.live.metadata);
  }

  /** Reads, changes and writes back, as the manager `other`. */
  async edit(change: (live: any) => unknown): Promise<void> {
    const next = structuredClone(this.live);
    change(next);
    this.live = await this.server.cluster.update(this.resource, next, { fieldManager: 'other' });
  }
}

export class Server {
  cluster!: Cluster;
  client!: ClusterClient;
  private names = 0;

  resourceOf({ apiVersion, kind }: any): Promise<Resource> {
    return this.client.discovery.kind(apiVersion, kind);
  }

  async wanted(manifest: any): Promise<WantedObject> {
    const resource = await this.resourceOf(manifest);
    return new WantedObject(manifest, await this.client.shapeOf(resource), factsOf(resource), 'a key');
  }

  /** With a new name unless it has one, and a namespace if its kind needs one. */
  async placed(manifest: any): Promise<any> {
    const namespace = (await this.resourceOf(manifest)).namespaced ? 'default' : undefined;
    return { ...manifest, metadata: { name: `object-${++this.names}`, namespace, ...manifest.metadata } };
  }

  /** Creates it as vcsync does. */
  async create(sent: any): Promise<Subject> {
    const [manifest, resource] = [await this.placed(sent), await this.resourceOf(sent)];
    const live = await this.cluster.create(resource, (await this.wanted(manifest)).toCreate());
    return new Subject(this, resource, manifest, live);
  }

  /** Creates it just as it is spelled, as the manager `creator`. */
  async createAsOther(sent: any, options: WriteOptions = {}): Promise<Subject> {
    const [manifest, resource] = [await this.placed(sent), await this.resourceOf(sent)];
    const live = await this.cluster.create(resource, manifest, { fieldManager: 'creator', ...options });
    return new Subject(this, resource, manifest, live);
  }

  async remove(object: KubeObject): Promise<void> {
    await this.cluster.delete(await this.resourceOf(object), object.metadata, { uid: object.metadata.uid! });
  }

  /** Creates a CRD, and waits until its kind is served. */
  async define(crd: any): Promise<void> {
    await this.createAsOther(crd);
    const sample = { apiVersion: `${crd.spec.group}/v1`, kind: crd.spec.names.kind };
    await vi.waitFor(async () => this.cluster.list(await this.resourceOf(sample)), { timeout: 30_000 });
  }

  /** A mutating webhook on loopback, until the test ends, for objects with the label `admit`. */
  async admit(answer: (object: any) => { patch?: object[]; allowed?: boolean }): Promise<void> {
    const { certPem, keyPem, caPem } = await createServingCertificate();
    let isCalled = false;
    const webhook = createServer({ cert: certPem, key: keyPem }, (request, response) => {
      void text(request).then((body) => {
        const { apiVersion, kind, request: review } = JSON.parse(body);
        const isProbe = review.object.metadata.labels.admit === probe;
        isCalled ||= isProbe;
        const { patch = [], allowed = true } = isProbe ? {} : answer(review.object);
        const patching = patch.length > 0 && { patchType: 'JSONPatch', patch: btoa(JSON.stringify(patch)) };
        response.setHeader('content-type', 'application/json');
        response.end(JSON.stringify({ apiVersion, kind, response: { uid: review.uid, allowed, ...patching } }));
      });
    });
    const probe = `probe-${++this.names}`;
    await new Promise<void>((resolve) => webhook.listen(0, '127.0.0.1', resolve));
    const { live } = await this.createAsOther({
      apiVersion: 'admissionregistration.k8s.io/v1',
      kind: 'MutatingWebhookConfiguration',
      webhooks: [
        {
          name: 'admit.example.test',
          clientConfig: { url: `https://127.0.0.1:${(webhook.address() as AddressInfo).port}`, caBundle: btoa(caPem) },
          objectSelector: { matchExpressions: [{ key: 'admit', operator: 'Exists' }] },
          rules: [{ apiGroups: ['*'], apiVersions: ['*'], operations: ['CREATE', 'UPDATE'], resources: ['*'] }],
          admissionReviewVersions: ['v1'],
          sideEffects: 'None',
          failurePolicy: 'Ignore',
        },
      ],
    });
    onTestFinished(async () => {
      await this.remove(live);
      webhook.closeAllConnections();
      webhook.close();
    });
    const tryOut = () => this.createAsOther(configMap({}, { labels: { admit: probe } }), { dryRun: true });
    await expect.poll(() => tryOut().then(() => isCalled)).toBe(true);
  }
}

/** One real API server for the tests around the call. */
export function useServer(version: '1.34' | '1.30' = '1.34'): Server {
  const server = new Server();
  const world = useClusters({ host: version === '1.34' ? {} : { version } });
  beforeAll(async () => {
    server.cluster = world.host.cluster;
    server.client = new ClusterClient(server.cluster);
    await server.createAsOther({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'default' } });
  });
  return server;
}

export function configMap(data: any, metadata: any = {}): any {
  return { apiVersion: 'v1', kind: 'ConfigMap', metadata, data };
}

export function deployment(container: any = {}, podSpec: any = {}, spec: any = {}): any {
  const containers = [{ name: 'app', image: 'example.test/app:1', ...container }];
  const template = { metadata: { labels: { app: 'a' } }, spec: { containers, ...podSpec } };
  return {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    spec: { selector: { matchLabels: { app: 'a' } }, template, ...spec },
  };
}

export const podOf = (workload: any): any => workload.spec.template.spec;
export const appOf = (workload: any): any => podOf(workload).containers[0];

const string = { type: 'string' };
const open = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };

/** A custom kind with each sort of value that a schema can describe. */
export const WIDGETS = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: 'widgets.example.test' },
  spec: {
    group: 'example.test',
    scope: 'Namespaced',
    names: { plural: 'widgets', kind: 'Widget' },
    versions: [
      {
        name: 'v1',
        served: true,
        storage: true,
        schema: {
          openAPIV3Schema: {
            type: 'object',
            properties: {
              extra: open,
              spec: {
                type: 'object',
                properties: {
                  free: open,
                  size: { 'x-kubernetes-int-or-string': true },
                  count: { type: 'integer' },
                  options: { type: 'object', properties: { a: string, b: string } },
                  map: { type: 'object', additionalProperties: string },
                  args: { type: 'array', items: string },
                  tags: { type: 'array', items: string, 'x-kubernetes-list-type': 'set' },
                  rules: {
                    type: 'array',
                    items: {
                      type: 'object',
                      properties: { a: string, b: string, mode: { ...string, default: 'auto' } },
                    },
                  },
                  parts: {
                    type: 'array',
                    'x-kubernetes-list-type': 'map',
                    'x-kubernetes-list-map-keys': ['name'],
                    items: { type: 'object', required: ['name'], properties: { name: string, a: string, b: string } },
                  },
                },
              },
            },
          },
        },
      },
    ],
  },
};

export function widget(spec: any, metadata: any = {}): any {
  return { apiVersion: 'example.test/v1', kind: 'Widget', metadata, spec };
}
