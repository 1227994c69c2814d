/** A failure that the user can act on. Its message is complete, and needs no stack trace. */
export class SandboxError extends Error {
  override readonly name: string = 'SandboxError';
}

/** The caller's options or arguments are invalid. */
export class SandboxUsageError extends SandboxError {
  override readonly name = 'SandboxUsageError';
}

/** The message of anything thrown. */
export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The system error code of anything thrown, such as `EEXIST`. */
export function codeOf(error: unknown): string | undefined {
  return error instanceof Error ? (error as NodeJS.ErrnoException).code : undefined;
}
