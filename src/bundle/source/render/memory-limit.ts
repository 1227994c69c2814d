import { readFile } from 'node:fs/promises';
import { totalmem } from 'node:os';

/** kustomize needs about 30 times the size of its output, which may be 32 MiB. */
const DEFAULT_LIMIT_MIB = 1024;
const MIN_LIMIT_MIB = 512;
const CHECK_INTERVAL_MS = 20;

const residentKibByPid = new Map<number, number>();

/** In a container, a renderer gets half of the memory limit, because passing that limit ends the whole container. */
export function rendererMemoryMib(): number {
  // Without a limit, Node gives 0 or a huge number.
  const limitBytes = process.constrainedMemory();
  if (!(limitBytes > 0 && limitBytes < totalmem())) return DEFAULT_LIMIT_MIB;
  return Math.max(MIN_LIMIT_MIB, Math.floor(limitBytes / 2 / 2 ** 20));
}

/**
 * Calls `onExcess` when the resident memory of all watched processes passes the limit and this one is the largest, until
 * the returned function is called. `isAlone` says that it passes the limit without the others.
 * It needs Linux's /proc. `ulimit` is no alternative: Go reserves far more address space than it uses.
 */
export function watchMemory(pid: number, limitMib: number, onExcess: (isAlone: boolean) => void): () => void {
  let isStopped = false;
  const check = async (): Promise<void> => {
    const status = await readFile(`/proc/${pid}/status`, 'utf8').catch(() => '');
    const residentKib = Number(/^VmRSS:\s*(\d+)/m.exec(status)?.[1] ?? 0);
    if (isStopped) return;
    const sizesKib = [...residentKibByPid.set(pid, residentKib).values()];
    const totalKib = sizesKib.reduce((sum, size) => sum + size, 0);
    if (totalKib > limitMib * 1024 && residentKib === Math.max(...sizesKib)) onExcess(residentKib > limitMib * 1024);
  };
  const timer = setInterval(() => void check(), CHECK_INTERVAL_MS);
  return () => {
    isStopped = true;
    residentKibByPid.delete(pid);
    clearInterval(timer);
  };
}
