import type { ObjectOutcome } from '../converge/entry.js';
import { keyOf } from '../kube/object.js';
import type { Io } from './io.js';
import { printable } from './terminal.js';

/** Work that is over sooner shows nothing. */
const QUIET_MS = 700;
const REDRAW_MS = 100;
const ERASE_LINE = '\r\u001b[K';

/** One line on a terminal that says how far some work has come. Anywhere else it writes nothing. */
export class Progress {
  private state = 'reading the clusters';
  private shown: string | undefined;

  constructor(
    private readonly io: Pick<Io, 'stderr' | 'env'>,
    private readonly verb: string,
  ) {}

  /** The line is gone when this settles. */
  async during<Result>(work: Promise<Result>): Promise<Result> {
    if (!this.io.stderr.isTTY || this.io.env.TERM === 'dumb') return work;
    const startMs = performance.now();
    const timer = setInterval(() => this.draw(performance.now() - startMs), REDRAW_MS);
    try {
      return await work;
    } finally {
      clearInterval(timer);
      this.erase();
    }
  }

  readonly onEntry = ({ kind, source }: ObjectOutcome, count: number): void => {
    this.state = `${count} ${count === 1 ? 'object' : 'objects'}, last ${kind} ${keyOf(source)}`;
  };

  /** Makes room for a line that stays. */
  erase(): void {
    if (this.shown !== undefined) this.io.stderr.write(ERASE_LINE);
    this.shown = undefined;
  }

  private draw(elapsedMs: number): void {
    const { columns = 0 } = this.io.stderr;
    // A line that wraps cannot be erased. A terminal that does not know its width says 0.
    const width = (columns > 0 ? columns : 80) - 1;
    const line = printable(`${this.verb} (${Math.floor(elapsedMs / 1000)}s): ${this.state}`).slice(0, width);
    if (elapsedMs < QUIET_MS || line === this.shown) return;
    this.shown = line;
    this.io.stderr.write(ERASE_LINE + line);
  }
}
