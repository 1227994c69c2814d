import { deserialize } from 'node:v8';
import { inflateRawSync } from 'node:zlib';
import PQueue from 'p-queue';
import { lineAt, type LineTree } from '../../yaml/position.js';
import type { KubeObject } from '../../kube/object.js';
import type { SourceFile } from './files.js';
import type { InputProblemCollector } from './input-problems.js';
import { MIB, parseManifests, type PackedManifest, type ParseLimits, type ParseResult } from './manifest-parser.js';
import type { Manifest } from './manifests.js';
import { parseInThread } from './parser-thread.js';
import { timeSlicer } from './time-slice.js';

export interface ReadLimits extends ParseLimits {
  readonly textMib: number;
  /** The heap limit of the thread that parses. */
  readonly heapMib: number;
}

/** Parsing this much takes less time than starting a thread. */
const MAX_BYTES_WITHOUT_THREAD = 16 * 1024;
const MAX_SMALL_BYTES = MIB / 2;

// The memory limit is the whole process's, so all tenants share these queues. A small bundle never waits for a large one.
const smallReads = new PQueue({ concurrency: 1 });
const largeReads = new PQueue({ concurrency: 1 });

/** A few bytes with aliases can expand to megabytes. */
function mayHaveAliases({ bytes }: SourceFile): boolean {
  return bytes.includes('&'.charCodeAt(0)) && bytes.includes('*'.charCodeAt(0));
}

function unpack({ object, file, line, fieldLines, sizeError }: PackedManifest): Manifest {
  let inflated: WeakRef<{ lines: LineTree }> | undefined;
  return {
    object: deserialize(object) as KubeObject,
    sizeError,
    positionOf: (path) => {
      if (path.length === 0) return { file, line };
      const held = inflated?.deref() ?? {
        lines: JSON.parse(inflateRawSync(Buffer.from(fieldLines, 'base64')).toString()) as LineTree,
      };
      inflated = new WeakRef(held);
      return { file, line: lineAt(held.lines, path) };
    },
  };
}

async function unpackResult(
  result: ParseResult,
  inputProblems: InputProblemCollector,
  signal: AbortSignal,
): Promise<Manifest[]> {
  if (result.is === 'tooLarge') throw new Error(`the manifests ${result.excess}; split the bundle`);
  for (const error of result.errors) inputProblems.addError(error);
  for (const warning of result.warnings) inputProblems.onWarning(warning);
  for (const hook of result.hooks) inputProblems.hooks.push(hook);
  const manifests: Manifest[] = [];
  const yieldToEventLoop = timeSlicer();
  for (const packed of result.manifests) {
    manifests.push(unpack(packed));
    await yieldToEventLoop();
    signal.throwIfAborted();
  }
  return manifests;
}

/** Parses the files without blocking the process. Errors go to `inputProblems`. Throws if a limit is exceeded. */
export async function readManifests(
  files: readonly SourceFile[],
  inputProblems: InputProblemCollector,
  signal: AbortSignal,
  limits?: ReadLimits,
  keepsHooks = false,
): Promise<Manifest[]> {
  const textBytes = files.reduce((sum, { bytes }) => sum + bytes.length, 0);
  if (limits && textBytes > limits.textMib * MIB)
    return unpackResult({ is: 'tooLarge', excess: `are larger than ${limits.textMib} MiB` }, inputProblems, signal);
  if (textBytes <= MAX_BYTES_WITHOUT_THREAD && !files.some(mayHaveAliases))
    return unpackResult(parseManifests({ files, limits, keepsHooks }), inputProblems, signal);
  const queue = textBytes <= MAX_SMALL_BYTES ? smallReads : largeReads;
  return queue.add(
    async () =>
      unpackResult(await parseInThread({ files, limits, keepsHooks }, limits?.heapMib, signal), inputProblems, signal),
    { signal },
  );
}
