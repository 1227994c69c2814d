import { setFlagsFromString } from 'node:v8';
import { Worker } from 'node:worker_threads';
import { onAbort } from '../../kube/abort.js';
import { errnoOf } from '../../kube/errors.js';
import type { ParseRequest, ParseResult } from './manifest-parser.js';

/** The build puts every file in one folder. Code that runs from the TypeScript source uses the worker of the last build. */
const WORKER_FILE = new URL(
  import.meta.url.endsWith('.ts') ? '../../../dist/manifest-worker.js' : './manifest-worker.js',
  import.meta.url,
);
const YOUNG_GENERATION_MIB = 24;

/**
 * V8's heap flags apply to every thread, and win over a worker's `resourceLimits`. V8 reads them when a thread starts,
 * so clearing them now leaves the main thread with the heap size that the user chose.
 */
function clearHeapFlags(): void {
  const given = [process.env.NODE_OPTIONS, ...process.execArgv].join(' ').replaceAll('_', '-');
  for (const flag of ['--max-old-space-size', '--max-heap-size', '--max-semi-space-size'])
    if (given.includes(flag)) setFlagsFromString(`${flag}=0`);
}

/** Parses in a new worker thread. Resolves only when the thread has ended, and so has given its memory back. */
export async function parseInThread(
  request: ParseRequest,
  heapMib: number | undefined,
  signal: AbortSignal,
): Promise<ParseResult> {
  signal.throwIfAborted();
  if (heapMib !== undefined) clearHeapFlags();
  const worker = new Worker(WORKER_FILE, {
    workerData: request,
    // The process's own options, such as preloaded modules, are not meant for the parser.
    env: {},
    execArgv: [],
    resourceLimits:
      heapMib === undefined ? {} : { maxOldGenerationSizeMb: heapMib, maxYoungGenerationSizeMb: YOUNG_GENERATION_MIB },
  });
  const stopListening = onAbort([signal], () => void worker.terminate());
  const ending: { result?: ParseResult; error?: Error } = {};
  worker.once('message', (result: ParseResult) => (ending.result = result));
  worker.once('error', (error) => (ending.error = error));
  await new Promise((resolve) => worker.once('exit', resolve));
  stopListening();
  signal.throwIfAborted();
  if (ending.result) return ending.result;
  if (errnoOf(ending.error) !== 'ERR_WORKER_OUT_OF_MEMORY')
    throw ending.error ?? new Error('the thread that parses manifests ended without a result');
  return {
    is: 'tooLarge',
    excess: `need more than ${heapMib === undefined ? "Node's limit" : `${heapMib} MiB`} of memory to parse`,
  };
}
