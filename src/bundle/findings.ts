import { formatPosition, InputError, type Problem } from '../config/input-error.js';

/** What is wrong with a bundle's input, gathered over every step of reading it, so that one run reports it all. */
export class Findings {
  private readonly faults: Problem[] = [];

  constructor(private readonly onWarning: (message: string) => void) {}

  get hasFaults(): boolean {
    return this.faults.length > 0;
  }

  get faultCount(): number {
    return this.faults.length;
  }

  fault(...problems: readonly Problem[]): void {
    this.faults.push(...problems);
  }

  warn({ position, message }: Problem): void {
    this.onWarning(`${formatPosition(position)}: ${message}`);
  }

  /** Throws an `InputError` with the faults, in the order of files and lines. */
  throwFaults(most = Infinity): void {
    if (!this.hasFaults) return;
    const sorted = this.faults.toSorted(
      ({ position: a }, { position: b }) => a.file.localeCompare(b.file, 'en') || (a.line ?? 0) - (b.line ?? 0),
    );
    const next = sorted[most];
    const rest = next ? [{ ...next, message: `${sorted.length - most} more from here on` }] : [];
    throw new InputError([...sorted.slice(0, most), ...rest]);
  }
}
