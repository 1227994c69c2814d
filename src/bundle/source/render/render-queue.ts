import PQueue from 'p-queue';
import { onAbort } from '../../../kube/abort.js';

/** After this long, the next renderer starts beside a slow one. They then share one memory limit. */
const MAX_TURN_MS = 10_000;

const renders = new PQueue({ concurrency: 1 });
const downloads = new PQueue({ concurrency: 2 });

/** Runs the renderers of all tenants one at a time, because each may need most of the memory. */
export async function queueRender<T>(render: () => Promise<T>, signal: AbortSignal): Promise<T> {
  return takeTurn(renders, render, signal);
}

/** Helm's downloads have their own queue, so that a repository that does not answer delays no render. */
export async function queueDownload<T>(download: () => Promise<T>, signal: AbortSignal): Promise<T> {
  return takeTurn(downloads, download, signal);
}

async function takeTurn<T>(queue: PQueue, work: () => Promise<T>, signal: AbortSignal): Promise<T> {
  signal.throwIfAborted();
  let endTurn = (): void => undefined;
  const turn = new Promise<void>((resolve) => (endTurn = resolve));
  let stopListening = (): void => undefined;
  let timer: NodeJS.Timeout | undefined;
  try {
    await new Promise<void>((start) => {
      stopListening = onAbort([signal], () => start());
      void queue.add(async () => {
        start();
        return turn;
      });
    });
    signal.throwIfAborted();
    timer = setTimeout(endTurn, MAX_TURN_MS);
    return await work();
  } finally {
    stopListening();
    clearTimeout(timer);
    endTurn();
  }
}
