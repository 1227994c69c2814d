import { setImmediate } from 'node:timers/promises';
import type { SourceFile } from './files.js';
import type { Findings } from './findings.js';
import { documentsIn, type Manifest } from './manifests.js';

const MIB = 2 ** 20;
const MAX_TEXT_MIB = 32;
const MAX_EXPANDED_MIB = 64;
/** Their inventory must fit the record, which is one Secret. */
const MAX_OBJECTS = 10_000;
/** Reading stops at this many, since a file of mere noise has one in every line. */
const MAX_FAULTS = 1000;
/** How long reading may keep the process from all else, between documents. */
const SLICE_MS = 20;

function refuse(excess: string): never {
  throw new Error(`the manifests ${excess}; split the bundle`);
}

/** Reads a bundle's files in a process that serves others too. Throws as soon as a limit is passed. */
export async function manifestsWithinLimits(
  files: readonly SourceFile[],
  findings: Findings,
  signal: AbortSignal,
): Promise<Manifest[]> {
  if (files.reduce((sum, { bytes }) => sum + bytes.length, 0) > MAX_TEXT_MIB * MIB)
    refuse(`are larger than ${MAX_TEXT_MIB} MiB`);
  const all: Manifest[] = [];
  let totalBytes = 0;
  let sliceStartMs = performance.now();
  const giveWay = async (): Promise<void> => {
    if (performance.now() - sliceStartMs < SLICE_MS) return;
    await setImmediate();
    signal.throwIfAborted();
    sliceStartMs = performance.now();
  };
  for (const file of files) {
    for (const { manifests, expandedBytes } of documentsIn(file, findings)) {
      totalBytes += expandedBytes;
      if (totalBytes > MAX_EXPANDED_MIB * MIB)
        refuse(`take more than ${MAX_EXPANDED_MIB} MiB with their aliases expanded`);
      if (all.length + manifests.length > MAX_OBJECTS) refuse(`hold more than ${MAX_OBJECTS} objects`);
      all.push(...manifests);
      if (findings.faultCount >= MAX_FAULTS) return all;
      await giveWay();
    }
    if (findings.faultCount >= MAX_FAULTS) return all;
    await giveWay();
  }
  return all;
}
