import type { Waiting } from '../release/sleep/repeat.js';
import type { Io } from './io.js';
import { timeoutMsOf } from './subcommands/apply.js';
import { printable } from './terminal.js';

/** Starts the time of `--timeout`, and sends progress to standard error. */
export function waitingOf({ timeout }: { readonly timeout: string }, io: Io): Omit<Waiting, 'release'> {
  return {
    deadlineMs: Date.now() + (timeoutMsOf(timeout) ?? Infinity),
    progress: (text) => void io.stderr.write(`${printable(text)}\n`),
  };
}
