// Runs the suite in test/node, on a node of its own or on the cluster that KUBECONFIG names.
//
//   npm run test:node [-- VITEST_ARGUMENTS]
//   npx tsx hack/node/node.ts up|reload|test|down WORK    the same in steps, to keep a node between runs
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, mkdirSync, mkdtempSync, openSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { installWithConda, type CondaPackages } from '../../src/sandbox/install/conda.js';
import { directoriesOf, executablesIn } from '../../src/sandbox/install/search.js';
import { RESTIC } from '../../test/support/restic-server.js';

const HERE = dirname(fileURLToPath(import.meta.url));
const VITEST = [join(HERE, '../../node_modules/vitest/vitest.mjs'), 'run', '--config', 'vitest.node.config.ts'];

// `npm test` uses the first two cache entries too.
const KUBERNETES: CondaPackages = {
  name: 'kubernetes-1.34.3',
  packages: ['kubernetes-server=1.34.3', 'kubernetes-client=1.34.3', 'etcd=3.4.16'],
  programs: 'etcd kube-apiserver kube-controller-manager kube-scheduler kubelet kube-proxy kubectl'.split(' '),
};
const HELM: CondaPackages = { name: 'helm-4.2.0', packages: ['kubernetes-helm=4.2.0'], programs: ['helm'] };
const COREDNS: CondaPackages = { name: 'coredns-1.8.4', packages: ['coredns=1.8.4'], programs: ['coredns'] };
const NODEJS: CondaPackages = { name: 'nodejs-24', packages: ['nodejs=24'], programs: ['node'] };

const stop = new AbortController();
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => stop.abort());
const say = (text: string): void => console.error(`test:node: ${text}`);

/** Runs a program to its end. An interrupt ends its whole process group. */
async function run([program = '', ...args]: string[], options: { env?: object; log?: string } = {}): Promise<void> {
  stop.signal.throwIfAborted();
  const output = options.log === undefined ? 'inherit' : openSync(options.log, 'w');
  const env = { ...process.env, ...options.env };
  const child = spawn(program, args, { env, stdio: ['ignore', output, output], detached: true });
  const interrupt = (): void => {
    if (child.pid !== undefined) process.kill(-child.pid);
  };
  stop.signal.addEventListener('abort', interrupt);
  const [status] = (await once(child, 'exit')) as [number | null];
  stop.signal.removeEventListener('abort', interrupt);
  if (status === 0) return;
  if (options.log !== undefined) console.error(readFileSync(options.log, 'utf8').slice(-4000));
  throw new Error(`${[program, ...args].join(' ')} failed`);
}

const install = async (set: CondaPackages): Promise<string> =>
  installWithConda(set, { env: process.env, progress: say, signal: stop.signal });

async function buildImages(work: string): Promise<void> {
  say('building the images');
  await run([join(HERE, 'images.sh'), work], { log: join(work, 'images.log') });
}

async function up(work: string): Promise<void> {
  const { status, stdout } = spawnSync(join(HERE, 'can-host.sh'), { encoding: 'utf8' });
  if (status !== 0) throw new Error(`this machine cannot host a node: ${stdout.trim()}`);
  await run([join(HERE, 'packages.sh'), 'check']);
  mkdirSync(join(work, 'bin'), { recursive: true });
  chmodSync(work, 0o755);
  for (const set of [KUBERNETES, HELM, COREDNS]) {
    const folder = await install(set);
    for (const program of set.programs) symlinkSync(join(folder, program), join(work, 'bin', program));
  }
  // The tests run inside the node, from where no package can be fetched.
  await install(RESTIC);
  symlinkSync(dirname(await install(NODEJS)), join(work, 'nodejs'));
  await buildImages(work);
  say(`starting the node in ${work}`);
  await run([join(HERE, 'up.sh'), work]);
}

/** Builds vcsync's image again, for Pods that start from now on. */
async function reload(work: string): Promise<void> {
  await buildImages(work);
  await run([join(work, 'enter'), 'ctr', '-n', 'k8s.io', 'images', 'import', join(work, 'images/vcsync.tar')]);
}

async function test(work: string, args: string[]): Promise<void> {
  const env = {
    VCSYNC_TEST_IMAGE: 'localhost/vcsync:test',
    VCSYNC_TEST_BUSYBOX: 'localhost/busybox:test',
    VCSYNC_TEST_AUDIT_LOG: join(work, 'log/audit.log'),
  };
  await run([join(work, 'enter'), process.execPath, ...VITEST, ...args], { env });
}

function down(work: string): void {
  if (spawnSync(join(HERE, 'down.sh'), [work], { stdio: 'inherit' }).status !== 0) throw new Error('down.sh failed');
}

async function testOnOwnNode(args: string[]): Promise<void> {
  const work = mkdtempSync(join(tmpdir(), 'vcsync-node-'));
  try {
    await up(work);
    await test(work, args);
  } finally {
    down(work);
    rmSync(work, { recursive: true, force: true });
  }
}

async function testOnNamedCluster(args: string[]): Promise<void> {
  // Requiring this variable too prevents the suite from running by accident on the cluster that KUBECONFIG names.
  if (!process.env.VCSYNC_TEST_IMAGE) {
    throw new Error('KUBECONFIG is set: set VCSYNC_TEST_IMAGE to an image that its cluster can run, or unset it');
  }
  const folders = directoriesOf(process.env.PATH);
  if (executablesIn(folders, 'helm').length === 0) folders.push(await install(HELM));
  if (executablesIn(folders, 'kubectl').length === 0) folders.push(await install(KUBERNETES));
  await run([process.execPath, ...VITEST, ...args], { env: { PATH: folders.join(delimiter) } });
}

const args = process.argv.slice(2);
const step = new Map(Object.entries({ up, reload, test, down })).get(args[0] ?? '');
try {
  if (step && args[1] === undefined) throw new Error(`usage: node.ts ${args[0] ?? ''} WORK`);
  if (step) await step(resolve(args[1] ?? ''), args.slice(2));
  else await (process.env.KUBECONFIG ? testOnNamedCluster(args) : testOnOwnNode(args));
} catch (error) {
  say(stop.signal.aborted ? 'interrupted' : (error as Error).message);
  process.exitCode = 1;
}
