// Compresses a record for storage, and keeps it within the size limit of a Secret.
import { gunzipSync, gzipSync } from 'node:zlib';
import type { Json } from '../../json/value.js';
import type { RecordState, Problem } from './record.js';

/** The API server's limit on the data of a Secret. */
const MAX_PACKED_BYTES = 2 ** 20;
const MAX_UNPACKED_BYTES = 32 * 2 ** 20;
/**
 * Above this fraction of either limit, problems lose their messages. The rest is reserved for state that must be kept.
 */
const FULL_AT_FRACTION = 0.6;

const OMITTED_MESSAGE = 'the reason was omitted to keep the record small; run vcsync status to see it';

export const lacksMessage = ({ message }: Problem): boolean => message === OMITTED_MESSAGE;

export interface PackedRecord {
  readonly data: Buffer;
  /** The size as a fraction of the packed or the unpacked limit, whichever is larger. Above 1, it cannot be stored. */
  readonly fractionOfLimit: number;
}

/** Whether the record is too large to take the problems of more objects. */
export const isFull = ({ fractionOfLimit }: Pick<PackedRecord, 'fractionOfLimit'>): boolean =>
  fractionOfLimit > FULL_AT_FRACTION;

const fractionOf = (data: Buffer, text: string | Buffer): number =>
  Math.max(data.length / MAX_PACKED_BYTES, Buffer.byteLength(text) / MAX_UNPACKED_BYTES);

function pack(state: RecordState): PackedRecord {
  const text = JSON.stringify(state);
  const data = gzipSync(text);
  return { data, fractionOfLimit: fractionOf(data, text) };
}

/** Throws if the data is damaged. */
export function unpack(data: Buffer): { stored: Json; fractionOfLimit: number } {
  const text = gunzipSync(data, { maxOutputLength: MAX_UNPACKED_BYTES });
  return { stored: JSON.parse(text.toString()) as Json, fractionOfLimit: fractionOf(data, text) };
}

/** Keeps only what a restart needs to know that the problem was reported. Most states need their fields for that. */
function shortened(problem: Problem): Problem {
  const fields = problem.state === 'refused' || problem.state === 'warning' ? [] : problem.fields;
  return { ...problem, fields, message: OMITTED_MESSAGE };
}

/**
 * Packs a draft, and shrinks it in place if it is too large. The oldest problems lose their messages first. If the
 * draft is still too large to store, the newest problems are dropped.
 */
export function packToFit(draft: RecordState): PackedRecord {
  for (;;) {
    const packed = pack(draft);
    if (!isFull(packed)) return packed;
    const all = Object.entries(draft.verdicts);
    const detailed = all.filter(([, problems]) => !problems.every(lacksMessage));
    if (detailed.length > 0) {
      for (const [key, problems] of detailed.slice(0, Math.max(100, detailed.length / 2)))
        draft.verdicts[key] = problems.map(shortened);
    } else if (packed.fractionOfLimit > 1 && all.length > 0) {
      draft.verdicts = Object.fromEntries(all.slice(0, all.length * 0.9));
    } else {
      return packed;
    }
  }
}
