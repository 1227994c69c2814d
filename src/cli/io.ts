import type { SetupOptions } from '../runtime/setup/setup.js';

/** All that a command knows of its process. */
export interface Io {
  readonly stdin: NodeJS.ReadableStream & { readonly isTTY?: boolean };
  /** Results. */
  readonly stdout: NodeJS.WritableStream & { readonly isTTY?: boolean };
  /** Logs, progress and errors. */
  readonly stderr: NodeJS.WritableStream & { readonly isTTY?: boolean; readonly columns?: number };
  readonly env: NodeJS.ProcessEnv;
  /** Aborts on SIGINT, SIGTERM and SIGHUP. */
  readonly signal: AbortSignal;
  /** From then on, SIGHUP calls the listener and aborts nothing. */
  readonly onHangUp?: (listener: () => void) => void;
  /** The kinds that a program has added through the library. */
  readonly kinds?: SetupOptions['kinds'];
}

/** How a command reads its config. */
export function setupOptionsOf({ env, signal, kinds }: Io, { tenant }: { tenant?: string } = {}): SetupOptions {
  return { env, signal, kinds, tenant };
}
