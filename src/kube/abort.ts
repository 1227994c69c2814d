import { setMaxListeners } from 'node:events';

/**
 * Calls back when one of the signals aborts, at once if one has. Returns the way to stop listening. `AbortSignal.any`
 * would do, but on Node 20 a long-lived signal keeps a trace of each one derived from it.
 */
export function onAbort(signals: readonly (AbortSignal | undefined)[], callback: (reason: Error) => void): () => void {
  const present = signals.filter((signal) => signal !== undefined);
  const listener = (): void => {
    const aborted = present.find((signal) => signal.aborted);
    if (!aborted) return;
    stop();
    callback(aborted.reason as Error);
  };
  const stop = (): void => {
    for (const signal of present) signal.removeEventListener('abort', listener);
  };
  for (const signal of present) {
    // One signal rightly stands over any number of requests and informers.
    setMaxListeners(0, signal);
    signal.addEventListener('abort', listener);
  }
  listener();
  return stop;
}

/** Settles as the promise does, or rejects as soon as a signal aborts. The work behind the promise goes on. */
export function unlessAborted<T>(promise: Promise<T>, ...signals: (AbortSignal | undefined)[]): Promise<T> {
  return new Promise((resolve, reject) => {
    const stop = onAbort(signals, reject);
    promise.finally(stop).then(resolve, reject);
  });
}

/** Waits, or rejects as soon as a signal aborts, and then leaves no timer. */
export async function pause(ms: number, ...signals: (AbortSignal | undefined)[]): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  try {
    await unlessAborted(new Promise((resolve) => (timer = setTimeout(resolve, ms))), ...signals);
  } finally {
    clearTimeout(timer);
  }
}
