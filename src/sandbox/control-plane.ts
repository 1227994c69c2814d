import { truncate } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { AUDIT_POLICY, type AuditedWrite, AuditLog } from './audit.js';
import { SandboxUsageError } from './errors.js';
import type { Etcd, EtcdBackup } from './etcd.js';
import { apiServerFlags, type ClusterFiles, controllerManagerFlags } from './flags.js';
import { formatKubeconfig } from '../kube/auth/format-kubeconfig.js';
import { type InMemoryAuthority, createAuthority } from '../pki/in-memory-authority.js';
import type { KeyPair } from '../pki/issuer.js';
import { newEcdsaKey } from '../pki/keys.js';
import { freePort, retryingPortRaces } from './ports.js';
import { type RunningProcess, type StopSignal, untilReady } from './process.js';
import type { Programs } from './programs.js';
import { answersOk, type TlsEndpoint } from './request.js';
import type { Workspace } from './workspace.js';

export type { AuditedWrite } from './audit.js';

export interface ClusterOptions {
  /** A DNS label, unique in the sandbox. */
  name: string;
  /** The default is the sandbox's programs. */
  programs?: Programs;
  /** `true` runs the default controllers; a list is the value of `--controllers`. */
  controllerManager?: boolean | string[];
  /** Default: 10.96.0.0/16. */
  serviceCidr?: string;
  /** Extra flags for the API server. They come last, so they override the others. */
  flags?: string[];
}

/** One API server, and its controller manager if it has one. */
export interface ControlPlane {
  readonly name: string;
  readonly url: string;
  readonly caPem: string;
  /** The path of a kubeconfig for the user `admin`, in `system:masters`. */
  readonly kubeconfig: string;
  /** Issues a client certificate. With no groups, the user has only the permissions that RBAC bindings give it. */
  credentialsFor(user: string, groups?: string[]): Promise<KeyPair>;
  /**
   * Writes a kubeconfig, and returns its path. `server` replaces the cluster's URL, for example with that of a proxy.
   */
  kubeconfigFor(user: string, options?: { groups?: string[]; server?: string }): Promise<string>;
  /**
   * The user's writes since the cluster was added, oldest first, from the server's own audit log. Every request that
   * was answered before the call is there. Stops and wipes do not clear it. Rejects if the user has sent a patch that
   * is not JSON, which the server cannot log.
   */
  writes(user: string): Promise<AuditedWrite[]>;
  /** Stops the control plane. The default signal is SIGKILL, which loses nothing because the data is in etcd. */
  stop(signal?: StopSignal): Promise<void>;
  /** Starts the control plane again, on the same port and with the same data. Does nothing if it is running. */
  start(): Promise<void>;
  /** Restarts the control plane with no data, at the same address and with the same credentials. */
  wipe(): Promise<void>;
  /** Reads everything that the cluster has stored in etcd. */
  backUp(): Promise<EtcdBackup>;
  /** Stores the objects of a backup, which may be another cluster's, with their UIDs. Other objects stay. */
  restore(backup: EtcdBackup): Promise<void>;
  /** Returns to the cluster's own backup without a restart. Other objects go, and `writes` starts again from nothing. */
  resetTo(backup: EtcdBackup): Promise<void>;
}

/** What the clusters of a sandbox share. */
export interface SandboxResources {
  readonly workspace: Workspace;
  readonly etcd: Etcd;
  readonly programs: Programs;
  /** Called when a process exits unexpectedly after it became ready. */
  readonly onCrash: (running: RunningProcess) => void;
}

const MASTERS = ['system:masters'];

