// Records a clean run of each scenario, and then runs it again for each perturbation of each write and watch event.
import { writeFileSync } from 'node:fs';
import tls from 'node:tls';
import { randomFrom } from '../random.js';
import { CaseRun, type RunOptions } from './case-run.js';
import type { Tally } from './history.js';
import { casesOf, type Case } from './perturbations.js';
import type { Scenario } from './scenario.js';
import { startWorker, type Worker } from './worker.js';

export interface ExhaustiveOptions {
  readonly scenarios: readonly Scenario[];
  /** Only the cases whose name contains this. Their traces are all kept. */
  readonly only?: string | undefined;
  /** Only so many cases, spread evenly over the scenarios. */
  readonly sample?: number | undefined;
  readonly seed: number;
  readonly workers: number;
  /** The guard that the program lacks. The run then stops at the first violation. */
  readonly without?: string | undefined;
  readonly program: string;
  readonly traceFile: string;
  readonly print: (line: string) => void;
}

export interface ExhaustiveReport {
  /** The cases whose perturbation hit. */
  hits: number;
  readonly neverHit: string[];
  readonly violations: string[];
}

/** The order of concurrent work varies, so a point of the clean run may be missing from one run and be in the next. */
const MAX_ATTEMPTS = 3;

const secondsSince = (startMs: number) => Math.round((performance.now() - startMs) / 1000);

class Runner {
  readonly report: ExhaustiveReport = { hits: 0, neverHit: [], violations: [] };

  constructor(
    private readonly options: ExhaustiveOptions,
    private readonly workers: readonly Worker[],
  ) {}

  get isStopped(): boolean {
    return this.options.without !== undefined && this.report.violations.length > 0;
  }

  async runScenario(scenario: Scenario, sample: number | undefined): Promise<void> {
    const { only = '', seed, print } = this.options;
    const [startMs, hitsBefore] = [performance.now(), this.report.hits];
    const clean = await this.play(this.workers[0]!, scenario, undefined);
    if (clean.violations.length > 0) return;
    const points = clean.points.all.filter(({ stepIndex }) => !scenario.steps[stepIndex]!.hasNoCases);
    const all = casesOf(points, clean.sidesRead).filter(({ name }) => name.includes(only));
    if (all.length === 0 && only) print(`${scenario.name}: no case has "${only}" in its name`);
    const sorted = all.toSorted((a, b) => a.name.localeCompare(b.name));
    const cases = sample === undefined ? all : randomFrom(seed, scenario.name).shuffled(sorted).slice(0, sample);
    const waiting = [...cases];
    await Promise.all(
      this.workers.map(async (worker) => {
        while (waiting.length > 0 && !this.isStopped)
          await this.runCase(worker, scenario, waiting.shift()!, clean.tally);
      }),
    );
    const count = (is: string) => points.filter((point) => point.is === is).length;
    const [hits, run] = [this.report.hits - hitsBefore, cases.length - waiting.length];
    print(
      `${scenario.name}: ${count('write')} writes, ${count('event')} events, ${run} cases, ` +
        `${run - hits} never hit, ${secondsSince(startMs)} s`,
    );
  }

  private async runCase(worker: Worker, scenario: Scenario, one: Case, clean: Tally): Promise<void> {
    const attempt = async (mayStartEarly: boolean) => {
      for (let count = 1; ; count++) {
        const run = await this.play(worker, scenario, { case: one, clean, mayStartEarly });
        if (run.perturbation?.hasHit || run.violations.length > 0 || count === MAX_ATTEMPTS) return run;
      }
    };
    let run = await attempt(true);
    // Only a run with the steps in their order must have exactly the creates and deletes of the clean run.
    if (run.hasStartedEarly && run.violations.length === 0) run = await attempt(false);
    if (run.perturbation?.hasHit) this.report.hits++;
    else {
      this.report.neverHit.push(`${scenario.name}: ${one.name}`);
      this.options.print(`never hit: ${scenario.name}: ${one.name}`);
    }
  }

  private async play(worker: Worker, scenario: Scenario, perturbed: RunOptions['perturbed']): Promise<CaseRun> {
    const { program, only, without, print } = this.options;
    const name = perturbed?.case.name ?? 'the clean run';
    await worker.prepare(scenario);
    worker.stage.trace(`CASE ${scenario.name}: ${name}`);
    const run = new CaseRun(worker, scenario, { program, ...(perturbed && { perturbed }) });
    await run.play();
    const choice = perturbed ? `--case '${name}'` : '--sample 0';
    const flags = `--exhaustive --scenario ${scenario.name} ${choice}${without ? ` --without ${without}` : ''}`;
    const lines = [...new Set(run.violations)].map((violation) => `${scenario.name}: ${name}: ${violation}`);
    for (const line of lines) {
      print(`VIOLATION ${line}`);
      worker.stage.trace(`VIOLATION ${line}`);
    }
    if (lines.length > 0) print(`  replay with: npm run faults -- ${flags}`);
    this.report.violations.push(...lines);
    if (lines.length > 0 || only !== undefined) worker.stage.flushTrace();
    else worker.stage.dropTrace();
    return run;
  }
}

export async function runExhaustive(options: ExhaustiveOptions): Promise<ExhaustiveReport> {
  const { scenarios, sample, only, traceFile, print } = options;
  const startMs = performance.now();
  // See ../../support/fast-tls.cjs.
  tls.DEFAULT_ECDH_CURVE = 'X25519';
  writeFileSync(traceFile, '');
  const count = sample === 0 || only?.includes('#') ? 1 : options.workers;
  const started = await Promise.allSettled(Array.from({ length: count }, async () => startWorker(traceFile)));
  const workers = started.flatMap((one) => (one.status === 'fulfilled' ? [one.value] : []));
  try {
    for (const one of started) if (one.status === 'rejected') throw one.reason;
    const runner = new Runner(options, workers);
    for (const [index, scenario] of scenarios.entries()) {
      const share = sample === undefined ? undefined : Math.ceil((sample - index) / scenarios.length);
      if (!runner.isStopped) await runner.runScenario(scenario, share);
    }
    const { hits, neverHit } = runner.report;
    print(`${hits + neverHit.length} cases, ${neverHit.length} never hit, ${secondsSince(startMs)} s`);
    return runner.report;
  } finally {
    await Promise.all(workers.map(async (worker) => worker.stop()));
  }
}
