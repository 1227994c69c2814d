import { setFlagsFromString } from 'node:v8';
import { runDaemon } from '../../runtime/daemon.js';
import { EXIT } from '../../runtime/exit-status.js';
import { createLogger } from '../../runtime/log.js';
import { ReloadTrigger } from '../../runtime/reload.js';
import { setUp } from '../../runtime/setup/setup.js';
import { setupOptionsOf, type Io } from '../io.js';
import { colorsFor, readableLog } from '../terminal.js';

const BATCH_MS = 10;

/** Batches log lines. One system call for each line would be a large part of the cost of mirroring an object. */
function batched(stream: Io['stderr']): { write: (text: string) => void; flush: () => void } {
  let pending = '';
  const flush = (): void => {
    if (pending !== '') stream.write(pending);
    pending = '';
  };
  const write = (text: string): void => {
    if (pending === '') setTimeout(flush, BATCH_MS);
    pending += text;
  };
  return { write, flush };
}

function tuneV8(): void {
  // The work is spread over thousands of small functions. Inlining them costs the optimizing compiler much of a start's
  // CPU time, and makes the compiled code no faster in the benchmark.
  setFlagsFromString('--no-turbo-inlining');
  // On a machine with much memory, V8 otherwise lets the heap grow to four times its live size between collections.
  setFlagsFromString('--heap-growing-percent=50');
}

export async function runCommand(options: { config: string; logLevel: string }, io: Io): Promise<number> {
  tuneV8();
  const { env, signal } = io;
  const colors = colorsFor(io.stderr, env);
  const output = batched(io.stderr);
  const log = createLogger(options.logLevel, (line) =>
    output.write(io.stderr.isTTY ? readableLog(line, colors) : line),
  );
  const reloads = new ReloadTrigger(options.config);
  io.onHangUp?.(() => reloads.request());
  await runDaemon({
    setUp: async (clients) => setUp(options.config, { ...setupOptionsOf(io), clients }),
    reloads,
    env,
    log,
    signal,
  }).finally(output.flush);
  return EXIT.done;
}
