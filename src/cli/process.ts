import type { Io } from './io.js';
import { runProgram } from './program.js';

/** Runs the process's own command line, with its streams and signals, and sets its exit status. */
export async function runAsProcess(kinds?: Io['kinds']): Promise<void> {
  // Newer versions of Node warn of what a dependency imports, which is not for users to mend and would break JSON logs.
  process.noDeprecation = true;

  const stop = new AbortController();
  const abort = (): void => stop.abort();
  // Each is heard once, so a second Ctrl-C ends the process at once.
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) process.once(signal, abort);
  // A reader that has gone, such as `head`, is no reason to abandon work on a cluster.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => undefined);

  const { stdout, stderr, env } = process;
  process.exitCode = await runProgram(process.argv.slice(2), {
    // Touching standard input makes Node take it over, which few commands need.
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
