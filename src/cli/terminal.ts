import { createInterface } from 'node:readline';
import { buffer } from 'node:stream/consumers';
import picocolors from 'picocolors';
import { escapeControls, escapeControlsInLines } from '../json/text.js';
import { unlessAborted } from '../kube/abort.js';
import type { Io } from './io.js';

export type Colors = ReturnType<typeof picocolors.createColors>;

export function colorsFor(stream: Io['stdout'], env: NodeJS.ProcessEnv): Colors {
  const isForced = env.FORCE_COLOR !== undefined && !['0', 'false'].includes(env.FORCE_COLOR);
  return picocolors.createColors(!env.NO_COLOR && (isForced || (stream.isTTY === true && env.TERM !== 'dumb')));
}

/** Escapes control characters and direction overrides, so that text from a cluster cannot control the terminal. */
export function printable(text: string): string {
  return escapeControls(text);
}

/** Pads each cell to the width of its column. Color codes count as width, so only the last column may have any. */
export function alignedColumns(rows: readonly (readonly string[])[]): string[] {
  const widths: number[] = [];
  for (const row of rows) row.forEach((cell, column) => (widths[column] = Math.max(widths[column] ?? 0, cell.length)));
  return rows.map((row) =>
    row
      .map((cell, column) => cell.padEnd(widths[column] ?? 0))
      .join('  ')
      .trimEnd(),
  );
}

export function jsonText(value: object): string {
  return `${escapeControlsInLines(JSON.stringify(value, undefined, 2))}\n`;
}

export function printError(io: Io, message: string): void {
  io.stderr.write(`vcsync: ${printable(message)}\n`);
}

export function printWarnings(io: Io, warnings: readonly string[] = []): void {
  for (const warning of warnings) printError(io, `warning: ${warning}`);
}

/** Reads all of standard input. `what` is a plural noun for the prompt that a terminal user sees. */
export async function readStdin(io: Io, what: string): Promise<Uint8Array> {
  if (io.stdin.isTTY) printError(io, `reading ${what} from the terminal; end them with Ctrl-D`);
  return unlessAborted(buffer(io.stdin), io.signal).finally(() => io.stdin.pause());
}

/** Asks a question. Every answer except yes means no, and so does the end of the input. */
export async function confirm(io: Io, question: string): Promise<boolean> {
  io.stderr.write(`${printable(question)} [y/N] `);
  const lines = createInterface({ input: io.stdin, signal: io.signal });
  try {
    for await (const line of lines) return /^y(es)?$/i.test(line.trim());
    return false;
  } finally {
    lines.close();
    if (!io.stdin.isTTY) io.stderr.write('\n');
  }
}

/** Formats a JSON log line for a terminal. */
export function readableLog(line: string, colors: Colors): string {
  const { level, time, msg, ...rest } = JSON.parse(line) as Record<string, unknown>;
  const paint = level === 'error' ? colors.red : level === 'warn' ? colors.yellow : colors.green;
  const details = Object.entries(rest).map(
    ([key, value]) => `${key}=${typeof value === 'string' ? value : JSON.stringify(value)}`,
  );
  return `${colors.dim(String(time).slice(11, 19))} ${paint(String(level).padEnd(5))} ${printable(String(msg))} ${colors.dim(printable(details.join(' ')))}\n`;
}
