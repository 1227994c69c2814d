// `npm run bench`: the built program on real API servers. The table goes to stderr, and JSON to stdout.
import { cpus, totalmem } from 'node:os';
import { Argument, Command, InvalidArgumentError } from 'commander';
import { findPrograms } from '../../src/sandbox/programs.js';
import { help, secondApply } from './commands.js';
import type { Figure, Benchmark } from './figures.js';
import { growthOf } from './growth.js';
import { churn, failover, idle, latency, manyTenants, neighbour } from './running.js';
import { coldConfigMaps, coldPods, podMemory, restart } from './starts.js';

const BENCHMARKS: Record<string, Benchmark> = {
  'cold-2000': coldConfigMaps(2000, 2.5, { cpuSeconds: 2.5, peakMiB: 150 }),
  'cold-20000': coldConfigMaps(20_000, 1.5, {}),
  'cold-pods': coldPods,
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
};

function positive(text: string): number {
  if (Number(text) > 0) return Number(text);
  throw new InvalidArgumentError('It must be a number above 0.');
}

function lineOf(benchmark: string, { what, value, target }: Figure): string {
  const verdict = target === undefined ? '' : `${value <= target ? 'meets' : 'MISSES'} ${target}`;
  const shown = Number.isInteger(value) || value >= 100 ? value.toFixed(0) : value.toFixed(2);
  return `${benchmark.padEnd(14)} ${what.padEnd(26)} ${shown.padStart(8)}  ${verdict}`.trimEnd();
}

const command = new Command('npm run bench --')
  .addArgument(new Argument('[work...]', 'what to measure; default: all').choices(Object.keys(BENCHMARKS)))
  .option('--runs <count>', 'how many runs give a median', positive, 3)
  .option('--minutes <count>', 'how long the churn lasts', positive, 20)
  .option('--profile <directory>', 'write a CPU profile of each syncer there')
  .parse();
const { profile, ...options } = command.opts<{ runs: number; minutes: number; profile?: string }>();
const nodeFlags = profile === undefined ? [] : ['--cpu-prof', `--cpu-prof-dir=${profile}`];
const programs = await findPrograms({ env: process.env, controllerManager: true, progress: console.error });

const results: Record<string, Figure[]> = {};
try {
  for (const [name, benchmark] of Object.entries(BENCHMARKS)) {
    if (command.args.length > 0 && !command.args.includes(name)) continue;
    const figures = await benchmark({ ...options, programs, nodeFlags });
    results[name] = [...figures, ...growthOf(name, figures, results)];
    for (const one of results[name]) console.error(lineOf(name, one));
  }
} finally {
  const machine = { cpu: cpus()[0]?.model, cores: cpus().length, memoryGiB: Math.round(totalmem() / 2 ** 30) };
  console.log(JSON.stringify({ machine, node: process.version, kubernetes: programs.version, ...options, results }));
}
