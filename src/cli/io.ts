import type { SetupOptions } from '../runtime/setup/setup.js';

/** The streams, environment and signals that a command may use. */
export interface Io {
  readonly stdin: NodeJS.ReadableStream & { readonly isTTY?: boolean };
  /** Receives results. */
  readonly stdout: NodeJS.WritableStream & { readonly isTTY?: boolean };
  /** Receives logs, progress and errors. */
  readonly stderr: NodeJS.WritableStream & { readonly isTTY?: boolean; readonly columns?: number };
  readonly env: NodeJS.ProcessEnv;
  /** Aborts on SIGINT, SIGTERM and SIGHUP. */
  readonly signal: AbortSignal;
  /** After this is called, SIGHUP calls the listener and no longer aborts `signal`. */
  readonly onHangUp?: (listener: () => void) => void;
  /** The kinds that a program has added through the library. */
  readonly kinds?: SetupOptions['kinds'];
}

/** Returns the options with which a command reads its config. */
export function setupOptionsOf({ env, signal, kinds }: Io, { tenant }: { tenant?: string } = {}): SetupOptions {
  return { env, signal, kinds, tenant };
}