export async function startControlPlane(resources: SandboxResources, options: ClusterOptions): Promise<ControlPlane> {
  const programs = options.programs ?? resources.programs;
  if (options.controllerManager && programs.controllerManager === undefined) {
    throw new SandboxUsageError(`${options.name} needs kube-controller-manager; ask findPrograms for it`);
  }
  const authority = await createAuthority(options.name);
  const files = await storeFiles(resources.workspace, options.name, authority);
  const admin = await authority.issueClient('admin', MASTERS);
  return retryingPortRaces(async () => {
    const setup = { authority, admin, files, port: await freePort() };
    const cluster = new LocalControlPlane({ ...resources, programs }, options, setup);
    await cluster.open();
    return cluster;
  });
}

async function storeFiles(workspace: Workspace, name: string, authority: InMemoryAuthority): Promise<ClusterFiles> {
  const store = (file: string, content: string): string =>
    workspace.writeStateFile(join('clusters', name, file), content);
  const serving = await authority.issueServing(['kubernetes.default.svc', 'kubernetes.default.svc.cluster.local']);
  const ca = store('ca.crt', authority.caPem);
  return {
    directory: dirname(ca),
    ca,
    servingCert: store('serving.crt', serving.certPem),
    servingKey: store('serving.key', serving.keyPem),
    signingKey: store('service-accounts.key', newEcdsaKey()),
    auditPolicy: store('audit-policy.json', JSON.stringify(AUDIT_POLICY)),
    auditLog: store('audit.log', ''),
  };
}

/** The settings that stay the same across restarts and wipes. */
interface ControlPlaneSetup {
  readonly authority: InMemoryAuthority;
  readonly admin: KeyPair;
  readonly files: ClusterFiles;
  readonly port: number;
}

class LocalControlPlane implements ControlPlane {
  readonly name: string;
  readonly url: string;
  readonly caPem: string;
  kubeconfig = '';
  readonly #admin: TlsEndpoint;
  readonly #etcdPrefix: string;
  #audit: AuditLog;
  #apiServer: RunningProcess | undefined;
  #controllerManager: RunningProcess | undefined;
  #kubeconfigCount = 0;
  #lastChange: Promise<void> = Promise.resolve();

  constructor(
    private readonly resources: SandboxResources,
    private readonly options: ClusterOptions,
    private readonly setup: ControlPlaneSetup,
  ) {
    this.name = options.name;
    this.url = `https://127.0.0.1:${setup.port}`;
    this.caPem = setup.authority.caPem;
    this.#admin = { url: this.url, caPem: this.caPem, ...setup.admin };
    this.#audit = new AuditLog(setup.files.auditLog, this.#logOf('kube-apiserver'));
    this.#etcdPrefix = `/${options.name}`;
  }

