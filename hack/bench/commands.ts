import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { bound, figure, medians, secondsOf, type Work } from './figures.js';
import { configMap } from './objects.js';
import { Rig } from './rig.js';
import { PROGRAM } from './syncer.js';

const run = promisify(execFile);

export const help: Work = async () =>
  medians(11, async () => [
    figure('seconds', await secondsOf(async () => run(process.execPath, [PROGRAM, '--help'])), 0.2),
  ]);

export const secondApply: Work = async (settings) =>
  Rig.use(settings, async (rig) => {
    const items = Array.from({ length: 500 }, (_, index) => configMap('a', `config-${index}`));
    const flags = [
      'apply',
      '-f',
      rig.file({ apiVersion: 'v1', kind: 'List', items }),
      '--kubeconfig',
      rig.kubeconfigs.virtual,
    ];
    const cache = `--cache-dir=${rig.sandbox.directory}/kubectl`;
    const ours = async () =>
      run(process.execPath, [...settings.nodeFlags, PROGRAM, ...flags, '-n', 'ours', '--name', 'bench']);
    const theirs = async () => run(settings.programs.kubectl ?? 'kubectl', [...flags, '-n', 'theirs', cache]);
    for (const name of ['ours', 'theirs']) await rig.namespace(rig.virtual, name);
    await Promise.all([ours(), theirs()]);
    await rig.newWrites();
    return medians(settings.runs, async () => [
      figure('seconds', await secondsOf(ours)),
      bound('writes', await rig.newWrites(), 0),
      figure('seconds, kubectl apply', await secondsOf(theirs)),
      figure('writes, kubectl apply', await rig.newWrites()),
    ]);
  });
