// `npm run demo`: the built program against two real API servers, with the writes that their audit logs counted.
import { spawn, spawnSync, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import colors from 'picocolors';
import { readYamlFile } from '../src/yaml/documents.js';
import { connect } from '../src/kube/client/connect.js';
import type { KubeObject } from '../src/kube/object.js';
import { storageClasses } from '../src/mirror/kinds/storage/storage-classes.js';
import { startClusterPair, STORAGE_CLASS_CONFIG, SYNCER_USER } from '../src/sandbox/cluster-pair.js';
import { findPrograms } from '../src/sandbox/programs.js';

const PROGRAM = fileURLToPath(new URL('../dist/vcsync.js', import.meta.url));
const EXAMPLE = fileURLToPath(new URL('../config/examples/efs-storageclass.yaml', import.meta.url));
const { resource } = storageClasses;
const { env } = process;

const step = (text: string): void => console.log(`\n${colors.bold(text)}`);
const say = (text: string): void => console.log(text.trimEnd().replace(/^(?=.)/gm, '  '));

step('Starting a host and a tenant cluster (etcd and kube-apiserver, on loopback)');
const programs = await findPrograms({ env, progress: say });
const { sandbox, host, virtual } = await startClusterPair({ programs });
// The sandbox's own config also mirrors the ConfigMaps that every cluster starts with.
const config = sandbox.addFile('demo.yaml', STORAGE_CLASS_CONFIG);
const tenant = await connect({ label: 'the tenant cluster', kubeconfig: virtual.kubeconfig, env });
const admin = await connect({ label: 'the host', kubeconfig: host.kubeconfig, env });
let syncer: ChildProcess | undefined;
const counted = new Map([host, virtual].map((cluster) => [cluster, 0]));

async function startSyncer(): Promise<void> {
  const child = spawn(process.execPath, [PROGRAM, 'run', '-c', config], { stdio: ['ignore', 'inherit', 'pipe'] });
  syncer = child;
  let log = '';
  for await (const line of createInterface({ input: child.stderr })) {
    if (line.includes('"caught up"')) return;
    log += `${line}\n`;
  }
  throw new Error(`vcsync run ended early:\n${log}`);
}

async function killSyncer(): Promise<void> {
  if (syncer?.kill('SIGKILL')) await once(syncer, 'close');
}

function command(name: string, file: string): void {
  const { stdout, stderr, status } = spawnSync(process.execPath, [PROGRAM, name, '-c', file], {
    encoding: 'utf8',
    env: { ...env, FORCE_COLOR: colors.isColorSupported ? '1' : '0' },
  });
  say(`$ vcsync ${name}\n${stdout}${stderr}(exit status ${String(status)})`);
}

/** Shows the syncer's writes since the last call, and returns their number. */
async function showWrites(): Promise<number> {
  let total = 0;
  for (const [cluster, earlier] of counted) {
    const writes = (await cluster.writes(SYNCER_USER)).slice(earlier);
    counted.set(cluster, earlier + writes.length);
    total += writes.length;
    say(`writes that ${cluster.name}'s API server counted: ${colors.bold(writes.length)}`);
    for (const { dryRun, verb, resource: plural, name = '' } of writes)
      say(colors.dim(`  ${dryRun ? 'dry-run ' : ''}${verb} ${plural} ${name}`));
  }
  return total;
}

async function showCopy(): Promise<void> {
  const copy = await admin.get(resource, { name: 'efs' });
  say(`on the host: uid ${copy?.metadata.uid ?? 'none'}, labels ${JSON.stringify(copy?.metadata.labels)}`);
  say(`             parameters ${JSON.stringify(copy?.parameters)}`);
}

try {
  step(
    "1. The tenant creates a StorageClass with gid: '' and uid: '', and vcsync copies it. vcsync keeps its record in a Secret",
  );
  const efs = (await readYamlFile(EXAMPLE))[0]?.value as KubeObject;
  const { uid = '' } = (await tenant.create(resource, efs)).metadata;
  await startSyncer();
  await showWrites();
  await showCopy();

  step('2. kill -9, and a restart with nothing changed');
  await killSyncer();
  await startSyncer();
  if ((await showWrites()) > 0) throw new Error('the restart sent a write');

  step('3. kill -9, the tenant adds a label while vcsync is down, and a restart');
  await killSyncer();
  const labels = { tier: 'gold' };
  await tenant.patch(resource, efs.metadata, { metadata: { labels } });
  await startSyncer();
  await showWrites();
  await showCopy();

  step(
    '4. The tenant re-creates the StorageClass with another gid. Under a `block` rule, the plan says why it is blocked',
  );
  await killSyncer();
  await tenant.delete(resource, efs.metadata, { uid });
  await tenant.create(resource, {
    ...efs,
    metadata: { ...efs.metadata, labels },
    parameters: { ...(efs.parameters as object), gid: '1000' },
  });
  const withRule = (strategy: string): string =>
    sandbox.addFile(
      `${strategy}.yaml`,
      `${STORAGE_CLASS_CONFIG}replaceRules:\n  - { match: { kind: StorageClass }, strategy: ${strategy} }\n`,
    );
  command('plan', withRule('block'));

  step('5. Under a `recreate` rule: the plan, and the replace');
  const recreate = withRule('recreate');
  command('plan', recreate);
  command('sync', recreate);
  await showCopy();
} finally {
  await killSyncer();
  tenant.close();
  admin.close();
  await sandbox.stop();
}