  /**
   * Starts the control plane for the first time. The kubeconfig is written only when the server responds on its port.
   */
  async open(): Promise<void> {
    try {
      await this.#start();
      const content = formatKubeconfig(this.name, 'admin', this.#admin);
      this.kubeconfig = this.resources.workspace.writeUserFile(`${this.name}.kubeconfig`, content);
    } catch (error) {
      await this.#stop();
      throw error;
    }
  }

  credentialsFor(user: string, groups?: string[]): Promise<KeyPair> {
    return this.setup.authority.issueClient(user, groups);
  }

  async kubeconfigFor(user: string, { groups, server }: { groups?: string[]; server?: string } = {}): Promise<string> {
    const endpoint = { url: server ?? this.url, caPem: this.caPem, ...(await this.credentialsFor(user, groups)) };
    const file = `${user.replace(/[^\w-]/g, '_').slice(0, 60)}-${++this.#kubeconfigCount}.kubeconfig`;
    return this.resources.workspace.writeStateFile(
      join('clusters', this.name, file),
      formatKubeconfig(this.name, user, endpoint),
    );
  }

  async writes(user: string): Promise<AuditedWrite[]> {
    // Make a round trip first, in case a client acted on a response before the server had finished and audited it.
    if (this.#apiServer) await answersOk(this.#admin, '/livez/ping');
    return this.#audit.writes(user);
  }

  stop(signal?: StopSignal): Promise<void> {
    return this.#serialized(() => this.#stop(signal));
  }

  start(): Promise<void> {
    return this.#serialized(() => retryingPortRaces(() => this.#start()));
  }

  wipe(): Promise<void> {
    return this.#serialized(async () => {
      await this.#stop();
      await this.resources.etcd.erase(this.#etcdPrefix);
      await retryingPortRaces(() => this.#start());
    });
  }

  backUp(): Promise<EtcdBackup> {
    return this.resources.etcd.read(this.#etcdPrefix);
  }

  restore(backup: EtcdBackup): Promise<void> {
    return this.resources.etcd.write(this.#etcdPrefix, backup);
  }

  async resetTo(backup: EtcdBackup): Promise<void> {
    await this.resources.etcd.erase(this.#etcdPrefix, backup);
    const stored = await this.backUp();
    await this.restore(new Map([...backup].filter(([key, value]) => stored.get(key) !== value)));
    await truncate(this.setup.files.auditLog);
    this.#audit = new AuditLog(this.setup.files.auditLog, this.#logOf('kube-apiserver'));
  }

  #logOf(component: string): string {
    return join(this.setup.files.directory, `${component}.log`);
  }

  #serialized(change: () => Promise<void>): Promise<void> {
    return (this.#lastChange = this.#lastChange.then(change, change));
  }

  async #stop(signal?: StopSignal): Promise<void> {
    const [controllerManager, apiServer] = [this.#controllerManager, this.#apiServer];
    this.#controllerManager = this.#apiServer = undefined;
    await controllerManager?.stop();
    await apiServer?.stop(signal);
  }

  async #start(): Promise<void> {
    this.#apiServer ??= await this.#startApiServer();
    this.#controllerManager ??= await this.#startControllerManager();
  }

  #startApiServer(): Promise<RunningProcess> {
    const { files, port } = this.setup;
    const { serviceCidr = '10.96.0.0/16', flags = [] } = this.options;
    const args = [
      ...apiServerFlags(files, { port, etcdPrefix: this.#etcdPrefix, serviceCidr }),
      ...this.resources.etcd.clientFlags,
      ...flags,
    ];
    return this.#launch('kube-apiserver', this.resources.programs.apiServer, args, () =>
      answersOk(this.#admin, '/readyz', '/api/v1/namespaces/default', '/api/v1/namespaces/kube-system'),
    );
  }

  async #startControllerManager(): Promise<RunningProcess | undefined> {
    const wanted = this.options.controllerManager;
    const program = this.resources.programs.controllerManager;
    if (!wanted || program === undefined) return undefined;
    const args = controllerManagerFlags(this.setup.files, {
      kubeconfig: await this.kubeconfigFor('system:kube-controller-manager', { groups: MASTERS }),
      controllers: wanted === true ? ['*'] : wanted,
    });
    // The controller manager has no health endpoint here. Wait for the default ServiceAccount, which Pods need.
    return this.#launch('kube-controller-manager', program, args, async (running) =>
      wanted === true
        ? answersOk(this.#admin, '/api/v1/namespaces/default/serviceaccounts/default')
        : /Started controller|Caches are synced/.test(await running.log()),
    );
  }

  async #launch(
    component: string,
    program: string,
    args: readonly string[],
    isReady: (running: RunningProcess) => Promise<boolean>,
  ): Promise<RunningProcess> {
    const { workspace, onCrash } = this.resources;
    const running = workspace.spawn({
      title: `${component} of ${this.name}`,
      program,
      args,
      // Less frequent garbage collection uses more memory, but makes the start faster.
      env: { GOGC: '200' },
      logFile: this.#logOf(component),
    });
    await untilReady(running, () => isReady(running), workspace.signal);
    void running.ended.then(() => {
      if (running === this.#apiServer) this.#apiServer = undefined;
      else if (running === this.#controllerManager) this.#controllerManager = undefined;
      else return;
      onCrash(running);
    });
    return running;
  }
}
