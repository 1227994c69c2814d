import { runDaemon } from '../app/daemon.js';
import { createLogger } from '../app/log.js';
import { EXIT } from '../app/report.js';
import { setUp } from '../app/setup.js';
import type { Io } from './io.js';
import { colorsFor, readableLog } from './terminal.js';

/** How long requests that are under way may take to end after a signal. */
const DRAIN_MS = 5_000;

export async function runCommand(options: { config: string; logLevel: string }, io: Io): Promise<number> {
  const colors = colorsFor(io.stderr, io.env);
  const log = createLogger(options.logLevel, (line) =>
    io.stderr.write(io.stderr.isTTY ? readableLog(line, colors) : line),
  );
  const connections = new AbortController();
  io.signal.addEventListener('abort', () => setTimeout(() => connections.abort(), DRAIN_MS).unref(), { once: true });
  try {
    await runDaemon(await setUp(options.config, { env: io.env, signal: connections.signal }), log, io.signal);
  } finally {
    connections.abort();
  }
  return EXIT.done;
}
