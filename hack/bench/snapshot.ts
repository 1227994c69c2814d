// The time and memory of `vcsync snapshot create` and `restore`. It needs a real node, so it is not part of `npm run bench`:
//
//   npx tsx hack/node/node.ts up WORK
//   WORK/enter env VCSYNC_TEST_IMAGE=localhost/vcsync:test npx tsx hack/bench/snapshot.ts [MIB...]
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { cpus, tmpdir, totalmem } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { VCSYNC } from '../../test/node/programs.js';
import { startRepositoryServer } from '../../test/node/repository-server.js';
import { IMAGE, tenantNamed, uniqueName } from '../../test/node/tenant.js';
import { figure, type Figure } from './figures.js';

const SIZES_MIB = process.argv.length > 2 ? process.argv.slice(2).map(Number) : [100, 1024];
const SAMPLE_INTERVAL_MS = 100;
const WRITER = 'files-0';

const folder = mkdtempSync(join(tmpdir(), 'vcsync-bench-'));
const tenant = tenantNamed(uniqueName('bench'), folder);
const inTenant = tenant.in('default');
const server = await startRepositoryServer();

/** Returns an empty string for a process that has ended. */
function statusOf(pid: number | string): string {
  try {
    return readFileSync(`/proc/${pid}/status`, 'utf8');
  } catch {
    return '';
  }
}

const peakMiBIn = (status: string): number => Number(/VmHWM:\s*(\d+)/.exec(status)?.[1] ?? 0) / 1024;

/** The node's processes, those of its Pods included, are visible here. */
function resticPeakMiB(): number {
  const statuses = readdirSync('/proc').flatMap((entry) => (/^\d+$/.test(entry) ? statusOf(entry) : []));
  return Math.max(0, ...statuses.filter((status) => status.startsWith('Name:\trestic\n')).map(peakMiBIn));
}

async function measure(what: string, args: string[]): Promise<{ figures: Figure[]; stdout: string }> {
  const [node = '', ...program] = VCSYNC;
  const target = [tenant.name, '-n', tenant.name, '--repository=repository'];
  const startMs = performance.now();
  const child = spawn(node, [...program, 'snapshot', ...args, ...target], { stdio: ['ignore', 'pipe', 'inherit'] });
  let [commandMiB, resticMiB] = [0, 0];
  const sampling = setInterval(() => {
    commandMiB = Math.max(commandMiB, peakMiBIn(statusOf(child.pid ?? '')));
    resticMiB = Math.max(resticMiB, resticPeakMiB());
  }, SAMPLE_INTERVAL_MS);
  const [stdout] = await Promise.all([text(child.stdout), once(child, 'close')]);
  clearInterval(sampling);
  if (child.exitCode !== 0) throw new Error(`${what} failed`);
  const figures = [
    figure(`${what}: seconds`, (performance.now() - startMs) / 1000),
    figure(`${what}: peak MiB of vcsync`, commandMiB),
    figure(`${what}: peak MiB of restic`, resticMiB),
  ];
  return { figures, stdout };
}

async function create(what: string): Promise<Figure[]> {
  const { figures, stdout } = await measure(what, ['create', '-o', 'json']);
  return [...figures, figure(`${what}: KiB added`, (JSON.parse(stdout) as { addedBytes: number }).addedBytes / 1024)];
}

/** Runs a script in the Pod that has the volume. A restore ends a forwarded port's connections, so it connects anew. */
async function inVolume(script: string): Promise<string> {
  const forwarding = await tenant.connect();
  try {
    await inTenant.run('wait', '--for=create', '--timeout=240s', `pod/${WRITER}`);
    await inTenant.ready(WRITER);
    return await inTenant.exec(WRITER, 'sh', '-ec', `cd /data; ${script}`);
  } finally {
    await forwarding.stop();
  }
}

async function install(): Promise<void> {
  // The Job that reads a volume runs as root.
  const labels = { 'pod-security.kubernetes.io/enforce': 'baseline' };
  await tenant.host.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: tenant.name, labels } });
  await tenant.install({});
  const container = {
    name: 'main',
    image: IMAGE,
    command: ['sleep', 'infinity'],
    volumeMounts: [{ name: 'data', mountPath: '/data' }],
  };
  const claimSpec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '10Gi' } } };
  const forwarding = await tenant.connect();
  await inTenant
    .create({
      apiVersion: 'apps/v1',
      kind: 'StatefulSet',
      metadata: { name: 'files' },
      spec: {
        selector: { matchLabels: { app: 'files' } },
        template: {
          metadata: { labels: { app: 'files' } },
          spec: { terminationGracePeriodSeconds: 1, securityContext: { fsGroup: 1000 }, containers: [container] },
        },
        volumeClaimTemplates: [{ metadata: { name: 'data' }, spec: claimSpec }],
      },
    })
    .finally(forwarding.stop);
}

/** The data is random, in files of 4 MiB, so restic can neither compress it nor find it in the repository. */
async function measureSize(sizeMiB: number): Promise<Figure[]> {
  await server.createSecret(tenant.name, 'repository', server.variables(`size-${sizeMiB}`));
  const digest = 'cat file-* | sha256sum';
  const written = await inVolume(
    `rm -f file-*; head -c ${sizeMiB}M /dev/urandom | split -b 4M -a 4 - file-; ${digest}`,
  );
  const figures = [...(await create('first create')), ...(await create('second create'))];
  await inVolume('rm file-*');
  const restore = await measure('restore', ['restore', '--id=latest', '--yes']);
  if ((await inVolume(digest)) !== written) throw new Error('the restored files differ from those that were written');
  return [...figures, ...restore.figures];
}

const results: Record<string, Figure[]> = {};
try {
  await install();
  for (const sizeMiB of SIZES_MIB) {
    const name = `snapshot-${sizeMiB}`;
    const figures = (results[name] = await measureSize(sizeMiB));
    for (const { what, value } of figures)
      console.error(`${name.padEnd(16)} ${what.padEnd(36)} ${value.toFixed(1).padStart(10)}`);
  }
} finally {
  const machine = { cpu: cpus()[0]?.model, cores: cpus().length, memoryGiB: Math.round(totalmem() / 2 ** 30) };
  console.log(JSON.stringify({ machine, node: process.version, results }));
  await server.stop();
  await tenant.remove();
  rmSync(folder, { recursive: true });
}
