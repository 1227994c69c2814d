import type { ObjectOutcome } from '../converge/observer.js';
import { keyOf } from '../kube/object.js';
import type { Io } from './io.js';
import { printable } from './terminal.js';

/** No progress is shown for work that ends sooner than this. */
const QUIET_MS = 700;
const REDRAW_MS = 100;
const ERASE_LINE = '\r\u001b[K';

/** Shows one line of progress on a terminal. It writes nothing if stderr is not a terminal. */
export class Progress {
  private state = 'reading the clusters';
  private shown: string | undefined;

  constructor(
    private readonly io: Pick<Io, 'stderr' | 'env'>,
    private readonly verb: string,
  ) {}

  /** Shows progress until `work` ends, and then erases the line. */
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

  /** Erases the progress line, so that another line can be printed. */
  erase(): void {
    if (this.shown !== undefined) this.io.stderr.write(ERASE_LINE);
    this.shown = undefined;
  }

  private draw(elapsedMs: number): void {
    const { columns = 0 } = this.io.stderr;
    // A line that wraps cannot be erased. A terminal that does not know its width reports 0.
    const width = (columns > 0 ? columns : 80) - 1;
    const line = printable(`${this.verb} (${Math.floor(elapsedMs / 1000)}s): ${this.state}`).slice(0, width);
    if (elapsedMs < QUIET_MS || line === this.shown) return;
    this.shown = line;
    this.io.stderr.write(ERASE_LINE + line);
  }
}
