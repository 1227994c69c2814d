import type { BenchClustersOptions } from './bench-clusters.js';

export interface Figure {
  readonly what: string;
  readonly value: number;
  /** The highest value that meets the target. */
  readonly target?: number | undefined;
  /** The target must hold in every run, so the worst run is reported instead of the median. */
  readonly isWorstCase?: boolean;
}

export interface BenchmarkSettings extends BenchClustersOptions {
  readonly runs: number;
  /** How long the churn lasts. */
  readonly minutes: number;
}

export type Benchmark = (settings: BenchmarkSettings) => Promise<Figure[]>;

export const figure = (what: string, value: number, target?: number): Figure => ({ what, value, target });

export const worstCaseFigure = (what: string, value: number, target: number): Figure => ({
  what,
  value,
  target,
  isWorstCase: true,
});

export function percentile(values: readonly number[], share: number): number {
  return values.toSorted((a, b) => a - b)[Math.ceil(share * values.length) - 1] ?? NaN;
}

/**
 * Repeats a measurement, and returns the median of each figure. For an even count, it takes the higher middle value.
 */
export async function medians(runs: number, measure: (run: number) => Promise<Figure[]>): Promise<Figure[]> {
  const samples: Figure[][] = [];
  for (let run = 0; run < runs; run++) samples.push(await measure(run));
  return (samples[0] ?? []).map((first, index) => {
    const values = samples.map((sample) => sample[index]?.value ?? NaN).sort((a, b) => a - b);
    return { ...first, value: values.at(first.isWorstCase ? -1 : Math.floor(runs / 2)) ?? NaN };
  });
}

export async function secondsOf(work: () => unknown): Promise<number> {
  const startMs = performance.now();
  await work();
  return (performance.now() - startMs) / 1000;
}
