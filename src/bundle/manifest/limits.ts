import type { SourceFile } from './files.js';
import type { InputProblemCollector } from './input-problems.js';
import type { Manifest } from './manifests.js';
import { readManifests, type ReadLimits } from './read-manifests.js';

const BUNDLE_LIMITS: ReadLimits = {
  textMib: 32,
  expandedMib: 64,
  // The inventory of all objects must fit in the record, which is one Secret.
  objects: 10_000,
  // The API server refuses a larger request, and comparing such an object would block the process.
  objectMib: 3,
  // This leaves room for the indentation and escapes of the largest value that fits in an object.
  scalarMib: 6,
  // A file that is not YAML at all has an error in every line.
  inputProblems: 1000,
  heapMib: 384,
};

/** Reads a bundle's files with limits, because the process serves other tenants too. Throws if a limit is exceeded. */
export async function manifestsWithinLimits(
  files: readonly SourceFile[],
  inputProblems: InputProblemCollector,
  signal: AbortSignal,
  keepsHooks = false,
): Promise<Manifest[]> {
  return readManifests(files, inputProblems, signal, BUNDLE_LIMITS, keepsHooks);
}
