import { readFile } from 'node:fs/promises';
import { totalmem } from 'node:os';

/** kustomize needs about 30 times the size of its output, which may be 32 MiB. */
const DEFAULT_LIMIT_MIB = 1024;
const MIN_LIMIT_MIB = 512;
const CHECK_INTERVAL_MS = 20;

/** In a container, a renderer gets half of the memory limit, because passing that limit ends the whole container. */
export function rendererMemoryMib(): number {
  // Without a limit, Node gives 0 or a huge number.
  const limitBytes = process.constrainedMemory();
  if (!(limitBytes > 0 && limitBytes < totalmem())) return DEFAULT_LIMIT_MIB;
  return Math.max(MIN_LIMIT_MIB, Math.floor(limitBytes / 2 / 2 ** 20));
}

/**
 * Calls `onExcess` when the resident memory of a process passes the limit, until the returned function is called. It
 * needs Linux's /proc. `ulimit` is no alternative: Go reserves far more address space than it uses.
 */
export function watchMemory(pid: number, limitMib: number, onExcess: () => void): () => void {
  let isStopped = false;
  const check = async (): Promise<void> => {
    const status = await readFile(`/proc/${pid}/status`, 'utf8').catch(() => '');
    const residentKib = Number(/^VmRSS:\s*(\d+)/m.exec(status)?.[1] ?? 0);
    if (residentKib > limitMib * 1024 && !isStopped) onExcess();
  };
  const timer = setInterval(() => void check(), CHECK_INTERVAL_MS);
  return () => {
    isStopped = true;
    clearInterval(timer);
  };
}
