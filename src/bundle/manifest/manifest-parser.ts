import { serialize } from 'node:v8';
import { deflateRawSync } from 'node:zlib';
import type { InputProblem } from '../../yaml/input-error.js';
import { stringifyJson } from '../../json/text.js';
import type { SourceFile } from './files.js';
import type { FoundHook } from './helm-hook.js';
import { InputProblemCollector } from './input-problems.js';
import { documentsIn, type ParsedManifest } from './manifests.js';

export const MIB = 2 ** 20;

export interface ParseLimits {
  readonly expandedMib: number;
  readonly objects: number;
  /** The maximum size of one object as JSON. */
  readonly objectMib: number;
  /** The maximum size of one value as it is written. */
  readonly scalarMib: number;
  /** Parsing stops at this many errors. Warnings beyond this number are only counted. */
  readonly inputProblems: number;
}

export interface ParseRequest {
  readonly files: readonly SourceFile[];
  readonly limits: ParseLimits | undefined;
  readonly keepsHooks?: boolean | undefined;
}

/** A manifest in a form that is cheap to pass between threads, and that can be unpacked on its own. */
export interface PackedManifest {
  /** The result of `v8.serialize`. */
  readonly object: Uint8Array;
  readonly file: string;
  readonly line: number | undefined;
  /** The line of each field, as deflated JSON in base64. Only an error message needs it. */
  readonly fieldLines: string;
  readonly sizeError?: InputProblem | undefined;
}

export type ParseResult =
  | {
      readonly is: 'parsed';
      readonly manifests: PackedManifest[];
      readonly errors: readonly InputProblem[];
      readonly warnings: string[];
      readonly hooks: readonly FoundHook[];
    }
  /** `excess` completes the sentence "the manifests …". */
  | { readonly is: 'tooLarge'; readonly excess: string };

const NO_LIMITS: ParseLimits = {
  expandedMib: Infinity,
  objects: Infinity,
  objectMib: Infinity,
  scalarMib: Infinity,
  inputProblems: Infinity,
};

function pack({ object, positionOf, fieldLines }: ParsedManifest): PackedManifest {
  const { file, line } = positionOf([]);
  return {
    object: serialize(object),
    file,
    line,
    fieldLines: deflateRawSync(JSON.stringify(fieldLines())).toString('base64'),
  };
}

function sizeErrorOf({ object, positionOf }: ParsedManifest, maxMib: number): InputProblem | undefined {
  if (maxMib === Infinity || Buffer.byteLength(stringifyJson(object)) <= maxMib * MIB) return undefined;
  const message = `${object.kind} ${object.metadata.name} is larger than ${maxMib} MiB as JSON, which no API server accepts; make it smaller`;
  return { position: positionOf([]), message };
}

/**
 * Parses the files synchronously. This may take seconds and hundreds of MiB, so `readManifests` uses a worker thread.
 */
export function parseManifests({ files, limits = NO_LIMITS, keepsHooks }: ParseRequest): ParseResult {
  const manifests: PackedManifest[] = [];
  const warnings: string[] = [];
  let unshownWarnings = 0;
  const inputProblems = new InputProblemCollector((message) => {
    if (warnings.length < limits.inputProblems) warnings.push(message);
    else unshownWarnings++;
  }, limits.inputProblems);
  let totalBytes = 0;
  for (const file of files) {
    if (inputProblems.isFull) break;
    for (const document of documentsIn(file, inputProblems, limits.scalarMib, keepsHooks)) {
      totalBytes += document.expandedBytes;
      if (totalBytes > limits.expandedMib * MIB)
        return { is: 'tooLarge', excess: `take more than ${limits.expandedMib} MiB with their aliases expanded` };
      for (const manifest of document.manifests) {
        if (manifests.length >= limits.objects)
          return { is: 'tooLarge', excess: `hold more than ${limits.objects} objects` };
        manifests.push({ ...pack(manifest), sizeError: sizeErrorOf(manifest, limits.objectMib) });
      }
    }
  }
  if (unshownWarnings > 0) warnings.push(`${unshownWarnings} more warnings about the manifests are not shown`);
  return { is: 'parsed', manifests, errors: inputProblems.errors, warnings, hooks: inputProblems.hooks };
}
