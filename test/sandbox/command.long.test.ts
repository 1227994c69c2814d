import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PassThrough } from 'node:stream';
import { expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { sandboxCommand, type SandboxCommandOptions } from '../../src/cli/subcommands/sandbox.js';
import { loadConfig } from '../../src/config/load.js';
import { isListening, scratchDirectory } from './fixtures.js';

function run(options: SandboxCommandOptions) {
  const controller = new AbortController();
  const output = { stdout: '', stderr: '' };
  const stream = (name: keyof typeof output) =>
    new PassThrough().on('data', (chunk: Buffer) => (output[name] += chunk.toString()));
  const io = { stdin: new PassThrough(), stdout: stream('stdout'), stderr: stream('stderr'), env: process.env };
  const status = sandboxCommand(options, { ...io, signal: controller.signal });
  const interrupt = () => {
    controller.abort();
    return status;
  };
  onTestFinished(async () => {
    await interrupt();
  });
  const ready = () => expect.poll(() => output.stdout, { timeout: 110_000 }).not.toBe('');
  return { output, status, interrupt, ready };
}

test('it serves two clusters and a config file until the signal, and then leaves nothing', async () => {
  const dir = join(scratchDirectory(), 'play');
  const command = run({ dir, output: 'json' });
  await command.ready();
  const { host, tenants, config, kubectl } = JSON.parse(command.output.stdout);
  expect([host.kubeconfig, tenants[0].kubeconfig, config]).toEqual(
    ['host.kubeconfig', 'team-a.kubeconfig', 'vcsync.yaml'].map((name) => join(dir, name)),
  );
  const ask = (kubeconfig: string, ...args: string[]) =>
    execFileSync(kubectl, args, { cwd: dir, env: { KUBECONFIG: kubeconfig, HOME: scratchDirectory() } }).toString();
  await expect(loadConfig(config)).resolves.toBeDefined();
  const written = parse(readFileSync(config, 'utf8'));
  expect(written.tenants[0].toHost).toEqual({
    storageclasses: { naming: 'keep' },
    configmaps: { all: true },
    secrets: { all: true },
  });
  expect(ask(written.host.kubeconfig, 'get', 'namespaces')).toContain('team-a');
  expect(ask(tenants[0].kubeconfig, 'get', 'namespaces')).not.toContain('team-a');
  expect(ask(written.tenants[0].kubeconfig, 'auth', 'whoami')).toMatch(/Username +vcsync/);

  expect(await command.interrupt()).toBe(0);
  expect([await isListening(host.url), await isListening(tenants[0].url), existsSync(dir)]).toEqual([
    false,
    false,
    false,
  ]);
});

test('the command that it suggests can be pasted, whatever the directory is called', async () => {
  const command = run({ dir: join(scratchDirectory(), "it's here") });
  await command.ready();
  const suggestion = command.output.stdout.split('\n').find((line) => line.includes('create configmap'))!;
  const env = { PATH: process.env.PATH, HOME: scratchDirectory() };
  expect(execFileSync('sh', ['-c', suggestion], { env }).toString()).toBe('configmap/hello created\n');
});

test('a signal during the start ends it quietly', async () => {
  const dir = scratchDirectory();
  const command = run({ dir });
  await expect.poll(() => readdirSync(dir), { timeout: 110_000 }).toContain('vcsync.yaml');
  expect(await command.interrupt()).toBe(0);
  expect(command.output.stdout).toBe('');
  expect(readdirSync(dir)).toEqual([]);
});

test("the user's own config file is kept, and the command exits 2", async () => {
  const dir = scratchDirectory();
  writeFileSync(join(dir, 'vcsync.yaml'), 'mine');
  const command = run({ dir });
  expect(await command.status).toBe(2);
  expect(command.output.stderr).toContain('vcsync.yaml already exists; remove it, or choose another directory');
  expect(readdirSync(dir)).toEqual(['vcsync.yaml']);
  expect(readFileSync(join(dir, 'vcsync.yaml'), 'utf8')).toBe('mine');
});

test('an unknown version, or a file for a directory, exits 2', async () => {
  const version = run({ kubernetes: '1.2' });
  expect(await version.status).toBe(2);
  expect(version.output.stderr).toBe('vcsync: --kubernetes takes 1.34 or 1.30, not "1.2"\n');

  const dir = join(scratchDirectory(), 'file');
  writeFileSync(dir, '');
  const file = run({ dir });
  expect(await file.status).toBe(2);
  expect(file.output.stderr).toContain(`cannot keep a sandbox in ${dir}`);
});
