// `npm run test:package`: installs the package outside the checkout, from a tarball and from git, on each supported
// Node, and has every installation sync between real API servers.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { cpSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, delimiter, dirname, join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { installWithConda } from '../../src/sandbox/install/conda.js';
import { startClusterPair } from '../../src/sandbox/cluster-pair.js';
import { findPrograms } from '../../src/sandbox/programs.js';
import { apiOf } from '../support/api.js';

const NODE_VERSIONS = [20, 24];
const CHECKOUT = resolve(import.meta.dirname, '../..');
// `npm run` exports its settings, and puts the checkout's own programs on PATH.
const env = Object.fromEntries(
  Object.entries(process.env).filter(([key]) => !/^npm_(package|lifecycle|config_(local_)?prefix)/.test(key)),
);
const PATH = (process.env.PATH ?? '').split(delimiter).filter((folder) => !folder.includes('node_modules'));

function runner(nodeFolder: string, cwd: string) {
  mkdirSync(cwd, { recursive: true });
  const options = { cwd, env: { ...env, PATH: [nodeFolder, ...PATH].join(delimiter) }, stdio: 'pipe' } as const;
  return (program: string, ...args: string[]) => execFileSync(program, args, { ...options, encoding: 'utf8' });
}

async function folderOfNode(major: number): Promise<string> {
  if (process.versions.node.startsWith(`${major}.`)) return dirname(process.execPath);
  const node = { name: `nodejs-${major}`, packages: [`nodejs=${major}`], programs: ['node'] };
  return installWithConda(node, { env, progress: console.log });
}

/** The tarball, and a repository of the files as they are now, committed or not. */
function publish(folder: string): { tarball: string; repository: string } {
  const here = dirname(process.execPath);
  runner(here, CHECKOUT)('npm', 'pack', '--pack-destination', folder);
  const tarball = join(
    folder,
    readdirSync(folder).find((name) => name.endsWith('.tgz'))!,
  );
  const files = runner(here, folder)('tar', '-tzf', tarball).trim().split('\n');
  const expected =
    /^package\/(package\.json|README\.md|LICENSE.*|config\/.*|docs\/.*\.md|dist\/.*(\.js|\.d\.ts|LICENSES\.txt))$/;
  assert.deepEqual(
    files.filter((file) => !expected.test(file)),
    [],
  );

  const clone = join(folder, 'repository');
  cpSync(CHECKOUT, clone, {
    recursive: true,
    filter: (path) => !['.git', 'node_modules', 'dist'].includes(basename(path)),
  });
  const git = (...args: string[]) =>
    runner(here, clone)('git', '-c', 'user.name=t', '-c', 'user.email=t@example.com', ...args);
  git('init');
  git('add', '.');
  git('commit', '--no-gpg-sign', '-m', 'The package');
  return { tarball, repository: `git+${pathToFileURL(clone).href}` };
}

const programs = await findPrograms({ env, progress: console.log });
const { sandbox, config, ...planes } = await startClusterPair({ programs });

/** `vcsync` runs one installation. */
async function expectSync(label: string, vcsync: (...args: string[]) => string): Promise<void> {
  // An install blocks this process, so it would not notice that a server has closed an earlier connection.
  const [host, virtual] = await Promise.all([apiOf(planes.host), apiOf(planes.virtual)]);
  const name = label.replaceAll(' ', '-');
  await virtual.create({
    apiVersion: 'storage.k8s.io/v1',
    kind: 'StorageClass',
    metadata: { name },
    provisioner: `a.io/${name}`,
  });
  const sync = () => JSON.parse(vcsync('sync', '-c', config, '-o', 'json')).changes;
  assert.ok(sync().some(({ action, source }: any) => action === 'create' && source.name === name));
  assert.ok((await host.list('sc')).some(({ provisioner }) => provisioner === `a.io/${name}`));
  assert.deepEqual(sync(), []);
  // A file of this size is parsed in the worker thread, which is a file of its own in the package.
  const manifest = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name }, data: { a: 'x'.repeat(100_000) } };
  const file = sandbox.addFile(`${name}.json`, JSON.stringify(manifest));
  assert.match(vcsync('apply', '-f', file, '--name', name, '--kubeconfig', planes.host.kubeconfig), /1 created/);
  for (const { cluster } of [host, virtual]) cluster.close();
  console.log(`ok: ${label}`);
}

try {
  const folder = join(dirname(config), 'installs');
  mkdirSync(folder);
  const { tarball, repository } = publish(folder);
  for (const major of NODE_VERSIONS) {
    const project = join(folder, `node-${major}`);
    const run = runner(await folderOfNode(major), project);
    assert.match(run('node', '--version'), new RegExp(`^v${major}\\.`));
    const install = (...args: string[]) =>
      run('npm', 'install', '--no-audit', '--no-fund', '--prefer-offline', ...args);

    for (const [label, ...source] of [
      ['tarball', tarball],
      ['git', '--install-links', repository],
    ] as const) {
      install('--global', '--prefix', join(project, label), ...source);
      await expectSync(`node ${major} ${label}`, (...args) => run(join(project, label, 'bin/vcsync'), ...args));
    }

    writeFileSync(join(project, 'package.json'), '{ "type": "module" }');
    install(tarball);
    assert.deepEqual(
      readdirSync(join(project, 'node_modules')).filter((name) => !name.startsWith('.')),
      ['vcsync'],
    );
    assert.match(readFileSync(join(project, 'node_modules/vcsync/dist/THIRD-PARTY-LICENSES.txt'), 'utf8'), /^zod \d/m);
    cpSync(join(project, 'node_modules/vcsync/config/examples/own-kind.js'), join(project, 'own-kind.js'));
    const strictly = '--noEmit --strict --checkJs --module nodenext --lib es2023'.split(' ');
    run('node', join(CHECKOUT, 'node_modules/typescript/bin/tsc'), ...strictly, 'own-kind.js');
    await expectSync(`node ${major} library`, (...args) => run('node', 'own-kind.js', ...args));
  }
} finally {
  await sandbox.stop();
}
