// Runs a command in a Pod on the host, as `kubectl exec` does.
import { Readable } from 'node:stream';
import type { WebSocket } from 'ws';
import { tryParseJson } from '../../../json/text.js';
import { at, listAt, textAt } from '../../../json/value.js';
import { onAbort } from '../../../kube/abort.js';
import { keyOf, type KubeObject } from '../../../kube/object.js';
import { createPodSocketOpener } from '../../pod-socket.js';
import type { SnapshotContext } from '../context.js';
import { collectOutput, type Chunks, type CommandOptions, type CommandOutput, type CommandResult } from './command.js';

// Each message starts with its channel number. Version 5 adds the message that closes one channel.
const PROTOCOL = 'v5.channel.k8s.io';
const CHANNEL = { stdin: 0, stdout: 1, stderr: 2, status: 3, close: 255 };
const MAX_MESSAGE_BYTES = 32 * 1024;
const MAX_STDERR_LENGTH = 64 * 1024;
/** Load balancers close a connection that is idle for a minute. */
const PING_INTERVAL_MS = 15_000;

export interface ExecOptions extends CommandOptions {
  readonly container: string;
}

/** Reads the next chunk only when the previous one has been sent. It stops when the socket has closed. */
async function sendInput(socket: WebSocket, chunks: Chunks): Promise<void> {
  const send = async (channel: number, bytes: Uint8Array): Promise<boolean> =>
    new Promise((resolve) => socket.send(Buffer.concat([Buffer.of(channel), bytes]), (error) => resolve(!error)));
  for await (const chunk of chunks) {
    const bytes = typeof chunk === 'string' ? Buffer.from(chunk) : chunk;
    for (let start = 0; start < bytes.length; start += MAX_MESSAGE_BYTES)
      if (!(await send(CHANNEL.stdin, bytes.subarray(start, start + MAX_MESSAGE_BYTES)))) return;
  }
  await send(CHANNEL.close, Buffer.of(CHANNEL.stdin));
}

function exitCodeOf(statusText: string, pod: string): number {
  const status = tryParseJson(statusText);
  if (at(status, 'status') === 'Success') return 0;
  const cause = listAt(status, 'details', 'causes').find((one) => at(one, 'reason') === 'ExitCode');
  if (cause) return Number(textAt(cause, 'message'));
  const reason = textAt(status, 'message') ?? 'the connection was cut';
  throw new Error(`a command in the Pod ${pod} did not run to its end (${reason}); run the command again`);
}

/**
 * Yields the command's output no faster than the caller reads it. Throws unless the host reports an exit status. The
 * host may drop the end of a large output, which `withWholeOutput` prevents.
 */
export async function* streamFromPod(ctx: SnapshotContext, pod: KubeObject, options: ExecOptions): CommandOutput {
  const { container, command, stdin, onStderr, signal } = options;
  const { host } = ctx.release;
  const name = keyOf(pod.metadata);
  const query = new URLSearchParams({ container, stdin: String(stdin !== undefined), stdout: 'true', stderr: 'true' });
  for (const word of command) query.append('command', word);
  const open = await createPodSocketOpener(host, ctx.loadingOptions);
  const socket = await open({ pod: pod.metadata, subresource: 'exec', query, protocol: PROTOCOL });

  const stdout = new Readable({ read: () => socket.resume() });
  let [stderr, status] = ['', ''];
  socket.on('message', (message: Buffer) => {
    const [channel, content] = [message[0], message.subarray(1)];
    if (channel === CHANNEL.stderr) {
      stderr = (stderr + content.toString()).slice(-MAX_STDERR_LENGTH);
      onStderr?.(stderr);
    } else if (channel === CHANNEL.status) status += content.toString();
    else if (channel === CHANNEL.stdout && content.length > 0 && !stdout.push(content)) socket.pause();
  });
  socket.on('close', () => stdout.push(null));
  const pings = setInterval(() => {
    if (Date.now() < ctx.deadlineMs) socket.ping();
    else stdout.destroy(new Error(`a command in the Pod ${name} ran out of time; raise --timeout`));
  }, PING_INTERVAL_MS);
  // The loop below throws a stream's error, even one from before it began.
  stdout.on('error', () => socket.terminate());
  const stopListening = onAbort([signal], (reason) => stdout.destroy(reason));
  if (stdin) sendInput(socket, stdin).catch((error: unknown) => stdout.destroy(error as Error));
  try {
    yield* stdout as AsyncIterable<Buffer>;
    host.closed.throwIfAborted();
    return { exitCode: exitCodeOf(status, name), stderr };
  } finally {
    stopListening();
    clearInterval(pings);
    socket.terminate();
  }
}

/** Runs a command with little output to its end. Returns its exit status, and throws if the connection is cut. */
export async function execInPod(ctx: SnapshotContext, pod: KubeObject, options: ExecOptions): Promise<CommandResult> {
  return collectOutput(streamFromPod(ctx, pod, options));
}
