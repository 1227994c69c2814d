import { setFlagsFromString } from 'node:v8';
import { listenSchema, type ListenAddress } from '../../config/listen-schema.js';
import { openChart, readValuesFile } from '../../operator/install/chart.js';
import { runOperator } from '../../operator/operator.js';
import { connectToHost, type ReleaseFlags } from '../../release/release.js';
import { EXIT } from '../../runtime/exit-status.js';
import { createLogger } from '../../runtime/log.js';
import { badFlag } from '../../yaml/input-error.js';
import type { Io } from '../io.js';
import { colorsFor, readableLog } from '../terminal.js';

interface OperatorFlags extends ReleaseFlags {
  readonly values?: string;
  readonly listen?: string;
  readonly logLevel: string;
}

function parseListen(text: string): ListenAddress {
  const { data, error } = listenSchema.safeParse(text);
  if (data) return data;
  throw badFlag('--listen', error.issues[0]?.message ?? 'must be HOST:PORT or :PORT');
}

export async function operatorCommand(flags: OperatorFlags, io: Io): Promise<number> {
  // On a machine with much memory, V8 otherwise lets the heap grow to four times its live size between collections.
  setFlagsFromString('--heap-growing-percent=50');
  const { env, signal, stderr } = io;
  const listen = flags.listen === undefined ? undefined : parseListen(flags.listen);
  const chart = await openChart(flags.values === undefined ? {} : await readValuesFile(flags.values), io);
  const colors = colorsFor(stderr, env);
  const log = createLogger(flags.logLevel, (line) => stderr.write(stderr.isTTY ? readableLog(line, colors) : line));
  // The client stays open after the signal, so that the Lease can be released.
  const closing = new AbortController();
  const host = await connectToHost(flags, { env, signal: closing.signal });
  const namespace = flags.namespace ?? host.defaultNamespace;
  await runOperator({ host, namespace, chart, listen, env, log, signal }).finally(() => closing.abort());
  return EXIT.done;
}
