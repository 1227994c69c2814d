import { formatPosition, InputError, type InputProblem } from '../../yaml/input-error.js';

const MAX_SUMMED_UP = 20;

/** What is wrong with a bundle's input, gathered over every step of reading it, so that one run reports it all. */
export class Findings {
  private readonly found: InputProblem[] = [];

  /** Faults beyond `maxFaults` are dropped. */
  constructor(
    readonly onWarning: (message: string) => void,
    private readonly maxFaults = Infinity,
  ) {}

  get faults(): readonly InputProblem[] {
    return this.found;
  }

  get isFull(): boolean {
    return this.found.length >= this.maxFaults;
  }

  get hasFaults(): boolean {
    return this.faults.length > 0;
  }

  fault(...problems: readonly InputProblem[]): void {
    for (const problem of problems) if (!this.isFull) this.found.push(problem);
  }

  warn({ position, message }: InputProblem): void {
    this.onWarning(`${formatPosition(position)}: ${message}`);
  }

  /** Throws an `InputError` with every fault. */
  throwFaults(): void {
    if (this.hasFaults) throw new InputError(this.sorted());
  }

  /** Throws the first few faults as one line, for a log or a record. */
  throwSummary(): void {
    if (!this.hasFaults) return;
    const told = this.sorted()
      .slice(0, MAX_SUMMED_UP)
      .map(({ position, message }) => `${formatPosition(position)}: ${message}`);
    const more = this.faults.length - told.length;
    throw new Error([...told, ...(more > 0 ? [`and ${more} more`] : [])].join(' | '));
  }

  private sorted(): InputProblem[] {
    return this.faults.toSorted(
      ({ position: a }, { position: b }) => a.file.localeCompare(b.file, 'en') || (a.line ?? 0) - (b.line ?? 0),
    );
  }
}
