import { figure, type Figure } from './figures.js';

/** Maps each large benchmark to the one that has a tenth of its size. */
const TENTH_OF: Record<string, string> = {
  'cold-pods-x10': 'cold-pods',
  'cold-20000': 'cold-2000',
  'restart-x10': 'restart',
};

const valueOf = (figures: readonly Figure[], name: string): number =>
  figures.find(({ what }) => what === name)?.value ?? NaN;

/** Compares a benchmark's figures with those of the benchmark at a tenth of its size, if that one has run. */
export function growthOf(benchmark: string, large: readonly Figure[], results: Record<string, Figure[]>): Figure[] {
  const small = results[TENTH_OF[benchmark] ?? ''];
  if (!small) return [];
  const times = (name: string): Figure =>
    figure(`${name}, times a tenth`, valueOf(large, name) / valueOf(small, name), 10);
  const growth = [times('seconds'), times('CPU seconds'), times('peak MiB')];
  if (benchmark === 'cold-pods-x10') return [...growth, times('restart: CPU seconds')];
  if (benchmark !== 'restart-x10') return growth;
  // Each of the 9,000 further Pods comes with two ConfigMaps.
  const bytes = (valueOf(large, 'peak MiB') - valueOf(small, 'peak MiB')) * 2 ** 20;
  return [...growth, figure('KB a Pod and 2 ConfigMaps', bytes / 9e6)];
}
