// When a command ends while its output is still on the way, the host can drop megabytes of that output and still report
// success. So a shell prints a marker after the output, and waits until the client has seen it and closes the input.
import { randomUUID } from 'node:crypto';
import type { CommandEnd, CommandOptions, CommandOutput } from './command.js';

const SCRIPT = 'marker=$1; shift; "$@" </dev/null; status=$?; printf %s "$marker"; read -r _; exit "$status"';

/** Runs a command that has no input, in a container that has a shell. Throws unless all of its output has arrived. */
export async function* withWholeOutput(
  run: (options: CommandOptions) => CommandOutput,
  options: Omit<CommandOptions, 'stdin'>,
): CommandOutput {
  const marker = Buffer.from(randomUUID());
  let acknowledge = (): void => undefined;
  const acknowledged = new Promise<void>((resolve) => (acknowledge = resolve));
  async function* stdin(): AsyncGenerator<string> {
    await acknowledged;
    yield '\n';
  }
  const command = ['sh', '-c', SCRIPT, 'sh', marker.toString(), ...options.command];
  let end: CommandEnd | undefined;
  async function* output(): AsyncGenerator<Uint8Array> {
    end = yield* run({ ...options, command, stdin: stdin() });
  }
  // The last bytes so far are held back, because they may be the marker.
  let tail = Buffer.alloc(0);
  for await (const chunk of output()) {
    const bytes = Buffer.concat([tail, chunk]);
    tail = bytes.subarray(-marker.length);
    if (tail.equals(marker)) acknowledge();
    if (bytes.length > marker.length) yield bytes.subarray(0, -marker.length);
  }
  if (end && (tail.equals(marker) || end.exitCode !== 0)) return end;
  throw new Error("the end of a command's output was lost; run the command again");
}
