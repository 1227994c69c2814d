// The program under test, as processes that reach the clusters only through the proxies.
import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { parse as parseYaml } from 'yaml';
import { startCleanupProcess } from '../../src/sandbox/cleanup-process.js';
import { certificates, databases, KINDS, pluralOf, REPLACE_RULES, STILL } from './kinds.js';
import { HOST_NAMESPACE, TENANT } from './layout.js';
import { HOST_NAMESPACES } from './namespaces.js';
import { CERTIFICATE_NAME, FROM_HOST } from './sharing.js';
import { senderOf, SIDES, until, type Side, type Stage } from './stage.js';

export type Replica = ReturnType<typeof newReplica>;
export type Replicas = ReturnType<typeof newReplicas>;

export interface Deployment {
  /** The built program. */
  readonly program: string;
  /** More than one means leader election. */
  readonly replicas: number;
  readonly leaseSeconds?: number;
}

/** Short, so that a mute watch is noticed within a run. */
const WATCH_TIMEOUT = '8s';

export function configFor(
  { sandbox, proxies, layout }: Stage,
  name: string,
  { replicas, leaseSeconds = 15 }: Deployment,
) {
  const access = (side: Side) => {
    const kubeconfig = parseYaml(readFileSync(proxies[side].kubeconfig, 'utf8'));
    kubeconfig.users[0].user.token = name;
    return {
      kubeconfig: sandbox.addFile(`${name}-${side}.kubeconfig`, JSON.stringify(kubeconfig)),
      watchTimeout: WATCH_TIMEOUT,
    };
  };
  const tenant = {
    ...{ name: TENANT, ...access('virtual'), hostNamespace: HOST_NAMESPACE, preset: 'workloads' },
    ...{ apiAddress: '10.96.0.2:443', dnsService: `red/${STILL}` },
    toHost: {
      configmaps: { selector: { matchLabels: { mirrored: 'yes' } } },
      storageclasses: {},
      [databases.resource]: {},
      [certificates.resource]: {
        references: [
          { path: 'spec.secretName', resource: 'secrets', direction: 'fromHost', ownerAnnotation: CERTIFICATE_NAME },
        ],
      },
    },
    fromHost: FROM_HOST,
    ...(layout.hasHostNamespaces && { hostNamespaces: HOST_NAMESPACES }),
  };
  const config = {
    ...{ apiVersion: 'vcsync.io/v1alpha1', kind: 'Config', host: access('host') },
    ...{ tenants: [tenant], replaceRules: REPLACE_RULES },
    ...(replicas > 1 && { leaderElection: { leaseDuration: `${leaseSeconds}s` } }),
  };
  return sandbox.addFile(`${name}.json`, JSON.stringify(config));
}

function newReplica(stage: Stage, name: string, args: string[], onChange: (crash?: string) => void) {
  let running: { child: ChildProcess; exited: Promise<unknown>; messages: Set<string> } | undefined;
  return {
    name,
    pid: () => running?.child.pid,
    /** Since its last start. */
    hasLogged: (message: string) => running?.messages.has(message) ?? false,
    signal: (signal: NodeJS.Signals) => running?.child.kill(signal),
    start() {
      const child = spawn(process.execPath, args, { env: {}, stdio: ['ignore', 'ignore', 'pipe'] });
      const messages = new Set<string>();
      createInterface({ input: child.stderr }).on('line', (line) => {
        stage.trace(`  ${name}: ${line}`);
        if (line.startsWith('{') && line.endsWith('}')) messages.add(JSON.parse(line).msg);
      });
      const exited = once(child, 'close').then(([status]) => {
        if (running?.child === child) onChange(`${name} ended by itself, with status ${status}`);
      });
      running = { child, exited, messages };
      onChange();
    },
    async stop(signal: NodeJS.Signals) {
      const ending = running;
      running = undefined;
      ending?.child.kill(signal);
      await ending?.exited;
      onChange();
    },
  };
}

export function newReplicas(stage: Stage, deployment: Deployment, onCrash: (message: string) => void) {
  const cleanup = startCleanupProcess();
  const all: Replica[] = Array.from({ length: deployment.replicas }, (_, index) => {
    const name = `replica-${index + 1}`;
    return newReplica(stage, name, [deployment.program, 'run', '-c', configFor(stage, name, deployment)], (crash) => {
      cleanup.update({ pids: all.flatMap((replica) => replica.pid() ?? []), paths: [], directories: [] });
      if (crash) onCrash(crash);
    });
  });
  const watchesAll = ({ name }: Replica) =>
    SIDES.every((side) => {
      const watches = stage.proxies[side].openWatches((request) => senderOf(request) === name);
      return KINDS.every((kind) => watches.some(({ resource }) => resource === pluralOf(kind)));
    });
  const stop = async (signal: NodeJS.Signals) => Promise.all(all.map(async (replica) => replica.stop(signal)));
  return {
    all,
    /** Waits until a replica is watching every kind on both sides. */
    async serving(among = all) {
      let found: Replica | undefined;
      await until('a replica to serve the tenant', () => (found = among.find(watchesAll)) !== undefined);
      return found!;
    },
    stop,
    /** Waits until one has been over everything. */
    async start() {
      for (const replica of all) replica.start();
      await until('a replica to catch up', () => all.some((replica) => replica.hasLogged('caught up')));
    },
    async end() {
      await stop('SIGKILL');
      await cleanup.stop();
    },
  };
}
