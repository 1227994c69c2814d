import type { Io } from './io.js';
import { runProgram } from './program.js';

/** Runs the process's own command line, with its streams and signals, and sets its exit status. */
export async function runAsProcess(kinds?: Io['kinds']): Promise<void> {
  // Newer versions of Node print deprecation warnings about dependencies. Users cannot fix those, and they would break
  // JSON logs.
  process.noDeprecation = true;

  const stop = new AbortController();
  const abort = (): void => stop.abort();
  // Each signal is handled only once, so a second Ctrl-C ends the process immediately.
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) process.once(signal, abort);
  // Ignore a closed pipe, as with `head`, so that work on a cluster is not left half done.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => undefined);

  const { stdout, stderr, env } = process;
  process.exitCode = await runProgram(process.argv.slice(2), {
    // Node opens standard input on first access, so access it only in the commands that need it.
    get stdin() {
      return process.stdin;
    },
    onHangUp: (listener) => process.on('SIGHUP', listener).off('SIGHUP', abort),
    stdout,
    stderr,
    env,
    kinds,
    signal: stop.signal,
  });
  stop.abort();
}
