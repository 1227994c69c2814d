import { execFileSync } from 'node:child_process';
import { parseAllDocuments } from 'yaml';
import type { KubeObject } from '../../src/kube/object.js';
import type { Programs } from '../../src/sandbox/programs.js';
import { startSandbox, type Sandbox } from '../../src/sandbox/sandbox.js';
import { BareClient, inParallel } from './bare-client.js';
import { RELEASES, settingsName } from './chart-pods.js';
import { configMap, podOf, secret, service, type PodVariety } from './objects.js';
import { Syncer } from './syncer.js';

const USER = 'vcsync';

export const pathOf = (namespace: string, plural: string): string => `/api/v1/namespaces/${namespace}/${plural}`;

export interface BenchClustersOptions {
  readonly programs: Programs;
  /** The built `vcsync.js` to measure. */
  readonly program: string;
  /** Flags for the `node` process that runs the syncer. */
  readonly nodeFlags: readonly string[];
}

interface SeededObjects {
  readonly configMaps?: number;
  readonly services?: number;
  readonly pods?: number;
  /** With a variety, the namespace gets what such Pods refer to, even if it gets no Pod yet. */
  readonly variety?: PodVariety | undefined;
}

/** A new host and a new virtual cluster for one benchmark. */
export class BenchClusters {
  private readonly syncers: Syncer[] = [];
  private files = 0;
  private writes = 0;

  private constructor(
    readonly sandbox: Sandbox,
    readonly host: BareClient,
    readonly virtual: BareClient,
    readonly kubeconfigs: Record<'host' | 'virtual', string>,
    private readonly options: BenchClustersOptions,
  ) {}

  static async use<T>(options: BenchClustersOptions, work: (clusters: BenchClusters) => Promise<T>): Promise<T> {
    const sandbox = await startSandbox(options);
    const add = async (name: string): Promise<[BareClient, string]> => {
      const plane = await sandbox.addCluster({ name });
      return [await BareClient.to(plane), await plane.kubeconfigFor(USER, { groups: ['system:masters'] })];
    };
    const [host, virtual] = await Promise.all([add('host'), add('virtual')]);
    const clusters = new BenchClusters(sandbox, host[0], virtual[0], { host: host[1], virtual: virtual[1] }, options);
    try {
      return await work(clusters);
    } finally {
      await Promise.all(clusters.syncers.map(async (syncer) => syncer.stop()));
      for (const bare of [clusters.host, clusters.virtual]) bare.close();
      await sandbox.stop();
    }
  }

  async namespace(on: BareClient, name: string): Promise<void> {
    await on.send('POST', '/api/v1/namespaces', { metadata: { name } });
    await on.send('POST', pathOf(name, 'serviceaccounts'), { metadata: { name: 'default' } });
  }

  /** Fills a new namespace of the virtual cluster. Its objects are labelled with its name. */
  async seed(namespace: string, { configMaps = 0, pods = 0, services = 0, variety }: SeededObjects): Promise<void> {
    const { virtual } = this;
    const post = async (plural: string, object: object) => virtual.send('POST', pathOf(namespace, plural), object);
    await this.namespace(virtual, namespace);
    if (pods > 0 || variety) await post('configmaps', configMap(namespace, 'kube-root-ca.crt'));
    await inParallel(variety === 'varied' ? RELEASES : 0, async (release) => {
      await post('configmaps', configMap(namespace, settingsName(release)));
      await post('secrets', secret(namespace, settingsName(release)));
    });
    await inParallel(configMaps, async (index) => post('configmaps', configMap(namespace, `config-${index}`)));
    await inParallel(services, async (index) => post('services', service(namespace, `service-${index}`)));
    await inParallel(pods, async (index) => post('pods', podOf(variety ?? 'uniform', namespace, index)));
  }

  /** Without its DNS Service, each of a tenant's Pods costs a warning Event. */
  async seedDns(): Promise<void> {
    await this.virtual.send('POST', pathOf('kube-system', 'services'), service('dns', 'kube-dns'));
  }

  /**
   * Creates a host namespace, and returns a tenant's config entry. With the preset `none`, it mirrors the ConfigMaps of
   * the namespace `from`.
   */
  async tenant(name: string, preset: 'none' | 'workloads', from = name): Promise<object> {
    await this.namespace(this.host, name);
    const toHost = { configmaps: preset === 'none' ? { selector: { matchLabels: { of: from } } } : { all: true } };
    return {
      name,
      kubeconfig: this.kubeconfigs.virtual,
      hostNamespace: name,
      apiAddress: '10.96.4.2:443',
      preset,
      toHost,
    };
  }

  file(content: object): string {
    return this.sandbox.addFile(`${this.files++}.json`, JSON.stringify(content));
  }

  run(tenants: readonly object[], rest: object = {}): Syncer {
    const syncer = new Syncer(['run', '-c', this.config(tenants, rest)], this.options);
    this.syncers.push(syncer);
    return syncer;
  }

  /** Returns the config's `host` key for a user who has only the RBAC permissions that `vcsync rbac` prints. */
  async leastPermissions(tenants: readonly object[], rest: object): Promise<object> {
    const args = [this.options.program, 'rbac', '--user', 'least', '-c', this.config(tenants, rest)];
    for (const document of parseAllDocuments(execFileSync(process.execPath, args, { encoding: 'utf8' }))) {
      const object = document.toJS() as KubeObject;
      const place = object.metadata.namespace === undefined ? '' : `/namespaces/${object.metadata.namespace}`;
      await this.host.send('POST', `/apis/${object.apiVersion}${place}/${object.kind.toLowerCase()}s`, object);
    }
    return { host: { kubeconfig: await this.host.plane.kubeconfigFor('least') } };
  }

  private config(tenants: readonly object[], rest: object): string {
    const host = { kubeconfig: this.kubeconfigs.host };
    return this.file({ apiVersion: 'vcsync.io/v1alpha1', kind: 'Config', host, tenants, ...rest });
  }

  /** Counts the syncer's writes since the last call, including dry runs, from both servers' audit logs. */
  async newWrites(): Promise<number> {
    const before = this.writes;
    this.writes = (await this.host.plane.writes(USER)).length + (await this.virtual.plane.writes(USER)).length;
    return this.writes - before;
  }
}
