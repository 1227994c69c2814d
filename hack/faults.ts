// `npm run faults`: the long run of the fault suite. docs/contributing/fault-suite.md describes it.
import { randomInt } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Command, InvalidArgumentError, Option } from 'commander';
import { buildProgram, GUARDS } from '../test/faults/guards.js';
import { runSuite, totalOf, type Report } from '../test/faults/suite.js';
import { runExhaustive } from '../test/faults/exhaustive/runner.js';
import { SCENARIOS } from '../test/faults/exhaustive/scenarios.js';

const wholeNumber = (least: number) => (text: string) => {
  if (/^\d{1,15}$/.test(text) && Number(text) >= least) return Number(text);
  throw new InvalidArgumentError(`It must be a whole number, ${least} or more.`);
};

const options = new Command('npm run faults --')
  .option('--faults <count>', 'run until so many faults have hit', wholeNumber(1), 1000)
  .option('--seed <number>', 'chooses the faults and the changes (default: a random one)', wholeNumber(0))
  .option('--replicas <count>', 'more than one turns leader election on', wholeNumber(1), 2)
  .option('--lease <seconds>', 'the duration of a Lease; a busy machine needs a longer one', wholeNumber(1), 5)
  .option('--host-namespaces', 'give each namespace of the tenant its own on the host')
  .option('--trace <file>', 'write the trace there, and keep it after a good run too')
  .addOption(new Option('--without <guard>', 'build the program with one guard taken out').choices(Object.keys(GUARDS)))
  .option('--exhaustive', 'perturb every write and watch event of each scenario, in place of random faults')
  .addOption(
    new Option('--scenario <names...>', 'with --exhaustive: only these scenarios').choices(
      SCENARIOS.map(({ name }) => name),
    ),
  )
  .option('--case <text>', 'with --exhaustive: only the cases whose name contains this text')
  .option('--sample <count>', 'with --exhaustive: only so many cases, which --seed chooses', wholeNumber(0))
  .option('--workers <count>', 'with --exhaustive: how many cases run at once', wholeNumber(1), 4)
  .exitOverride(({ exitCode }) => process.exit(exitCode && 2))
  .parse()
  .opts<{
    faults: number;
    seed?: number;
    replicas: number;
    lease: number;
    hostNamespaces?: boolean;
    trace?: string;
    without?: string;
    exhaustive?: boolean;
    scenario?: string[];
    case?: string;
    sample?: number;
    workers: number;
  }>();
const { faults, seed = randomInt(1_000_000), replicas, lease, hostNamespaces, without } = options;
if (!options.exhaustive && (options.scenario ?? options.case ?? options.sample) !== undefined) {
  console.error('error: --scenario, --case and --sample need --exhaustive');
  process.exit(2);
}

// Use a separate build, so that dist/ can be rebuilt during the run.
const directory = mkdtempSync(join(tmpdir(), 'vcsync-faults-'));
const program = await buildProgram(directory, without);
const traceFile = options.trace ?? join(directory, 'trace.log');
console.log(`seed ${seed}, trace in ${traceFile}`);

async function runEveryCase(): Promise<boolean> {
  const { violations, neverHit } = await runExhaustive({
    scenarios: SCENARIOS.filter(({ name }) => options.scenario?.includes(name) ?? true),
    only: options.case,
    sample: options.sample,
    seed,
    workers: options.workers,
    without,
    program,
    traceFile,
    print: console.log,
  });
  if (violations.length > 0) console.log(`Read ${traceFile}, which has the cases with a violation.`);
  if (neverHit.length > 0) console.log('The cases that never hit are untested. Run them again with --case.');
  return violations.length + neverHit.length === 0;
}

async function runRandomFaults(): Promise<boolean> {
  const onRound = (report: Report): void =>
    console.log(`round ${report.rounds}: ${totalOf(report)} faults, ${Math.round(process.uptime())} s`);
  const report = await runSuite({
    seed,
    faults,
    replicas,
    leaseSeconds: lease,
    hostNamespaces,
    program,
    traceFile,
    onRound,
  });

  for (const [type, count] of Object.entries(report.hits)) console.log(`${String(count).padStart(6)}  ${type}`);
  console.log(`${totalOf(report)} faults, ${report.changes} changes, ${report.frozenPastLease} freezes past a Lease`);
  for (const violation of report.violations) console.log(`VIOLATION ${violation}`);
  if (report.violations.length > 0) {
    const flags = `--faults ${faults} --seed ${seed} --replicas ${replicas} --lease ${lease}${hostNamespaces ? ' --host-namespaces' : ''}${without ? ` --without ${without}` : ''}`;
    console.log(`Read ${traceFile}, or replay with: npm run faults -- ${flags}`);
  }
  return report.violations.length === 0;
}

if (await (options.exhaustive ? runEveryCase() : runRandomFaults())) {
  console.log('no violation');
  rmSync(directory, { recursive: true });
} else process.exitCode = 1;
