import { execFileSync } from 'node:child_process';
import { cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join, resolve } from 'node:path';
import picomatch from 'picomatch';
import { expect, it } from 'vitest';
import packageJson from '../../package.json' with { type: 'json' };
import { scratch } from '../kube/fixtures.js';

const filesOf = (patterns: string[]) => picomatch(patterns.flatMap((pattern) => [pattern, `${pattern}/**`]));
const wordsOf = (file: string, line: RegExp) =>
  [...readFileSync(file, 'utf8').matchAll(line)].flatMap(([, words]) => words!.split(' '));

// Building the image itself needs a machine that can host a node.
it('the files that the Dockerfile copies, and .dockerignore admits, are enough to build the program', () => {
  const isCopied = filesOf(wordsOf('Dockerfile', /^COPY (?!--)(.+) \S+$/gm));
  const isAdmitted = filesOf(wordsOf('.dockerignore', /^!(.+)$/gm));
  const { directory } = scratch();
  mkdirSync(join(directory, 'hack'));
  for (const file of [...readdirSync('.'), ...readdirSync('hack').map((name) => `hack/${name}`)])
    if (isCopied(file) && isAdmitted(file)) cpSync(file, join(directory, file), { recursive: true });
  symlinkSync(resolve('node_modules'), join(directory, 'node_modules'));

  const node = (...args: string[]) => execFileSync(process.execPath, args, { cwd: directory, encoding: 'utf8' });
  node('hack/build.js');
  expect(node('dist/vcsync.js', '--version').trim()).toBe(packageJson.version);
});
