import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { PassThrough } from 'node:stream';
import { describe, expect, it } from 'vitest';
import { checkConfig } from '../../src/runtime/setup/setup.js';
import { createProgram } from '../../src/cli/program.js';
import { Progress } from '../../src/cli/progress.js';
import { colorsFor } from '../../src/cli/terminal.js';
import { vcsync } from '../support/program.js';
import { scratch } from './files.js';

const signal = new AbortController().signal;
const configIn = async (file: string) => (await checkConfig(file, { env: {}, signal })).config;
const program = () =>
  createProgram(
    { stdin: new PassThrough(), stdout: new PassThrough(), stderr: new PassThrough(), env: {}, signal },
    () => 0,
  );

describe('init', () => {
  it.each(['workloads', 'none'])(
    'writes a valid config for the preset %s, also with every comment in force',
    async (preset) => {
      const { folder, write } = scratch();
      const file = join(folder, 'new', 'vcsync.yaml');
      expect((await vcsync(['init', '-c', file, '--preset', preset])).status).toBe(0);
      expect((await configIn(file)).tenants).toMatchObject([
        { name: 'team-a', hostNamespace: 'team-a', preset, kubeconfig: join(folder, 'new', 'team-a.kubeconfig') },
      ]);
      const uncommented = readFileSync(file, 'utf8').replace(/^( *)# (?= *(- )?[a-z]\w*:)/gm, '$1');
      expect(await configIn(write('all.yaml', uncommented))).toMatchObject({
        tenants: [{ toHost: { ingresses: {} }, bundles: [{ name: 'base', prune: true }] }],
        replaceRules: [{ strategy: 'recreate' }],
      });
    },
  );

  it('keeps names as text, and paths pointing at the same files', async () => {
    const file = join(scratch().folder, 'vcsync.yaml');
    const flags = ['--tenant', 'no', '--host-namespace', '0o17', '--kubeconfig', 'a #b', '--host-context', 'x: y'];
    await vcsync(['init', '-c', file, ...flags]);
    const { host, tenants } = await configIn(file);
    expect([host.kubeconfig, host.context]).toEqual([undefined, 'x: y']);
    expect(tenants).toMatchObject([{ name: 'no', hostNamespace: '0o17', kubeconfig: resolve('a #b') }]);
  });

  it('overwrites a file only with --force', async () => {
    const file = scratch().write('vcsync.yaml', 'mine');
    expect(await vcsync(['init', '-c', file])).toMatchObject({ status: 2, stderr: expect.stringContaining('--force') });
    expect(readFileSync(file, 'utf8')).toBe('mine');
    expect((await vcsync(['init', '-c', file, '--force'])).status).toBe(0);
    expect(readFileSync(file, 'utf8')).toBe((await vcsync(['init', '-c', '-'])).stdout);
  });

  it('names the flag whose value is bad', async () => {
    const { status, stdout, stderr } = await vcsync(['init', '-c', '-', '--tenant', 'Team A', '--context', '']);
    expect([status, stdout]).toEqual([2, '']);
    expect(stderr).toMatch(/--tenant: must be 1 to 63.*\n.*--context: must not be empty/);
  });
});

it.each(program().commands.map((command) => command.name()))(
  'the help of %s has examples that it accepts',
  async (name) => {
    const { stdout } = await vcsync([name, '--help']);
    const examples = [...stdout.matchAll(/^ {2}(?:eval "\$\()?vcsync ([^|>)\n]*)/gm)].map(([, line]) =>
      line!.trim().split(' '),
    );
    expect(examples.length).toBeGreaterThan(0);
    for (const words of examples) {
      const ran: string[] = [];
      const dry = program();
      for (const command of dry.commands) command.action(() => void ran.push(command.name()));
      dry.parse(words, { from: 'user' });
      expect(ran).toEqual([name]);
    }
  },
);

it('schema prints the published schema, and lists the names for a wrong one', async () => {
  expect((await vcsync(['schema'])).stdout).toBe(readFileSync('config/schemas/config.json', 'utf8'));
  expect(await vcsync(['schema', 'constructor'])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('config, rules'),
  });
});

it.each([
  [['s'], ['sync', 'sandbox', 'status', 'sleep', 'snapshot', 'schema']],
  [
    ['apply', '--a'],
    ['--adopt', '--allow-empty'],
  ],
  [
    ['plan', '-o', ''],
    ['text', 'json'],
  ],
  [['plan', '--output', '=', 'j'], ['json']],
  [['check', '-c', 'my'], ['my config.yaml']],
  [['check', '--tenant', 'my'], []],
  [['from-vcluster', ''], ['my config.yaml']],
  [['explain', 'net'], ['networkpolicies']],
  [['completion', 'z'], ['zsh']],
  [['help', 'ini'], ['init']],
])('bash completes %j', async (words, expected) => {
  const { folder, write } = scratch();
  write('my config.yaml', '');
  const { stdout } = await vcsync(['completion', 'bash']);
  const script = `${stdout}\nCOMP_WORDS=(vcsync "$@"); COMP_CWORD=$#; _vcsync; printf '%s\\n' "\${COMPREPLY[@]}"`;
  const offered = execFileSync('bash', ['-c', script, 'bash', ...words], { cwd: folder, encoding: 'utf8' });
  expect(offered.split('\n').filter(Boolean)).toEqual(expected);
});

describe('progress', () => {
  function start(isTTY: boolean, env = {}) {
    const stderr = Object.assign(new PassThrough().setEncoding('utf8'), { isTTY, columns: 50 });
    const seen = { text: '', finish: (): void => undefined };
    stderr.on('data', (text: string) => (seen.text += text));
    const progress = new Progress({ stderr, env }, 'Syncing');
    const done = progress.during(new Promise<void>((finish) => (seen.finish = finish)));
    progress.onEntry({ kind: 'Pod', source: { name: `\n${'long'.repeat(30)}` } } as any, 7);
    return { seen, done };
  }

  it('is one line that fits a terminal and is erased, and nothing anywhere else', async () => {
    const all = [start(false), start(true, { TERM: 'dumb' }), start(true)] as const;
    await expect.poll(() => all[2].seen.text).toContain('7 objects, last Pod \\u000along');
    for (const { seen } of all) seen.finish();
    await Promise.all(all.map(({ done }) => done));
    await new Promise(setImmediate);
    const frames = all[2].seen.text.split('\r\u001b[K');
    expect([Math.max(...frames.map(({ length }) => length)), frames.at(-1)]).toEqual([49, '']);
    expect([all[0].seen.text, all[1].seen.text]).toEqual(['', '']);
  });
});

it.each([
  [true, {}, true],
  [true, { NO_COLOR: '1' }, false],
  [true, { NO_COLOR: '1', FORCE_COLOR: '1' }, false],
  [false, {}, false],
])('colour, where a terminal is %s and the environment %j, is %s', (isTTY, env, isColored) => {
  expect(colorsFor(Object.assign(new PassThrough(), { isTTY }), env).red('x') !== 'x').toBe(isColored);
});
