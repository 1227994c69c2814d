import { formatPosition, InputError, type InputProblem } from '../../yaml/input-error.js';

const MAX_IN_SUMMARY = 20;

/** What is wrong with a bundle's input, gathered over every step of reading it, so that one run reports it all. */
export class InputProblemCollector {
  private readonly found: InputProblem[] = [];

  /** Faults beyond `maxErrors` are dropped. */
  constructor(
    readonly onWarning: (message: string) => void,
    private readonly maxErrors = Infinity,
  ) {}

  get errors(): readonly InputProblem[] {
    return this.found;
  }

  get isFull(): boolean {
    return this.found.length >= this.maxErrors;
  }

  get hasErrors(): boolean {
    return this.errors.length > 0;
  }

  addError(...problems: readonly InputProblem[]): void {
    for (const problem of problems) if (!this.isFull) this.found.push(problem);
  }

  warn({ position, message }: InputProblem): void {
    this.onWarning(`${formatPosition(position)}: ${message}`);
  }

  /** Throws an `InputError` with every fault. */
  throwIfErrors(): void {
    if (this.hasErrors) throw new InputError(this.sorted());
  }

  /** Throws the first few faults as one line, for a log or a record. */
  throwSummary(): void {
    if (!this.hasErrors) return;
    const told = this.sorted()
      .slice(0, MAX_IN_SUMMARY)
      .map(({ position, message }) => `${formatPosition(position)}: ${message}`);
    const more = this.errors.length - told.length;
    throw new Error([...told, ...(more > 0 ? [`and ${more} more`] : [])].join(' | '));
  }

  private sorted(): InputProblem[] {
    return this.errors.toSorted(
      ({ position: a }, { position: b }) => a.file.localeCompare(b.file, 'en') || (a.line ?? 0) - (b.line ?? 0),
    );
  }
}
