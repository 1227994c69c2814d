// Runs the `sh needs-cluster` blocks of a guide on the node, one section at a time.
import { mkdirSync, mkdtempSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect } from 'vitest';
import { firstMissingLine, readPageScript } from '../docs/page-script.js';
import { start, VCSYNC } from './programs.js';

/** `names` maps the guide's names to the test's. */
export function guideAt(path: string, folder: string, names: Record<string, string>) {
  const cwd = mkdtempSync(join(folder, 'guide-'));
  const renamed = (text: string) => text.replace(new RegExp(Object.keys(names).join('|'), 'g'), (name) => names[name]!);
  mkdirSync(join(cwd, 'bin'));
  writeFileSync(join(cwd, 'bin/vcsync'), `#!/bin/sh\nexec '${VCSYNC.join("' '")}' "$@"\n`, { mode: 0o755 });
  symlinkSync(resolve('config'), join(cwd, 'config'));
  const sections = renamed(readFileSync(path, 'utf8')).replaceAll('```sh needs-cluster', '```sh').split(/^## /m);
  return {
    writeFile: (name: string, content: string) => writeFileSync(join(cwd, renamed(name)), content),
    /** Runs one block, answers yes to its question, and checks the output that the guide shows. */
    async follow(heading: string, block = 0) {
      const { script, shown } = readPageScript(sections.find((one) => one.startsWith(`${heading}\n`))!).steps[block]!;
      const prelude = 'exec 2>&1; cd "$0"; PATH=$0/bin:$PATH\n';
      const { status, stdout } = await start(['bash', '-eo', 'pipefail', '-c', prelude + script, cwd], 'y\n').ended;
      expect(status, stdout).toBe(0);
      expect(firstMissingLine(shown, stdout), stdout).toBeUndefined();
      return stdout;
    },
  };
}
