// A command whose output is streamed, wherever it runs.

export type Chunks = AsyncIterable<string | Uint8Array> | Iterable<string | Uint8Array>;

export interface CommandOptions {
  /** In a Pod, it appears in the host's audit log, so it must hold no secret value. */
  readonly command: readonly string[];
  /** If this throws, the connection is cut and the error is thrown. See framing.ts for what the command sees then. */
  readonly stdin?: Chunks | undefined;
  /** Called with the end of the standard error so far, each time that it grows. */
  readonly onStderr?: ((stderr: string) => void) | undefined;
  /** Stops waiting for the command, and throws the signal's reason. The command itself may go on. */
  readonly signal?: AbortSignal | undefined;
}

export interface CommandEnd {
  readonly exitCode: number;
  /** Only its end, if it is long. */
  readonly stderr: string;
}

export interface CommandResult extends CommandEnd {
  readonly stdout: string;
}

/** Yields a command's standard output, and returns how it ended. It throws if the end is unknown. */
export type CommandOutput = AsyncGenerator<Uint8Array, CommandEnd>;

const MAX_COLLECTED_BYTES = 64 * 2 ** 20;

/** Runs the command to its end, and passes each chunk of its output to `onChunk`. */
async function consumeOutput(output: CommandOutput, onChunk: (chunk: Uint8Array) => void): Promise<CommandEnd> {
  for (let next = await output.next(); ; next = await output.next()) {
    if (next.done) return next.value;
    try {
      onChunk(next.value);
    } catch (error) {
      await output.throw(error);
    }
  }
}

/** Runs the command to its end, and returns its output as text. */
export async function collectOutput(output: CommandOutput): Promise<CommandResult> {
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  const end = await consumeOutput(output, (chunk) => {
    bytes += chunk.length;
    if (bytes > MAX_COLLECTED_BYTES) throw new Error(`a command printed over ${MAX_COLLECTED_BYTES / 2 ** 20} MiB`);
    chunks.push(chunk);
  });
  return { ...end, stdout: Buffer.concat(chunks).toString() };
}
