// `npm run bench`: the built program on real API servers. The table goes to stderr, and JSON to stdout.
import { cpus, totalmem } from 'node:os';
import { fileURLToPath } from 'node:url';
import { Argument, Command, InvalidArgumentError } from 'commander';
import { findPrograms } from '../../src/sandbox/programs.js';
import { help, secondApply } from './commands.js';
import type { Figure, Benchmark } from './figures.js';
import { growthOf } from './growth.js';
import { operator } from './operator.js';
import { podLife } from './pod-life.js';
import { churn, failover, idle, latency, manyTenants, neighbour } from './running.js';
import { coldConfigMaps, podMemory, podStarts, restart } from './starts.js';

/** These run if no name is given. */
const HEADLINE: Record<string, Benchmark> = {
  'pod-life': podLife('uniform', { units: 60, writes: 18, peakMiB: 150 }),
  'pod-life-varied': podLife('varied', {}),
  'cold-pods': podStarts(1000, 'uniform', { cold: { units: 14, peakMiB: 170 }, restart: { units: 5 } }),
  'cold-pods-varied': podStarts(1000, 'varied', { cold: {}, restart: {} }),
  'cold-2000': coldConfigMaps(2000, 2, { units: 3.5, peakMiB: 150 }),
};

const BENCHMARKS: Record<string, Benchmark> = {
  ...HEADLINE,
  'cold-20000': coldConfigMaps(20_000, 1.5, {}),
  'cold-pods-x10': podStarts(10_000, 'uniform', { cold: {}, restart: {} }),
  latency,
  restart: restart(1, 'apart', { seconds: 2.5, peakMiB: 180 }),
  'restart-linked': restart(1, 'linked', { seconds: 2.5, peakMiB: 180 }),
  'restart-x10': restart(10, 'apart', {}),
  'pod-memory': podMemory,
  idle,
  help,
  apply: secondApply,
  failover,
  tenants: manyTenants('wide'),
  'tenants-least': manyTenants('least'),
  neighbour,
  churn,
  operator: operator(200),
};

function positive(text: string): number {
  if (Number(text) > 0) return Number(text);
  throw new InvalidArgumentError('It must be a number above 0.');
}

function lineOf(benchmark: string, { what, value, target }: Figure): string {
  const verdict = target === undefined ? '' : `${value <= target ? 'meets' : 'MISSES'} ${target}`;
  const shown = Number.isInteger(value) || value >= 100 ? value.toFixed(0) : value.toFixed(2);
  return `${benchmark.padEnd(16)} ${what.padEnd(36)} ${shown.padStart(8)}  ${verdict}`.trimEnd();
}

const command = new Command('npm run bench --')
  .addArgument(
    new Argument('[work...]', `what to measure; default: ${Object.keys(HEADLINE).join(', ')}`).choices([
      ...Object.keys(BENCHMARKS),
      'all',
    ]),
  )
  .option('--runs <count>', 'how many runs give a median', positive, 3)
  .option('--minutes <count>', 'how long the churn lasts', positive, 20)
  .option(
    '--program <file>',
    'another build to measure',
    fileURLToPath(new URL('../../dist/vcsync.js', import.meta.url)),
  )
  .option('--profile <directory>', 'write a CPU profile of each syncer there')
  .parse();
const { profile, program, ...options } = command.opts<{
  runs: number;
  minutes: number;
  program: string;
  profile?: string;
}>();
const nodeFlags = profile === undefined ? [] : ['--cpu-prof', `--cpu-prof-dir=${profile}`];
const programs = await findPrograms({ env: process.env, controllerManager: true, progress: console.error });

const names = command.args.length > 0 ? command.args : Object.keys(HEADLINE);
const results: Record<string, Figure[]> = {};
try {
  for (const [name, benchmark] of Object.entries(BENCHMARKS)) {
    if (!names.includes(name) && !names.includes('all')) continue;
    const figures = await benchmark({ ...options, programs, program, nodeFlags });
    results[name] = [...figures, ...growthOf(name, figures, results)];
    for (const one of results[name]) console.error(lineOf(name, one));
  }
} finally {
  const machine = { cpu: cpus()[0]?.model, cores: cpus().length, memoryGiB: Math.round(totalmem() / 2 ** 30) };
  console.log(JSON.stringify({ machine, node: process.version, kubernetes: programs.version, ...options, results }));
}
