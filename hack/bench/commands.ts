import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { worstCaseFigure, figure, medians, secondsOf, type Benchmark } from './figures.js';
import { configMap } from './objects.js';
import { BenchClusters } from './bench-clusters.js';

const run = promisify(execFile);

export const help: Benchmark = async ({ program }) =>
  medians(11, async () => [
    figure('seconds', await secondsOf(async () => run(process.execPath, [program, '--help'])), 0.2),
  ]);

export const secondApply: Benchmark = async (settings) =>
  BenchClusters.use(settings, async (clusters) => {
    const items = Array.from({ length: 500 }, (_, index) => configMap('a', `config-${index}`));
    const flags = [
      'apply',
      '-f',
      clusters.file({ apiVersion: 'v1', kind: 'List', items }),
      '--kubeconfig',
      clusters.kubeconfigs.virtual,
    ];
    const cache = `--cache-dir=${clusters.sandbox.directory}/kubectl`;
    const ours = async () =>
      run(process.execPath, [...settings.nodeFlags, settings.program, ...flags, '-n', 'ours', '--name', 'bench']);
    const theirs = async () => run(settings.programs.kubectl ?? 'kubectl', [...flags, '-n', 'theirs', cache]);
    for (const name of ['ours', 'theirs']) await clusters.namespace(clusters.virtual, name);
    await Promise.all([ours(), theirs()]);
    await clusters.newWrites();
    return medians(settings.runs, async () => [
      figure('seconds', await secondsOf(ours)),
      worstCaseFigure('writes', await clusters.newWrites(), 0),
      figure('seconds, kubectl apply', await secondsOf(theirs)),
      figure('writes, kubectl apply', await clusters.newWrites()),
    ]);
  });
