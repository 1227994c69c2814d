/** All that a command knows of its process. */
export interface Io {
  readonly stdin: NodeJS.ReadableStream & { readonly isTTY?: boolean };
  /** Results. */
  readonly stdout: NodeJS.WritableStream & { readonly isTTY?: boolean };
  /** Logs, progress and errors. */
  readonly stderr: NodeJS.WritableStream & { readonly isTTY?: boolean };
  readonly env: NodeJS.ProcessEnv;
  /** Aborts on SIGINT, SIGTERM and SIGHUP. */
  readonly signal: AbortSignal;
  /** From then on, SIGHUP calls the listener and aborts nothing. */
  readonly onHangUp?: (listener: () => void) => void;
}
