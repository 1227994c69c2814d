import { setMaxListeners } from 'node:events';

/**
 * Calls `callback` when one of the signals aborts, or immediately if one already has. Returns a function that stops
 * listening. This replaces `AbortSignal.any`, which on Node 20 leaks memory for each signal derived from a long-lived
 * one.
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
    // Any number of requests and informers may share one signal, so Node's warning about listener leaks does not apply.
    setMaxListeners(0, signal);
    signal.addEventListener('abort', listener);
  }
  listener();
  return stop;
}

/** Waits for a promise, but rejects as soon as a signal aborts. It does not cancel the work behind the promise. */
export function unlessAborted<T>(promise: Promise<T>, ...signals: (AbortSignal | undefined)[]): Promise<T> {
  return new Promise((resolve, reject) => {
    const stop = onAbort(signals, reject);
    promise.finally(stop).then(resolve, reject);
  });
}

/** Sleeps for `ms`. If a signal aborts first, it clears its timer and rejects. */
export async function pause(ms: number, ...signals: (AbortSignal | undefined)[]): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  try {
    await unlessAborted(new Promise((resolve) => (timer = setTimeout(resolve, ms))), ...signals);
  } finally {
    clearTimeout(timer);
  }
}
