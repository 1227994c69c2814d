import { formatPosition, InputError, type InputProblem } from '../../yaml/input-error.js';
import type { FoundHook } from './helm-hook.js';

const MAX_IN_SUMMARY = 20;

/** Collects the errors and warnings from every step of reading a bundle, so that one run reports all of them. */
export class InputProblemCollector {
  /** The Helm hooks in the input, whether they are skipped or not. */
  readonly hooks: FoundHook[] = [];
  private readonly found: InputProblem[] = [];

  /** Errors beyond `maxErrors` are dropped. */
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

  /** Throws an `InputError` with every collected error, if there is one. */
  throwIfErrors(): void {
    if (this.hasErrors) throw new InputError(this.sorted());
  }

  /** Throws the first few errors as one line, for a log or a record. */
  throwSummary(): void {
    if (!this.hasErrors) return;
    const shown = this.sorted()
      .slice(0, MAX_IN_SUMMARY)
      .map(({ position, message }) => `${formatPosition(position)}: ${message}`);
    const more = this.errors.length - shown.length;
    throw new Error([...shown, ...(more > 0 ? [`and ${more} more`] : [])].join(' | '));
  }

  private sorted(): InputProblem[] {
    return this.errors.toSorted(
      ({ position: a }, { position: b }) => a.file.localeCompare(b.file, 'en') || (a.line ?? 0) - (b.line ?? 0),
    );
  }
}
