import { runDaemon } from '../app/daemon.js';
import { createLogger } from '../app/log.js';
import { ReloadTrigger } from '../app/reload.js';
import { EXIT } from '../app/report.js';
import { setUp } from '../app/setup.js';
import type { Io } from './io.js';
import { colorsFor, readableLog } from './terminal.js';

export async function runCommand(options: { config: string; logLevel: string }, io: Io): Promise<number> {
  const { env, signal } = io;
  const colors = colorsFor(io.stderr, env);
  const log = createLogger(options.logLevel, (line) =>
    io.stderr.write(io.stderr.isTTY ? readableLog(line, colors) : line),
  );
  const reloads = new ReloadTrigger(options.config);
  io.onHangUp?.(() => reloads.request());
  await runDaemon({
    setUp: async (sites) => setUp(options.config, { env, signal, sites }),
    ...{ reloads, env, log, signal },
  });
  return EXIT.done;
}
