import { setImmediate } from 'node:timers/promises';

const SLICE_MS = 20;

/** Returns a function to await in each round of a long loop, so that health checks and Leases are served meanwhile. */
export function timeSlicer(): () => Promise<void> {
  let sliceStartMs = performance.now();
  return async () => {
    if (performance.now() - sliceStartMs < SLICE_MS) return;
    await setImmediate();
    sliceStartMs = performance.now();
  };
}
