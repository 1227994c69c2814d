// Runs the manual as a reader would: the ```sh blocks of a page, in order, in one bash, beside `vcsync sandbox`.
//
// - A ```text block after a ```sh block is checked against that block's output: see `firstMissingLine`.
// - A ```sh needs-cluster block is skipped, except that each `vcsync sandbox` line in it is started first. A page with no
//   such line gets `vcsync sandbox --dir .` if its commands use a cluster.
// - The working directory holds the sandbox's files and a copy of `config/`. KUBECONFIG is the sandbox's host.
// - SHOW_OUTPUT=1 prints what each block printed, to paste into the page.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { pathWithRenderers } from '../bundle/programs.js';
import { programsOf } from '../support/pool.js';
import { spawnVcsync } from '../support/program.js';
import { firstMissingLine, readPageScript, type PageScript, type Step } from './page-script.js';

const USES_CLUSTER = /kubectl|kubeconfig|vcsync (?!from-vcluster)/;
const SCRIPT_DEADLINE_MS = 150_000;

const pages = ['docs/getting-started', 'docs/guides']
  .filter((folder) => existsSync(folder))
  .flatMap((folder) => readdirSync(folder).map((name) => join(folder, name)))
  .concat('README.md')
  .map((path) => ({ path, page: readPageScript(readFileSync(path, 'utf8')) }))
  .filter(({ page }) => page.steps.length > 0);

/** A reader's machine: a home, a working directory, and the programs on PATH. */
async function makeMachine() {
  const root = mkdtempSync(join(tmpdir(), 'vcsync-guide-'));
  onTestFinished(() => rmSync(root, { recursive: true, force: true }));
  const [home, bin, cwd] = [join(root, 'home'), join(root, 'bin'), join(root, 'work')];
  for (const directory of [home, bin, cwd]) mkdirSync(directory);
  cpSync('config', join(cwd, 'config'), { recursive: true });
  symlinkSync(process.execPath, join(bin, 'node'));
  writeFileSync(join(bin, 'vcsync'), `#!/bin/sh\nexec node '${resolve('dist/vcsync.js')}' "$@"\n`, { mode: 0o755 });
  writeFileSync(join(home, '.gitconfig'), '[user]\nname = Reader\nemail = reader@example.com\n');
  const { apiServer, kubectl = apiServer } = await programsOf();
  const PATH = [bin, dirname(kubectl), await pathWithRenderers()].join(delimiter);
  const env = { PATH, HOME: home, KUBECONFIG: join(cwd, 'host.kubeconfig'), NO_COLOR: '1' };
  return { root, cwd, env };
}

type Machine = Awaited<ReturnType<typeof makeMachine>>;

async function startSandbox(flags: readonly string[], { cwd }: Machine): Promise<void> {
  const at = flags.indexOf('--dir');
  const otherFlags = flags.filter((_, index) => at < 0 || (index !== at && index !== at + 1));
  const directory = resolve(cwd, at < 0 ? '.' : flags[at + 1]!);
  const sandbox = spawnVcsync(['sandbox', ...otherFlags, '--dir', directory, '-o', 'json'], process.env);
  onTestFinished(async () => {
    await sandbox.stop('SIGTERM');
  });
  await Promise.race([once(sandbox.child.stdout, 'data'), sandbox.exited]);
  expect(sandbox.child.exitCode, sandbox.output.stderr).toBeNull();
}

/** Returns the output of each step that started. If `status` is not 0, the last of them failed. */
async function runSteps(steps: readonly Step[], { root, cwd, env }: Machine) {
  const outputFiles = steps.map((_, index) => join(root, `output-${index}`));
  const file = join(root, 'page.sh');
  writeFileSync(file, steps.map(({ script }, index) => `exec >'${outputFiles[index]}' 2>&1\n${script}`).join(''));
  const bash = spawn('bash', ['-e', '-o', 'pipefail', file], {
    cwd,
    env,
    stdio: 'ignore',
    detached: true,
    timeout: SCRIPT_DEADLINE_MS,
  });
  const [code, signal] = await once(bash, 'exit');
  try {
    // Ends what the page left in the background, such as `vcsync run &`.
    process.kill(-bash.pid!, 'SIGKILL');
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'ESRCH') throw error;
  }
  const outputs = outputFiles.filter((path) => existsSync(path)).map((path) => readFileSync(path, 'utf8'));
  return { status: code ?? signal, outputs };
}

async function followPage(path: string, { steps, sandboxes }: PageScript): Promise<void> {
  const machine = await makeMachine();
  const needsDefault = sandboxes.length === 0 && steps.some(({ script }) => USES_CLUSTER.test(script));
  await Promise.all((needsDefault ? [[]] : sandboxes).map(async (flags) => startSandbox(flags, machine)));
  const { status, outputs } = await runSteps(steps, machine);
  const faults = outputs.flatMap((output, index) => {
    const { line, script, shown } = steps[index]!;
    if (process.env.SHOW_OUTPUT) console.log(`${path}:${line}\n${output}`);
    const transcript = `--- commands\n${script}--- output\n${output}`;
    if (status !== 0 && index === outputs.length - 1) return `${path}:${line}: ended with ${status}\n${transcript}`;
    const missing = firstMissingLine(shown, output);
    return missing === undefined ? [] : `${path}:${line}: the output lacks the line "${missing}"\n${transcript}`;
  });
  if (faults.length > 0) throw new Error(faults.join('\n'));
}

describe('the commands of the manual work, and print what it shows', () => {
  for (const { path, page } of pages) test(path, { timeout: 240_000 }, async () => followPage(path, page));
});

describe('the runner', () => {
  const follow = async (...lines: string[]) => followPage('page.md', readPageScript(lines.join('\n')));
  const block = (info: string, body: string) => `\`\`\`${info}\n${body}\n\`\`\``;

  test('keeps variables between blocks, skips needs-cluster, and matches wildcards', async () => {
    await follow(
      block('sh', 'name=web'),
      block('sh needs-cluster', 'false'),
      block('sh', 'echo "$name   (1) 5s"'),
      block('text', 'web (1) …'),
      '## Another section',
      block('text', 'not an output'),
    );
  });

  test('names the block that failed, with its output', async () => {
    const result = follow(block('sh', 'true'), block('sh', 'echo broken; false | cat'), block('sh', 'true'));
    await expect(result).rejects.toThrow(/^page.md:4: ended with 1\n[^]*--- output\nbroken\n$/);
  });

  test('fails if the page shows a line that was not printed', async () => {
    const result = follow(block('sh', 'echo 10 changed'), 'It prints:', block('text', '0 changed'));
    await expect(result).rejects.toThrow('page.md:1: the output lacks the line "0 changed"');
  });
});
